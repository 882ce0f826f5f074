"""The benchmark still runs, and its checks still pass. Nothing here judges a figure."""

import pytest
from bench import compared, growth, promised
from bench.daemons import Greenroom, Tally
from bench.model import Model
from bench.stopwatch import Watched


async def test_the_comparison_and_the_promises_run_at_a_small_size():
    async with Greenroom(over_http=True).running() as daemon:
        workloads = [
            compared.latency(daemon, files=4, times=2),
            compared.tools(daemon, files=4, times=2),
            compared.long(daemon, steps=10),
            compared.stream(daemon, deltas=10),
            compared.crowd(daemon, count=2),
            promised.many_sessions(daemon, count=3),
            promised.big_output(daemon, megabytes=1),
        ]
        for workload in workloads:
            assert [row async for row in workload]


async def test_the_sweep_runs_at_a_small_size():
    async with Watched().running() as daemon:
        for workload in growth.protocols, growth.tool_calls, growth.load:
            daemon.laps.clear()
            await workload(daemon, 1)
            assert daemon.laps
        await growth.operations(daemon, 1, commands=["show ID"])


async def test_work_that_was_not_done_fails_the_benchmark():
    tally = Tally(runs_left=1)
    tally.add_text("Half")
    tally.end_run()
    with pytest.raises(AssertionError):
        await tally.require([Model("chat").reply("Half", " and the rest")])
