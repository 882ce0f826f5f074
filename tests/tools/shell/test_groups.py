"""Ending what a dead daemon left running."""

import os
import subprocess
import time

import pytest

from greenroom.tools.shell.groups import STARTED_VARIABLE, end_groups, end_leftovers, members


@pytest.fixture
def start():
    shells = []

    def start(command, **env):
        options = {"env": os.environ | env, "start_new_session": True}
        shells.append(subprocess.Popen(command, shell=True, **options))
        return shells[-1]

    yield start
    end_groups([shell.pid for shell in shells])
    for shell in shells:
        shell.wait()


def test_a_recorded_group_is_ended_and_a_stranger_with_a_recorded_id_is_spared(start):
    started = time.time()
    ours, stranger = start("sleep 100"), start("sleep 100")
    end_leftovers([(ours.pid, started), (stranger.pid, started - 3600)])
    assert members(ours.pid) == []
    assert stranger.poll() is None


def test_a_child_that_began_long_after_its_shell_is_known_by_its_environment(start):
    started = time.time() - 3600
    shell = start("sleep 100 &", **{STARTED_VARIABLE: repr(started)})
    shell.wait()
    assert members(shell.pid)
    end_leftovers([(shell.pid, started)])
    assert members(shell.pid) == []
