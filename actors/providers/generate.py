"""A whole reply as one value, for callers that have no use for its stream."""

from collections.abc import Callable, Sequence

import attrs

from ...protocol.model import Model, Request, StepFinish, StreamEvent, TextDelta, TextEnd, ToolCall
from ...protocol.values import Finish, Tokens


@attrs.frozen
class Generated:
    text: str
    finish: Finish
    tokens: Tokens
    calls: tuple[ToolCall, ...] = ()


async def generate(
    model: Model, request: Request, on_text: Callable[[str], None] | None = None
) -> Generated:
    """Make one attempt. Raises ProviderError unless the reply is whole."""
    texts: list[str] = []
    calls: list[ToolCall] = []
    ending = StepFinish("unknown", Tokens())

    async def collect(events: Sequence[StreamEvent]) -> None:
        nonlocal ending
        for event in events:
            match event:
                case TextDelta() if on_text:
                    on_text(event.text)
                case TextEnd():
                    texts.append(event.text)
                case ToolCall():
                    calls.append(event)
                case StepFinish():
                    ending = event
                case _:
                    pass

    await model.stream(request, collect)
    return Generated("".join(texts), ending.finish, ending.tokens, tuple(calls))
