"""Undoing one file's history, with no disk."""

import random
import stat

import pytest

from greenroom.protocol.values import FileChange, FileVersion
from greenroom.tools.snapshots.merge import merge
from greenroom.tools.snapshots.plan import Conflict, Contents, histories, undo

PLAIN, EXECUTABLE, LINK = stat.S_IFREG | 0o644, stat.S_IFREG | 0o755, stat.S_IFLNK | 0o777


def undone(steps, current, contested=None):
    """A version is None, a word with a line for each letter, or such a word and a mode."""
    contents = Contents(lambda blob: None)

    def version(given):
        if given is None:
            return None
        word, mode = given if isinstance(given, tuple) else (given, PLAIN)
        return FileVersion(contents.add("".join(f"{c}\n" for c in word).encode()), mode)

    log = [("msg", FileChange("/f", version(a), version(b), contested)) for a, b in steps]
    result = undo(histories(log)["/f"], version(current), contents)
    if result is None:
        return None
    word = contents.of(result).decode().replace("\n", "")
    return word if result.mode == PLAIN else (word, result.mode)


@pytest.mark.parametrize(
    ("steps", "current", "expected"),
    [
        pytest.param([("a", "b"), ("b", "c")], "c", "a", id="as the agent left it"),
        pytest.param([(None, "a")], "a", None, id="made"),
        pytest.param([("a", None)], None, "a", id="deleted"),
        pytest.param([("a", "b")], "a", "a", id="never landed"),
        pytest.param([("a", "b"), ("b", "c")], "b", "a", id="the last never landed"),
        pytest.param([("a", "b"), ("a", "c")], "c", "a", id="the first never landed"),
        pytest.param([("abc", "Abc")], "AbC", "abC", id="a hand edit after"),
        pytest.param([("abcde", "Abcde"), ("AbCde", "AbCdE")], "AbCdE", "abCde", id="one between"),
        pytest.param([("b", "c"), ("a", "b")], "c", "a", id="a command recorded after an edit"),
        pytest.param([(None, "a"), ("a", None)], "a", "a", id="made again by hand"),
        pytest.param([("a", ("a", EXECUTABLE))], ("b", EXECUTABLE), "b", id="the agent's mode"),
        pytest.param([("a", "b")], ("b", EXECUTABLE), ("a", EXECUTABLE), id="the user's mode"),
        pytest.param([(("a", LINK), "a")], "a", ("a", LINK), id="a link replaced"),
    ],
)
def test_undo_takes_out_the_agents_work_alone(steps, current, expected):
    assert undone(steps, current) == expected


@pytest.mark.parametrize(
    ("steps", "current", "reason"),
    [
        ([("abc", "aBc")], "aXc", "cannot be merged"),
        ([("abc", "aBc")], "aBXc", "cannot be merged"),
        ([("a\0c", "A\0c")], "A\0C", "cannot be merged"),
        ([(None, "abc")], "abcd", "delete their work"),
        ([(None, "abc"), ("abcd", "Abcd")], "Abcd", "delete their work"),
        ([("a", "b")], None, "has deleted it"),
        ([("a", None)], "b", "new file"),
        ([("a", "b")], ("c", LINK), "link"),
    ],
)
def test_undo_never_guesses(steps, current, reason):
    with pytest.raises(Conflict, match=reason):
        undone(steps, current)


def test_a_contested_change_is_a_conflict_unless_it_is_gone_already():
    with pytest.raises(Conflict, match="author is unknown"):
        undone([("a", "b")], "b", contested=True)
    assert undone([("a", "b")], "a", contested=True) == "a"


def test_a_lost_version_is_a_conflict():
    base, ours, theirs = (FileVersion(blob, PLAIN) for blob in "abc")
    with pytest.raises(Conflict, match="is gone"):
        undo([FileChange("/f", theirs, base)], ours, Contents(lambda blob: None))


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_edits_to_separate_parts_both_survive_a_merge(newline):
    def part(name, edits):
        text = b""
        for n, edit in enumerate(edits):
            old, new = b"%s \xe9 %d%s" % (name, n, newline), b"new %s %d%s" % (name, n, newline)
            text += {"keep": old, "drop": b"", "change": new, "add": old + new}[edit]
        return text

    def file(top, bottom):
        return b"\xef\xbb\xbf" + newline + part(b"t", top) + b"-" + newline + part(b"b", bottom)

    rng, same = random.Random(newline), ["keep"] * 8
    for _ in range(50):
        top, bottom = (rng.choices(["keep", "drop", "change", "add"], k=8) for _ in range(2))
        assert merge(file(same, same), file(top, same), file(same, bottom)) == file(top, bottom)
