"""What an editor sends, and what that means to the daemon. Fields keep ACP's own spelling."""

import base64
from typing import Literal, assert_never

import attrs

from ...protocol.errors import InvalidRequestError
from ...protocol.mcp import LocalMcpServer, McpServer, RemoteMcpServer
from ...protocol.values import Attachment, Prompt


@attrs.frozen
class Pair:
    name: str
    value: str


@attrs.frozen
class EditorServer:
    """One on stdio has a `command`, and one on HTTP a `url`."""

    name: str
    type: Literal["stdio", "http"] = "stdio"
    command: str | None = None
    args: tuple[str, ...] = ()
    env: tuple[Pair, ...] = ()
    url: str | None = None
    headers: tuple[Pair, ...] = ()

    def as_config(self, path: str) -> McpServer:
        """`path` is the editor's PATH, which the daemon may not share."""
        if self.command:
            env = {"PATH": path} | {pair.name: pair.value for pair in self.env}
            return LocalMcpServer((self.command, *self.args), environment=env)
        if self.url:
            return RemoteMcpServer(self.url, {pair.name: pair.value for pair in self.headers})
        raise InvalidRequestError(f"The MCP server {self.name!r} needs a command or a url.")


@attrs.frozen
class NewSession:
    cwd: str
    mcpServers: tuple[EditorServer, ...] = ()


@attrs.frozen
class ListSessions:
    cwd: str | None = None
    cursor: str | None = None


@attrs.frozen
class InSession:
    sessionId: str


@attrs.frozen
class LoadSession(InSession):
    mcpServers: tuple[EditorServer, ...] = ()


@attrs.frozen
class SetMode(InSession):
    modeId: str


@attrs.frozen
class SetOption(InSession):
    configId: Literal["mode", "model"]
    value: str


@attrs.frozen
class Text:
    text: str
    type: Literal["text"] = "text"


@attrs.frozen
class Image:
    data: str
    mimeType: str
    type: Literal["image"] = "image"


@attrs.frozen
class Link:
    uri: str
    name: str
    type: Literal["resource_link"] = "resource_link"


@attrs.frozen
class Contents:
    uri: str
    text: str | None = None
    blob: str = ""
    mimeType: str | None = None


@attrs.frozen
class Embedded:
    resource: Contents
    type: Literal["resource"] = "resource"


@attrs.frozen
class SendPrompt(InSession):
    prompt: tuple[Text | Image | Link | Embedded, ...]

    def as_prompt(self) -> Prompt:
        """A mention keeps its place in the sentence, and what it names is attached."""
        text = ""
        files: list[Attachment] = []
        for block in self.prompt:
            match block:
                case Text():
                    text += block.text
                case Image(data, mime):
                    files.append(Attachment(f"data:{mime};base64,{data}"))
                case Link(uri, name):
                    text += f"[{name}]({uri})"
                    if uri.startswith("file:"):
                        files.append(Attachment(uri, name))
                case Embedded(resource):
                    text += f"<{resource.uri}>"
                    files.append(Attachment(_data_uri(resource), resource.uri))
                case _:
                    assert_never(block)
        return Prompt(text, tuple(files) or None)


def _data_uri(resource: Contents) -> str:
    if resource.text is None:
        return f"data:{resource.mimeType or ''};base64,{resource.blob}"
    return f"data:text/plain;base64,{base64.b64encode(resource.text.encode()).decode()}"
