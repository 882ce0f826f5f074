"""`apply_patch`: its syntax, how chunks are placed, and all or nothing."""

import contextlib
import difflib
import random

import pytest

from greenroom.tools.contract import ToolError
from greenroom.tools.files.chunks import ChunkNotFoundError, place_chunks
from greenroom.tools.files.document import Document
from greenroom.tools.files.patch import apply_patch
from greenroom.tools.files.patch_syntax import Update, parse_patch
from support.calls import open_call, use
from support.files import SAVED_AS, lay, listing, listing_with_modes, patch, some


def patched(content, *lines):
    [update] = parse_patch(patch("*** Update File: a", *lines))
    document = Document(content)
    return document.replace_lines(place_chunks(document, update.chunks))


async def test_one_patch_adds_updates_moves_and_deletes(call, project):
    lay(project, {"old": "x\n", "run": "a\nb\n", "keep": "1\n"})
    (project / "run").chmod(0o750)
    text = patch(
        *("*** Add File: new/file", "+hi", "+"),
        "*** Delete File: old",
        *("*** Update File: run", "*** Move to: bin/run", "@@", " a", "-b", "+c"),
        *("*** Update File: keep", "+2"),
        *("*** Update File: ./keep", "-2", "+3"),
    )
    result = await use(apply_patch, call, patchText=f"apply_patch <<'EOF'\n{text}\nEOF\n")
    assert result.text == "A new/file\nD old\nM bin/run (moved from run)\nM keep\nM keep"
    assert listing(project) == {"new/file": b"hi\n\n", "bin/run": b"a\nc\n", "keep": b"1\n3\n"}
    assert (project / "bin/run").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("manner", SAVED_AS)
def test_a_patch_keeps_the_manner_in_which_a_file_was_saved(manner):
    result = patched(SAVED_AS[manner]("a\nb\nc\n"), "-a", "+é", "@@", " c", "+d")
    assert result == SAVED_AS[manner]("é\nb\nc\nd\n")


@pytest.mark.parametrize(
    ("before", "lines", "after"),
    [
        pytest.param("f\nx\ng\nx\n", ["@@ g", "-x", "+y"], "f\nx\ng\ny\n", id="an anchor"),
        pytest.param("x\ndef g(a):\nx\n", ["@@ def g", "-x"], "x\ndef g(a):\n", id="its start"),
        pytest.param("g\nx\n", ["@@ g", " g", "-x"], "g\n", id="an anchor repeated as context"),
        pytest.param("f\nx\n", ["@@ f", "+y"], "f\ny\nx\n", id="an insertion at an anchor"),
        pytest.param("x\nx\n", ["-x", "+y", "*** End of File"], "x\ny\n", id="at the end"),
        pytest.param(" x\nx\n", ["-x", "+y"], " x\ny\n", id="exact beats loose"),
        pytest.param("\ta \nx\n", [" a", "-x", "+y"], "\ta \ny\n", id="loose context stays"),
        pytest.param("“a”—b\nx\n", [' "a"-b', "-x"], "“a”—b\n", id="typographic marks"),
        pytest.param("a\n\nx\n", [" a", "", "-x"], "a\n\n", id="a stripped empty line"),
        pytest.param("x\n", ["@@ -1 +1 @@", "-x", "+y"], "y\n", id="a unified diff's header"),
        pytest.param("", ["+a"], "a\n", id="an empty file"),
        pytest.param("a\nb", ["-b"], "a", id="an unended last line"),
        pytest.param("a\r\nb\nc\r\n", [" b", "+x"], "a\r\nb\nx\r\nc\r\n", id="mixed endings"),
        pytest.param("*** End Patch\n", [" *** End Patch", "+a"], "*** End Patch\na\n", id="marks"),
    ],
)
def test_where_a_chunk_lands(before, lines, after):
    assert patched(before.encode(), *lines) == after.encode()


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("--- a\n+++ b", "must start with"),
        ("*** Begin Patch\n*** Add File: a\n+x", "cut short"),
        (patch(), "empty"),
        (patch("*** Delete File: a") + "\n" + patch("*** Delete File: b"), "more than one"),
        (patch("*** Rename File: a"), "Line 2 .*expected \\*\\*\\* Add File"),
        (patch("*** Add File: a", "x"), "Line 3 .*starts with \\+"),
        (patch("*** Add File:"), "a path"),
        (patch("*** Delete File: a", "-x"), "takes no lines"),
        (patch("*** Update File: a"), "changes after this line"),
        (patch("*** Update File: a", "@@ f"), "lines to change"),
        (patch("*** Update File: a", "@@", "x"), "Line 4"),
    ],
)
def test_a_malformed_patch_is_refused_with_its_line(text, told):
    with pytest.raises(ToolError, match=told):
        parse_patch(text)


@pytest.mark.parametrize(
    ("last", "told"),
    [
        (["*** Update File: c", "-thre", "+x"], "(?s)Chunk 1 does not match in c"),
        (["*** Update File: c", "-four", "@@", "-three"], "Chunk 2 is out of order"),
        (["*** Update File: c", "@@ nine", "-four"], "@@ line of chunk 1"),
        (["*** Update File: gone", "+x"], "gone does not exist"),
        (["*** Delete File: b"], "b does not exist"),
        (["*** Add File: c", "+x"], "already exists"),
        (["*** Update File: c", "*** Move to: d/a"], "already exists"),
        (["*** Add File: c/x", "+x"], "Could not write c/x.*Nothing was changed"),
        (["*** Add File: d", "+x"], "Could not write d.*Nothing was changed"),
    ],
)
async def test_if_any_part_fails_nothing_changes(call, project, last, told):
    lay(project, {"a": "one\n", "b": "two\n", "c": "three\nfour\n", "e": "x\n"})
    before = listing_with_modes(project)
    first = ["*** Update File: a", "*** Move to: d/a", "+1", "*** Delete File: b"]
    with pytest.raises(ToolError, match=told):
        await use(apply_patch, call, patchText=patch(*first, "*** Update File: e", "-x", *last))
    assert listing_with_modes(project) == before
    assert not (project / "d").exists()


async def test_a_folder_may_take_a_deleted_files_name(call, project):
    lay(project, {"a": "x\n"})
    await use(apply_patch, call, patchText=patch("*** Update File: a", "*** Move to: a/a"))
    assert listing(project) == {"a/a": b"x\n"}


async def test_deleting_a_link_leaves_what_it_leads_to(call, project):
    lay(project, {"a": "x"})
    (project / "link").symlink_to("a")
    await use(apply_patch, call, patchText=patch("*** Delete File: link"))
    assert listing(project) == {"a": b"x"}


async def test_a_move_does_not_bring_a_file_out_from_under_a_read_rule(project):
    lay(project, {"secret": "x"})
    async with open_call(project, [("read", "secret", "deny")]) as call:
        with pytest.raises(ToolError, match="denies read"):
            await use(
                apply_patch, call, patchText=patch("*** Update File: secret", "*** Move to: a")
            )


FRAGMENTS = [
    *("*** Begin Patch", "*** End Patch", "*** End of File", "*** Move to:", "*** Add File:"),
    *("*** Delete File:", "*** Update File: a", "\\ No newline at end of file"),
    *("@@", "@@ ", "-1,2 +1 @@", " ", "-", "+", "", "a", "b", "\r", "\ufeff", "\ufffd"),
]
CHUNK_LINES = [
    *(mark + text for mark in (" ", "-", "+", "@@ ") for text in ("a", "b", "", " a")),
    "*** End of File",
]
TEXT_LINES = ["", " ", "@@", "-", "+x", "*** End of File", "é"]


def odd_lines(rng):
    return ["".join(some(rng, FRAGMENTS, 2)) for _ in range(rng.randint(0, 8))]


def test_any_text_is_parsed_or_refused():
    rng = random.Random(0)
    for _ in range(1000):
        lines, noise = odd_lines(rng), rng.randbytes(20).decode("utf-16", "replace")
        for text in (noise, "\n".join(lines), patch(*lines)):
            with contextlib.suppress(ToolError):
                assert all(operation.path for operation in parse_patch(text)), text


def test_any_chunks_are_refused_or_change_just_as_many_lines_as_they_say():
    rng, applied = random.Random(0), 0
    for _ in range(1000):
        lines = rng.choice([some(rng, CHUNK_LINES, 8), odd_lines(rng)])
        content = b"".join(some(rng, [b"a", b"b", b"\n", b"\r\n", b"\r", b"\xfc"], 20)) + b"b\n"
        document = Document(content)
        with contextlib.suppress(ToolError, ChunkNotFoundError):
            update, *_ = parse_patch(patch("*** Update File: a", *lines))
            assert isinstance(update, Update)
            result = Document(document.replace_lines(place_chunks(document, update.chunks)))
            marks = [line[0] for chunk in update.chunks for line in chunk.lines]
            growth = marks.count("+") - marks.count("-")
            assert len(result.lines) == len(document.lines) + growth, (content, lines)
            applied += 1
    assert applied > 50


@pytest.mark.parametrize("manner", SAVED_AS)
def test_a_patch_made_by_difflib_gives_the_new_text(manner):
    rng = random.Random(manner)
    for _ in range(50):
        old, new = ([first, *some(rng, TEXT_LINES, 8), "last"] for first in ("first", "First"))
        _, _, *lines = difflib.unified_diff(old, new, n=10, lineterm="")
        before, after = (SAVED_AS[manner]("\n".join(text) + "\n") for text in (old, new))
        assert patched(before, *lines) == after, lines
