import attrs
import pytest

from greenroom.actors.kit.mailbox import Mailbox, Request
from greenroom.protocol.errors import ConflictError, ServiceUnavailableError


@attrs.frozen
class Ping(Request): ...


async def test_a_full_mailbox_refuses_at_once_and_keeps_what_it_has():
    mailbox = Mailbox("actor", 2)
    mailbox.post(1)
    mailbox.post(2)
    with pytest.raises(ServiceUnavailableError, match="too much mail"):
        mailbox.post(3)
    assert mailbox.drain() == [1, 2]


async def test_closing_fails_every_unanswered_request_whether_taken_or_not():
    mailbox = Mailbox("actor", 5)
    answered, in_hand, waiting = Ping(), Ping(), Ping()
    for request in (answered, in_hand, waiting):
        mailbox.post(request)
    (await mailbox.receive()).reply.send("pong")
    await mailbox.receive()

    mailbox.close(ConflictError("gone"))

    assert await answered.reply.wait() == "pong"
    for request in (in_hand, waiting):
        with pytest.raises(ConflictError):
            await request.reply.wait()
    with pytest.raises(ServiceUnavailableError, match="has stopped"):
        mailbox.post(Ping())
