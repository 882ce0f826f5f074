"""A model behind one of the three protocols."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import attrs
import trio

from ...protocol.catalog import Price, RequestOptions
from ...protocol.model import Limit, ProviderError, Request, Sink
from ...protocol.text import headline, well_formed
from ...protocol.values import ModelRef, Tokens
from .decoder import Sent
from .encoder import Target
from .endpoint import Endpoint
from .facts import cost_of

if TYPE_CHECKING:
    from .transport import Transport

_MESSAGE_CHARS_MAX = 600
_INLINE_TURNS_MAX = 200  # Encoding more at once would stall the event loop.


@attrs.frozen
class RemoteModel:
    ref: ModelRef
    limit: Limit
    prices: tuple[Price, ...]
    target: Target
    endpoint: Endpoint
    transport: Callable[[], Awaitable["Transport"]] = attrs.field(repr=False)

    def cost(self, tokens: Tokens) -> float:
        return cost_of(self.prices, tokens)

    async def stream(self, request: Request, sink: Sink) -> None:
        endpoint, wire = self.endpoint, self.endpoint.wire
        if request.headers:
            endpoint = endpoint.with_options([RequestOptions(headers=request.headers)])
        transport = await self.transport()
        try:
            if wire.encoder.turns_behind(request) > _INLINE_TURNS_MAX:
                encoder = await trio.to_thread.run_sync(wire.encoder.catch_up, self.target, request)
            else:
                encoder = wire.encoder.catch_up(self.target, request)
            body = encoder.body(request)
            sent = Sent(frozenset(encoder.carried), encoder.cap, self.limit.context or None)
            await transport.stream(endpoint, body, wire.decoder(sent), sink)
        except ProviderError as error:
            error.message = _explain(error, endpoint)
            raise error from None  # The libraries' own errors may quote a header.


def _explain(error: ProviderError, endpoint: Endpoint) -> str:
    """Name the provider and the next step, and take out any key that the server quoted."""
    message = error.message
    for secret in endpoint.secrets:
        message = message.replace(secret, "[hidden]")
    message = f"{endpoint.provider_id}: {headline(well_formed(message), _MESSAGE_CHARS_MAX)}"
    if error.type == "auth":
        return f"{message}. Check {endpoint.key_hint}."
    if error.type == "quota":
        return f"{message}. Add credit to the account, or choose another model."
    if error.status and (error.status == 404 or error.status < 400):
        return f"{message}. Check the model's name and the provider's api.url."
    return message
