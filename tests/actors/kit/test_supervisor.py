import attrs
import pytest
import trio

from greenroom.actors.kit.mailbox import Request
from greenroom.actors.kit.supervisor import PARKED_S, Supervisor, restart_delay_s
from greenroom.protocol.errors import ServiceUnavailableError, StorageError


@attrs.frozen
class Count(Request):
    raises: Exception | None = None


async def counter(key, mailbox):
    """Answers with how much mail this life has had, and retires after an idle minute."""
    count = 0
    while True:
        with trio.move_on_after(60) as idle:
            message = await mailbox.receive()
        if idle.cancelled_caught:
            return
        if message.raises:
            raise message.raises
        count += 1
        message.reply.send(count)


@pytest.fixture
def crashes():
    return []


@pytest.fixture
async def supervisor(nursery, crashes):
    return Supervisor("counter", nursery, counter, crashes.append)


async def ask(supervisor, key, raises=None):
    supervisor.post(key, request := Count(raises))
    return await request.reply.wait()


@pytest.mark.parametrize(
    ("crashes_s", "expected", "delay_s"),
    [
        pytest.param([0], False, 0.05, id="a first crash"),
        pytest.param([0] * 4, False, 0.4, id="a burst backs off"),
        pytest.param([0] * 5, False, None, id="a fifth bug parks"),
        pytest.param([0] * 20, True, 5, id="a bad disk never parks"),
    ],
)
def test_restart_delay(crashes_s, expected, delay_s):
    assert restart_delay_s(crashes_s, expected) == delay_s


async def test_an_actor_starts_on_its_first_mail_and_retires_when_idle(supervisor, autojump_clock):
    assert [await ask(supervisor, "a"), await ask(supervisor, "a")] == [1, 2]
    await trio.sleep(61)
    assert list(supervisor) == []
    assert await ask(supervisor, "a") == 1


async def test_a_crash_costs_one_actor_its_state_and_its_caller_an_error(
    supervisor, crashes, autojump_clock
):
    await ask(supervisor, "a")
    await ask(supervisor, "sibling")
    with pytest.raises(ServiceUnavailableError, match="crashed"):
        await ask(supervisor, "a", KeyError("bug"))
    assert [await ask(supervisor, "a"), await ask(supervisor, "sibling")] == [1, 2]
    assert [(crash.key, crash.parked) for crash in crashes] == [("a", False)]


async def test_an_actor_that_keeps_crashing_is_parked_for_a_while(
    supervisor, crashes, autojump_clock
):
    for _ in range(5):
        with pytest.raises(ServiceUnavailableError, match="crashed"):
            await ask(supervisor, "a", KeyError("bug"))
    assert crashes[-1].parked
    with pytest.raises(ServiceUnavailableError, match="parked after crashing with KeyError"):
        await ask(supervisor, "a")
    await trio.sleep(PARKED_S + 1)
    assert await ask(supervisor, "a") == 1


async def test_a_full_disk_reaches_the_caller_as_it_is_and_never_parks(supervisor, autojump_clock):
    for _ in range(10):
        with pytest.raises(StorageError, match="full"):
            await ask(supervisor, "a", StorageError("full"))
    assert await ask(supervisor, "a") == 1
