"""The parts that need no daemon."""

import pytest

from greenroom.bin.tui.drawing.blocks import PIECE_CHARS, pieces
from greenroom.bin.tui.drawing.code import diff_rows
from greenroom.bin.tui.drawing.prose import GrowingProse, paragraphs, prose_blocks
from greenroom.bin.tui.memory import HISTORY_MAX, Memory
from greenroom.bin.tui.mentions import prompt_from

PATCH = "--- a/q.sql\n+++ b/q.sql\n@@ -4,2 +4,3 @@\n--- old comment\n+one\n+two\n select\n"


@pytest.mark.parametrize(
    ("backwards", "expected"),
    [
        (False, [("-", 4, "-- old comment"), ("+", 4, "one"), ("+", 5, "two"), (" ", 6, "select")]),
        (True, [("-", 4, "one"), ("-", 5, "two"), ("+", 4, "-- old comment"), (" ", 5, "select")]),
    ],
)
def test_a_diff_is_numbered(backwards, expected):
    assert [row[:3] for row in diff_rows(PATCH, backwards)] == expected


def test_markdown_is_not_split_inside_a_fence():
    text = "Intro\n\n```py\na\n\nb\n```\n\nEnd"
    assert [part for part, _ in paragraphs(text)] == ["Intro\n", "```py\na\n\nb\n```\n", "End"]


@pytest.mark.parametrize(("head", "line"), [("```py\n", "x = 1\n"), ("|a|\n|-|\n", "|1|\n")])
def test_each_part_of_a_long_fence_or_table_can_be_drawn_alone(head, line):
    parts = [f"{part}\n" for part, _ in paragraphs(head + line * 2000)]
    assert len(parts) > 1
    assert all(part.startswith(head) for part in parts)
    assert sum(part.count(line) for part in parts) == 2000


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_streaming_text_has_the_blocks_that_it_would_have_whole(end):
    text = "One\n\n- a\n\n  b\n\n```py\nx\n\ny\n```\n\n\nTwo\nlines\n\nEnd".replace("\n", end)
    growing = GrowingProse()
    for so_far in [*(text[:size] for size in range(len(text))), "A retry\n\nstarts over"]:
        assert growing.blocks("key", so_far) == prose_blocks("key", so_far)


def test_a_long_line_is_cut_without_loss():
    text = "x" * (2 * PIECE_CHARS + 1)
    assert [len(piece) for piece in pieces(text)] == [PIECE_CHARS, PIECE_CHARS, 1]


@pytest.mark.parametrize(
    ("text", "attached"),
    [
        ("see @a.py, then (@a.py)", ["a.py"]),
        ('@"b c.md"', ["b c.md"]),
        ("use @property and mail me@a.py", []),
    ],
)
def test_only_files_that_exist_are_attached(tmp_path, text, attached):
    for name in ("a.py", "b c.md"):
        (tmp_path / name).touch()
    assert [file.name for file in prompt_from(text, tmp_path).files or ()] == attached


def test_history_is_private_bounded_and_survives_a_torn_line(tmp_path):
    memory, file = Memory(tmp_path), tmp_path / "prompts.jsonl"
    for number in range(2 * HISTORY_MAX + 1):
        memory.remember(f"line\n{number}")
    file.write_bytes(file.read_bytes() + b'"torn')
    assert Memory(tmp_path).history == memory.history[1 - HISTORY_MAX :]
    assert len(file.read_bytes().splitlines()) == HISTORY_MAX
    assert file.stat().st_mode & 0o077 == 0
