"""A disk that fails, and crashes at the moments that matter most."""

import contextlib

import pytest
import trio
import trio.testing

from greenroom.actors.providers.scripted import Use
from greenroom.protocol import operations as ops
from greenroom.protocol.errors import ServiceUnavailableError, StorageError
from support.driver import Driver
from support.invariants import check_log, kind_of, of_kind
from support.processes import eventually


def story(home, session, *kinds):
    """Return the events of these kinds, each as its kind or, for a run's end, its reason."""
    events = (event for event in check_log(home.database)[session.id] if kind_of(event) in kinds)
    return [event["data"].get("reason", kind_of(event)) for event in events]


async def insist(request):
    """A session that has lost a write refuses mail until it is rebuilt."""
    while True:
        with contextlib.suppress(StorageError, ServiceUnavailableError):
            return await request()


@pytest.mark.parametrize(
    ("fault", "advice"),
    [("full", "is full. Free some space"), ("write", "Check the disk"), ("sync", "Check the disk")],
)
async def test_a_prompt_that_cannot_be_saved_is_refused_and_can_be_sent_again(
    machine, home, project, fault, advice
):
    async def refused():
        with pytest.raises(StorageError, match=advice):
            await session.send("go", id="msg_1")

    async with machine.running():
        session = await Driver.create(machine, project)
        machine.disk.fault = fault
        async with trio.open_nursery() as nursery:
            for _ in range(20):  # None of these may be told that the first took its id.
                nursery.start_soon(refused)
        machine.disk.fault = None
        await insist(lambda: session.run("go", id="msg_1"))
    assert story(home, session, "prompted", "run.ended") == ["prompted", "completed"]


@pytest.mark.parametrize(("ending", "was_kept"), [("kill", True), ("cut_power", False)])
async def test_after_a_failed_sync_a_resend_makes_one_message_whatever_reached_the_disk(
    machine, home, project, ending, was_kept
):
    async with machine.running():
        session = await Driver.create(machine, project)
        machine.disk.fault = "sync"
        with pytest.raises(StorageError):
            await session.send("go", id="msg_1", resume=False)
        getattr(machine, ending)()
    machine.disk.fault = None
    async with machine.running():
        assert bool(await session.call(ops.INBOX)) == was_kept
        await session.run("go", id="msg_1")
    assert story(home, session, "prompted") == ["prompted"]


async def test_a_receipt_for_a_commit_that_was_never_synced_outlasts_a_power_cut(machine, project):
    async with machine.running():
        session = await Driver.create(machine, project)
        machine.disk.fault = "sync"
        with pytest.raises(StorageError):
            await session.send("go", id="msg_1", resume=False)
        machine.kill()
    machine.disk.fault = None
    async with machine.running():
        receipt = await session.send("go", id="msg_1", resume=False)
        machine.cut_power()
    async with machine.running():
        assert await session.call(ops.INBOX) == (receipt,)


async def test_a_session_asks_the_model_nothing_while_the_disk_stays_full(
    machine, home, project, model
):
    gate = trio.Event()
    model.script = [[gate, Use("bash", {"command": "touch ran"})]]
    async with machine.running():
        session = await Driver.create(machine, project)
        await session.allow_all()
        await session.send("go")
        await eventually(lambda: model.requests)
        await session.call(ops.RENAME, "All so far is saved")
        machine.disk.fault = "full"
        gate.set()
        await eventually(lambda: any(child.restarts >= 3 for child in machine.kernel.sessions))
        assert len(model.requests) == 1
        machine.disk.fault = None
        await insist(session.wait)
    assert story(home, session, "run.ended") == ["crashed", "completed"]
    assert not (project / "ran").exists()


@pytest.mark.parametrize(
    ("down_min", "endings"), [(9, ["crashed", "completed"]), (11, ["crashed"])]
)
async def test_a_run_goes_on_only_after_a_recent_crash_however_old_its_prompt(
    machine, home, project, model, down_min, endings
):
    model.script = [trio.Event()]
    async with machine.running():
        session = await Driver.create(machine, project)
        await session.send("go", resume=False)
        machine.ahead_ms += 3_600_000
        await session.call(ops.RESUME)
        await eventually(lambda: model.requests)
        await machine.kernel.store.between_commits(machine.kill)
    machine.ahead_ms += down_min * 60_000
    async with machine.running():
        await session.wait()
    assert story(home, session, "run.ended") == endings


async def test_a_summary_that_a_crash_cut_off_is_closed(machine, home, project, model):
    model.script = ["An answer.", trio.Event()]
    async with machine.running():
        session = await Driver.create(machine, project)
        await session.run()
        await session.call(ops.COMPACT)
        await eventually(lambda: len(model.requests) == 2)
        await machine.kernel.store.between_commits(machine.kill)
    async with machine.running():
        await session.wait()
    (failure,) = of_kind(check_log(home.database)[session.id], "compaction.failed")
    assert "restart" in failure["error"]["message"]


async def test_a_prompt_acknowledged_during_a_revert_runs_after_a_crash(
    machine, home, project, model
):
    model.script = [Use("write", {"path": "a", "content": "new"}), "Done."]
    async with machine.running():
        session = await Driver.create(machine, project)
        first = await session.send("first")
        await session.wait()
        model.fallback = trio.Event()

        async def prompt_and_die():
            await session.send("second")
            machine.kill()

        holding_up_the_revert = machine.kernel.file_locks.holding([str(project / "a")])
        async with trio.open_nursery() as nursery, holding_up_the_revert:
            nursery.start_soon(session.call, ops.REVERT_STAGE, first.id)
            await trio.testing.wait_all_tasks_blocked()
            nursery.start_soon(prompt_and_die)
            await trio.testing.wait_all_tasks_blocked()
            await machine.kernel.store.between_commits(lambda: None)
    model.fallback = "ok"
    async with machine.running():
        assert (await session.wait()).reason == "completed"
        assert not await session.call(ops.INBOX)
    assert story(home, session, "prompted") == ["prompted", "prompted"]
