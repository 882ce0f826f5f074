"""A real daemon, killed and stopped while real commands run."""

import resource

import pytest

from faults.kills import survive_kills
from faults.rig import ALLOW_ALL, open_rig
from faults.soak import Sample, still_growing
from greenroom.protocol import events as e
from greenroom.protocol import operations as ops
from greenroom.protocol.errors import StorageError
from support.driver import Driver
from support.fake_provider import Use
from support.invariants import check_log, of_kind
from support.processes import eventually

STUBBORN = "trap '' TERM HUP; sleep 600 & touch {}; sleep 600"


def bash(command, **options):
    return Use("bash", {"command": command, **options})


def endings(log):
    return [ending["reason"] for ending in of_kind(log, "run.ended")]


async def test_random_kills_lose_nothing_and_leave_nothing(tmp_path):
    tally = await survive_kills(tmp_path, count=2, seed=0)
    assert tally["kills"] >= 2
    assert tally["commands"]


async def test_sigterm_ends_runs_in_order_even_if_their_commands_ignore_it(tmp_path):
    calls = [bash(STUBBORN.format(f"{n}.up"), background=n == 0) for n in range(4)]
    async with open_rig(tmp_path, calls) as rig:
        await rig.start()
        async with rig.connect() as client:
            agent, user = [await Driver.create(client, rig.project) for _ in range(2)]
            await agent.send("go")
            await user.call(ops.SHELL, STUBBORN.format("user.up"))
            await eventually(lambda: len([*rig.project.glob("*.up")]) == 5)
            await rig.stop()
        assert not rig.commands()
    assert [endings(log) for log in check_log(rig.home.database).values()] == [["interrupted"]] * 2


async def test_a_restart_closes_a_subagent_and_its_ask_and_the_parent_goes_on(tmp_path):
    errand = Use("task", {"agent": "general", "description": "Errand", "prompt": "Do it."})
    script = errand, [bash("touch up; sleep 600"), bash("rm up")], "I will check."
    rules = [*ALLOW_ALL, {"action": "bash", "resource": "rm *", "effect": "ask"}]
    async with open_rig(tmp_path, *script, permissions=rules) as rig:
        await rig.start()
        async with rig.connect() as client:
            parent = await Driver.create(client, rig.project)
            await parent.send("go")
            child = Driver(client, (await parent.until(e.SubagentStarted)).child_id)
            await child.until(e.PermissionAsked)
            await eventually((rig.project / "up").exists)
            await rig.kill()
            assert rig.commands()
            await rig.start()
            assert not rig.commands()
            assert [(await x.wait()).reason for x in (parent, child)] == ["completed", "crashed"]
            assert not await parent.call(ops.PERMISSIONS)
        await rig.stop()
    assert "greenroom restarted" in str(rig.model.requests[-1].history[-1])
    assert len(rig.model.requests) == 3
    assert (rig.project / "up").exists()
    logs = check_log(rig.home.database)
    assert [answer["withdrawn"] for answer in of_kind(logs[child.id], "permission.v2.replied")]


async def test_a_run_that_keeps_killing_the_daemon_is_given_up_after_three_restarts(tmp_path):
    async with open_rig(tmp_path, fallback=[bash("kill -9 $PPID")]) as rig:
        await rig.start()
        async with rig.connect() as client:
            session = await Driver.create(client, rig.project)
            await session.send("go")
            for _ in range(4):
                await rig.process.wait()
                await rig.spawn()
            assert (await session.wait()).reason == "crashed"
        await rig.stop()
    assert endings(check_log(rig.home.database)[session.id]) == ["crashed"] * 4


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit another process")
async def test_work_resumes_once_files_can_grow_again(tmp_path):
    waiting = bash("echo once >> ledger; sleep 600")
    async with open_rig(tmp_path, waiting, "Done.") as rig:
        await rig.start()
        async with rig.connect() as client:
            session = await Driver.create(client, rig.project)
            await session.send("first")
            await eventually((rig.project / "ledger").exists)
            usual = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
            with pytest.raises(StorageError, match="Check the disk"):
                await session.send("refused")
            assert await session.said() == ["first"]
            await eventually(lambda: not rig.commands())
            resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, usual)
            assert [(await session.until(e.RunEnded)).reason for _ in "12"] == [
                "crashed",
                "completed",
            ]
            assert await session.said() == ["first", "Done."]
        await rig.stop()
    assert (rig.project / "ledger").read_text() == "once\n"
    check_log(rig.home.database)


def test_the_soak_tells_a_leak_from_a_plateau():
    samples = [Sample(n, n, min(n, 12), 100 + 2 * n, 50 + n % 3, n) for n in range(30)]
    assert still_growing(samples) == ["tasks"]
