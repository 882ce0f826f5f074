"""A server's secrets: taking them from the environment, and keeping them out of messages."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

import attrs

from ....protocol.mcp import LocalMcpServer, McpServer

_VARIABLE = re.compile(r"\{env:(\w+)\}")
_CREDENTIAL_NAME = re.compile(r"key|token|secret|passw|auth|credential|cookie|_pat$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@]*:([^/@]+)@")
_URL_PARAMETER = re.compile(r"[?&]([^=&]+)=([^&#]+)")
_URL_TOKEN = re.compile(r"/([\w=-]{20,})(?=[/?]|$)")  # Some hosts put the key in the path.
_LENGTH_MIN = 6  # A shorter value, such as `1` or `true`, is in all manner of text by chance.


def variables_in(server: McpServer) -> list[str]:
    """Name each `{env:NAME}` in a server's `environment` or `headers`."""
    values = server.environment if isinstance(server, LocalMcpServer) else server.headers
    return list(dict.fromkeys(_VARIABLE.findall(" ".join(values.values()))))


def with_variables(server: McpServer, env: Mapping[str, str]) -> McpServer:
    if unset := [name for name in variables_in(server) if name not in env]:
        raise ConnectionError(
            f"The daemon's environment has no {', '.join(unset)}. Export it and restart the daemon."
        )

    def filled(values: dict[str, str]) -> dict[str, str]:
        return {k: _VARIABLE.sub(lambda found: env[found[1]].strip(), v) for k, v in values.items()}

    if isinstance(server, LocalMcpServer):
        return attrs.evolve(server, environment=filled(server.environment))
    return attrs.evolve(server, headers=filled(server.headers))


class Secrets:
    def __init__(self, server: McpServer) -> None:
        settings = list(_settings(server))
        self._all = _spellings([value for _, value in settings])
        self._credentials = _spellings([v for name, v in settings if _CREDENTIAL_NAME.search(name)])

    def hide(self, diagnostic: str) -> str:
        """Hide every configured value, since any might be secret."""
        return _without(self._all, diagnostic)

    def hide_credentials(self, content: str) -> str:
        """Spare the other values: a configured folder or host is often part of a true answer."""
        return _without(self._credentials, content)


def _settings(server: McpServer) -> Iterator[tuple[str, str]]:
    """Yield each value that may be secret, with a name that says what it is."""
    if isinstance(server, LocalMcpServer):
        yield from server.environment.items()
        for previous, argument in zip(server.command, server.command[1:], strict=False):
            flag, equals, value = argument.partition("=")
            flag, value = (flag, value) if equals else (previous, argument)
            if (equals or flag.startswith("-")) and _CREDENTIAL_NAME.search(flag):
                yield flag, value
        texts = [*server.environment.values(), *server.command]
    else:
        for name, value in server.headers.items():
            yield name, value
            yield name, value.strip().rpartition(" ")[2]  # The token after "Bearer".
        yield from _URL_PARAMETER.findall(server.url)
        yield from (("token", token) for token in _URL_TOKEN.findall(server.url))
        texts = [server.url]
    for text in texts:
        yield from (("password", password) for password in _URL_PASSWORD.findall(text))


def _spellings(values: list[str]) -> list[str]:
    """Longest first, so that a secret which holds another goes whole."""
    lines = {line.strip() for value in values for line in value.splitlines()}
    spellings = lines | set(map(unquote, lines))
    return sorted((text for text in spellings if len(text) >= _LENGTH_MIN), key=len, reverse=True)


def _without(secrets: list[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "[hidden]")
    return text
