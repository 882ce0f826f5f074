"""Who may talk to the daemon, on either transport."""

import hmac

import attrs

from ...protocol.errors import ForbiddenError, UnauthorizedError


@attrs.frozen
class Access:
    token: str = attrs.field(repr=False)
    origins: tuple[str, ...] = ()

    def accepts(self, token: str) -> bool:
        return hmac.compare_digest(token.encode(errors="replace"), self.token.encode())

    def check(self, token: str | None, origin: str | None) -> None:
        """Raise unless a request with this token and `Origin` header may come in."""
        if token is None or not self.accepts(token):
            raise UnauthorizedError("Send the token in server.json as `Authorization: Bearer …`.")
        if origin is not None and origin not in self.origins:
            raise ForbiddenError("To let this page in, add its origin to `daemon.origins`.")


def bearer_token(authorization: str) -> str | None:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None
