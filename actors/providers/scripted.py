"""A model that answers from a script, for tests and demonstrations. It runs on a mock clock."""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import attrs
import trio

from ...protocol.catalog import ApiInfo, ModelInfo, ProviderInfo, RequestOptions
from ...protocol.codec import JsonObject
from ...protocol.config import Config
from ...protocol.model import Limit, Model, ProviderError, Request, Sink
from ...protocol.values import Finish, ModelRef, Tokens
from .reply import Reply


@attrs.frozen
class Think:
    text: str


@attrs.frozen
class Use:
    """A tool call. A string `input` is the raw argument text, which need not be JSON."""

    name: str
    input: JsonObject | str = attrs.Factory(JsonObject)
    id: str | None = None

    @property
    def arguments(self) -> str:
        return self.input if isinstance(self.input, str) else json.dumps(self.input)


@attrs.frozen
class Stop:
    """Ends the reply. Without one it ends plainly, and reports no usage."""

    finish: Finish = "stop"
    tokens: Tokens = Tokens()


ScriptPart = str | Think | Use | Stop | trio.Event | float | int | ProviderError
"""A string is a text delta. An event is waited for, a number slept, and an error raised."""
ScriptReply = ScriptPart | Sequence[ScriptPart] | Callable[[Request], "ScriptReply"]

_API = ApiInfo("scripted")


class ScriptedModel:
    """A Model that is also its own ModelSource: every name resolves to it.

    Each request takes the first reply off `script`, or `fallback` once that is empty, and is
    kept in `requests`.
    """

    def __init__(
        self,
        *replies: ScriptReply,
        fallback: ScriptReply = "ok",
        limit: Limit = Limit(200_000, 8_000),  # noqa: B008 (frozen)
    ) -> None:
        self.ref = ModelRef("model", "scripted")
        self.script, self.fallback, self.limit = list(replies), fallback, limit
        self.requests: list[Request] = []
        self._call_numbers = itertools.count(1)

    def cost(self, tokens: Tokens) -> float:
        return 0.0

    async def stream(self, request: Request, sink: Sink) -> None:
        await trio.lowlevel.checkpoint()
        request = attrs.evolve(request, messages=tuple(request.messages))
        self.requests.append(request)
        reply, stop = Reply(), Stop()
        for part in _parts(self.script.pop(0) if self.script else self.fallback, request):
            match part:
                case str():
                    _write(reply, "text", part)
                case Think(text):
                    _write(reply, "reasoning", text)
                case Use():
                    _end_open_parts(reply)
                    call_id = part.id or f"call_{next(self._call_numbers)}"
                    call = reply.start_call(call_id, part.name)
                    reply.add(call, part.arguments)
                    reply.end(call)
                case trio.Event():
                    await part.wait()
                case float() | int():
                    await trio.sleep(part)
                case ProviderError():
                    raise part
                case Stop():
                    stop = part
                    break
            if events := reply.drain():
                await sink(events)
        reply.finish(stop.finish, stop.tokens)
        await sink(reply.drain())

    async def resolve(
        self,
        config: Config,
        ref: ModelRef | None,
        env: Mapping[str, str],
        options: RequestOptions | None = None,
    ) -> Model:
        return self

    async def models(self, config: Config, env: Mapping[str, str]) -> tuple[ModelInfo, ...]:
        ref = self.ref
        return (ModelInfo(ref.id, ref.provider_id, "Scripted", _API, self.limit, default=True),)

    def providers(self, config: Config, env: Mapping[str, str]) -> tuple[ProviderInfo, ...]:
        return (ProviderInfo(self.ref.provider_id, "Scripted", _API, RequestOptions()),)

    async def warm(self, config: Config, env: Mapping[str, str]) -> None:
        """A script has nothing to load."""


def _parts(reply: ScriptReply, request: Request) -> Sequence[ScriptPart]:
    while callable(reply):
        reply = reply(request)
    return (reply,) if isinstance(reply, ScriptPart) else reply


def _write(reply: Reply, kind: Literal["text", "reasoning"], text: str) -> None:
    part = next(iter(reply.open.values()), None)
    if part is None or part.kind != kind:
        _end_open_parts(reply)
        part = reply.start(kind)
    reply.add(part, text)


def _end_open_parts(reply: Reply) -> None:
    for part in tuple(reply.open.values()):
        reply.end(part)
