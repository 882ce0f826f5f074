"""A handle on one session, for the things that most programs do with it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

import attrs

from ...protocol import codec
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.codec import JsonObject
from ...protocol.messages import Message
from ...protocol.results import Outcome
from ...protocol.schema import schema_of
from ...protocol.values import Admitted, Attachment, Delivery, ErrorInfo, Prompt
from .asks import Permissions, Questions, Responder
from .errors import RunError
from .stream import EventStream
from .turn import OnEvent, watch

if TYPE_CHECKING:
    from ...tools.function import FunctionTool
    from .client import Client

T = TypeVar("T")
Files = str | Path | Sequence[str | Path]


@attrs.frozen
class Session:
    """Each prompt carries this process's environment, for provider keys and for commands."""

    client: "Client" = attrs.field(repr=False)
    id: str

    async def steer(self, text: str, *, files: Files = ()) -> Admitted:
        """Send a prompt that the model sees at its next step. It is on disk when this returns."""
        return await self.send(text, "steer", files=files)

    async def queue(self, text: str, *, files: Files = ()) -> Admitted:
        """Send a prompt that the model sees once it has finished all before it."""
        return await self.send(text, "queue", files=files)

    async def send(
        self, text: str, delivery: Delivery, *, files: Files = (), schema: JsonObject | None = None
    ) -> Admitted:
        paths = [files] if isinstance(files, str | Path) else files
        prompt = Prompt(text, tuple(map(_attachment, paths)) or None)
        params = p.SendPrompt(self.id, prompt, None, delivery, format=schema, env=dict(os.environ))
        return (await self.client.call(ops.PROMPT, params)).data

    async def interrupt(self) -> None:
        """End the open run, and return once it has ended. Waiting prompts stay in the inbox."""
        await self.client.call(ops.INTERRUPT, p.InSession(self.id))

    async def wait(self) -> Outcome:
        """Return once the session is idle. This answers no asks: some client has to."""
        return (await self.client.call(ops.WAIT, p.InSession(self.id))).data

    def events(self, after: int = 0, *, live: bool = False) -> EventStream:
        """Replay the log past `after`, then follow it. `live` adds deltas and subagents' asks."""
        return self.client.follow(self.id, after, live)

    async def messages(self) -> list[Message]:
        """Return the whole transcript, oldest first."""
        found: list[Message] = []
        listing = p.ListMessages(self.id, 200, "asc")
        while (page := await self.client.call(ops.MESSAGES, listing)).data:
            found += page.data
            listing = p.ListMessages(self.id, 200, cursor=page.cursor.next)
        return found

    async def lend(self, tool: "FunctionTool[..., Any]") -> None:
        """Let the model call a function of this process, for as long as the client lasts."""
        await self.client.lend(self.id, tool)

    @overload
    async def ask(
        self,
        text: str,
        *,
        files: Files = ...,
        permissions: Permissions = ...,
        questions: Questions | None = ...,
        on_event: OnEvent | None = ...,
    ) -> str: ...

    @overload
    async def ask(
        self,
        text: str,
        *,
        schema: type[T] | JsonObject,
        files: Files = ...,
        permissions: Permissions = ...,
        questions: Questions | None = ...,
        on_event: OnEvent | None = ...,
    ) -> T: ...

    async def ask(
        self,
        text: str,
        *,
        schema: type[Any] | JsonObject | None = None,
        files: Files = (),
        permissions: Permissions = "refuse",
        questions: Questions | None = None,
        on_event: OnEvent | None = None,
    ) -> Any:
        """Queue a prompt and return the final answer to it, or raise RunError.

        With a `schema`, an attrs class or a JSON Schema, the answer comes back decoded. Each of
        this prompt's asks gets an answer: by default the model is told that nobody is there. Those
        of work ahead of it are left to other clients. Cancelling this leaves the run going.
        """
        if isinstance(permissions, str) and permissions not in ("refuse", "allow"):
            raise ValueError(f'permissions is "refuse", "allow" or a function, not {permissions!r}')
        wanted = schema if schema is None or isinstance(schema, dict) else schema_of(schema)
        async with watch(self.id, Responder(self.client, permissions, questions)) as watched:
            receipt = await self.send(text, "queue", files=files, schema=wanted)
            answer = await watched.see_through(receipt, on_event)
        return answer if schema is None else decode_answer(answer, schema)


def _attachment(file: str | Path) -> Attachment:
    return Attachment(Path(file).absolute().as_uri())


def decode_answer(answer: str, schema: type[Any] | JsonObject) -> Any:
    try:
        value = codec.loads(answer)
        return value if isinstance(schema, dict) else codec.parse(value, schema)
    except codec.DecodeError as error:
        problem = ErrorInfo("format", f"The answer does not fit its schema: {error}")
        raise RunError("failed", problem) from None
