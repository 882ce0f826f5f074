import os
import random

import pytest

from greenroom.tools import output
from greenroom.tools.output import KEPT_FOR_S, OutputLimits, bound, shorten, sweep


@pytest.fixture
def limits(tmp_path):
    return OutputLimits(max_lines=9, max_bytes=1000, folder=tmp_path / "output" / "ses_1")


@pytest.mark.parametrize("text", ["", "a\n" * 9, "é" * 500], ids=["empty", "lines", "bytes"])
async def test_text_at_the_limits_is_left_alone(limits, text):
    assert await bound(text, limits) == (text, None)
    assert not limits.folder.exists()


async def test_long_text_keeps_both_ends_and_names_a_private_file_with_all_of_it(limits):
    text = "".join(f"{number}\n" for number in range(100))
    shown, path = await bound(text, limits)
    marker = f"[… output of 290 bytes cut here; all of it is in {path} …]"
    assert shown.splitlines() == ["0", "1", "2", "3", marker, "96", "97", "98", "99"]
    assert path.read_text() == text
    assert [p.stat().st_mode & 0o077 for p in (path, *path.parents[:2])] == [0, 0, 0]


async def test_any_text_ends_up_within_the_limits_with_whole_characters(limits):
    rng = random.Random(0)
    for _ in range(100):
        text = "".join(rng.choices("aé€😀\n", [9, 9, 9, 9, rng.random()], k=rng.randrange(900)))
        for shown in ((await bound(text, limits))[0], shorten(text, limits.max_bytes)):
            assert len(shown.encode()) <= limits.max_bytes
            assert text.startswith(shown.partition("\n[…")[0])
            assert text.endswith(shown.rpartition("…]\n")[2])


async def test_a_failed_save_costs_only_the_copy(limits):
    limits.folder.parent.write_text("in the way")
    shown, path = await bound("a\n" * 100, limits)
    assert path is None
    assert "could not be saved" in shown


async def test_past_the_total_limit_the_oldest_output_of_any_session_goes(limits, monkeypatch):
    monkeypatch.setattr(output, "TOTAL_BYTES_MAX", 5000)
    monkeypatch.setattr(output, "_TRIM_EVERY_BYTES", 1)
    paths = []
    for number in range(4):
        own = OutputLimits(9, 1000, limits.folder.with_name(f"ses_{number}"))
        paths.append((await bound("a" * 2000, own))[1])
        os.utime(paths[-1], (number, number))
    assert [path.exists() for path in paths] == [False, False, True, True]


def test_saved_output_is_swept_after_a_week(tmp_path):
    times = {"gone/a": 0, "gone": 0, "mixed/old": 0, "mixed/new": 100, "mixed": 0}
    for name, time in times.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time, time))
    sweep(tmp_path, KEPT_FOR_S + 50)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mixed", "new"]
