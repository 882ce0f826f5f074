"""`bin/simulate SEED` replays any seed that fails here, and prints its trace."""

import os
import subprocess
import sys
from collections import Counter

import pytest

from simulation.bugs import BUGS, first_catch
from simulation.scenario import open_simulator
from simulation.world import DISK_FAULTS, ENDINGS

BATCH = 50


@pytest.fixture
def simulate():
    with open_simulator() as simulate:
        yield simulate


@pytest.mark.parametrize("first", range(0, 4 * BATCH, BATCH))
def test_the_invariants_hold_under_every_kind_of_fault(simulate, first):
    tally = Counter()
    for seed in range(first, first + BATCH):
        report = simulate(seed)
        if report.failure:
            raise AssertionError(f"replay with: bin/simulate {seed}") from report.failure
        tally += report.tally
    reached = ("run crashed", "run interrupted", "compaction.ended", "subagents")
    assert not [what for what in (*ENDINGS, *DISK_FAULTS, *reached) if not tally[what]]


def test_a_seed_replays_exactly_in_another_process(simulate):
    reports = [simulate(seed) for seed in range(8)]
    assert len({report.fingerprint for report in reports}) == len(reports)
    longest = max(reports, key=lambda report: len(report.trace))
    command = [sys.executable, "-P", "-m", "simulation", str(longest.seed)]
    env = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "1", "TZ": "Asia/Tokyo"}
    trace = subprocess.check_output(command, env=env, text=True)
    assert trace.split()[-1] == longest.fingerprint


@pytest.mark.parametrize("bug", [bug for bug in BUGS if bug.is_common], ids=lambda bug: bug.name)
def test_a_planted_bug_is_caught(simulate, bug):
    assert first_catch(simulate, bug, range(500))
