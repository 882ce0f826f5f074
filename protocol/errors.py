"""The errors that an operation can answer with, on any transport."""

from typing import Any, ClassVar

from .codec import JsonObject


class GreenroomError(Exception):
    """The class's name is the `_tag` on the wire. `details` are further fields of the body."""

    status: ClassVar[int] = 500
    code: ClassVar[int] = -32603

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.message, self.details = message, details

    def body(self) -> JsonObject:
        return {"_tag": type(self).__name__, "message": self.message, **self.details}

    @staticmethod
    def from_body(body: JsonObject) -> "GreenroomError":
        details = {key: value for key, value in body.items() if key not in ("_tag", "message")}
        return ERRORS.get(body.get("_tag", ""), UnknownError)(body["message"], **details)


class InvalidRequestError(GreenroomError):
    """A parameter is missing, of the wrong type or past a limit. `field` names it."""

    status, code = 400, -32602


class MalformedRequestError(GreenroomError):
    """The frame is JSON, but not a JSON-RPC 2.0 request."""

    status, code = 400, -32600


class ParseError(GreenroomError):
    """The frame or body is not JSON."""

    status, code = 400, -32700


class MethodNotFoundError(GreenroomError):
    """There is no such operation."""

    status, code = 404, -32601


class InvalidCursorError(GreenroomError):
    """The cursor did not come from this operation."""

    status, code = 400, -32602


class SetupError(GreenroomError):
    """The user has something to put right: config, a key, a model or a folder."""

    status, code = 400, -32000


class UnauthorizedError(GreenroomError):
    """The token is missing or wrong."""

    status, code = 401, -32001


class ForbiddenError(GreenroomError):
    """The request's origin, or the file that it names, is not allowed."""

    status, code = 403, -32002


class NotFoundError(GreenroomError):
    """There is no such file, job, blob, skill or command."""

    status, code = 404, -32004


class SessionNotFoundError(NotFoundError):
    """There is no session `sessionID`."""


class MessageNotFoundError(NotFoundError):
    """The session has no message `messageID`."""


class PermissionNotFoundError(NotFoundError):
    """The permission request `requestID` is not open."""


class QuestionNotFoundError(NotFoundError):
    """The question `requestID` is not open."""


class ProviderNotFoundError(NotFoundError):
    """There is no provider `providerID`."""


class ConflictError(GreenroomError):
    """The request contradicts an earlier one, or needs an idle session."""

    status, code = 409, -32009


class ServiceUnavailableError(GreenroomError):
    """The daemon is busy, restarting a part of itself, or stopping. Send the request again."""

    status, code = 503, -32003


class StorageError(GreenroomError):
    """The database could not be read or written. A prompt may be sent again under its id."""

    status, code = 507, -32007


class UnknownError(GreenroomError):
    """A bug in greenroom. Its traceback is in the log."""


ERRORS: dict[str, type[GreenroomError]] = {
    error.__name__: error
    for error in (*GreenroomError.__subclasses__(), *NotFoundError.__subclasses__())
}
