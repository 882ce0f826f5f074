"""`edit` and `write`: the text changes, and every other byte stays."""

import random

import pytest

from greenroom.tools.contract import ToolError
from greenroom.tools.files import alignment, draft, encoding
from greenroom.tools.files.document import Document
from greenroom.tools.files.edit import edit
from greenroom.tools.files.patch import apply_patch
from greenroom.tools.files.write import write
from support.calls import open_call, use
from support.files import SAVED_AS, lay, listing, patch, some


@pytest.mark.parametrize("manner", SAVED_AS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_an_edit_keeps_the_manner_in_which_a_file_was_saved(call, project, manner, newline):
    lay(project, {"a": SAVED_AS[manner]("id,é\n1,2\nend\n")})
    old, new = f"id,é{newline}1", f"ID,é{newline}𠮷{newline}1"
    await use(edit, call, path="a", oldString=old, newString=new)
    assert listing(project) == {"a": SAVED_AS[manner]("ID,é\n𠮷\n1,2\nend\n")}


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        pytest.param(b"a\r\nb\nc\r\n", "a\nb\nc", "A\nb\nx\nc", b"A\r\nb\nx\r\nc\r\n", id="mixed"),
        pytest.param(b"\xef\xbb\xbfa", "\ufeffa", "\ufeffb", b"\xef\xbb\xbfb", id="a quoted mark"),
        pytest.param(b"#\x93\xfa\x96{\nx", "x", "y", b"#\x93\xfa\x96{\ny", id="Shift-JIS"),
        pytest.param(b"a\xfcb\xdf", "a�b�", "A�B�!", b"A\xfcB\xdf!", id="quoted unknown bytes"),
        pytest.param(b"\xfc\xc3\xa9x", "x", "é", b"\xfc\xc3\xa9\xc3\xa9", id="UTF-8, a stray byte"),
        pytest.param(b"$a.*", "$a.*", r"$$ \g<0> \1 $&", rb"$$ \g<0> \1 $&", id="no patterns"),
        pytest.param(b"\xff\xfea\0b", "a", "c", b"\xff\xfec\0b", id="half a code unit"),
        pytest.param(b"a\r\r\nb\r\r\n", "b", "c", b"a\r\r\nc\r\r\n", id="converted twice"),
    ],
)
async def test_only_the_edited_bytes_change(call, project, before, old, new, after):
    lay(project, {"a": before})
    await use(edit, call, path="a", oldString=old, newString=new)
    assert listing(project) == {"a": after}


@pytest.mark.parametrize("codec", ["latin-1", "shift-jis", "gbk"])
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        (edit, {"path": "a", "oldString": "x", "newString": "é"}),
        (write, {"path": "a", "content": "é\n"}),
        (write, {"path": "a", "content": "é\r\n"}),
        (apply_patch, {"patchText": patch("*** Update File: a", "-x", "+é")}),
    ],
)
async def test_utf_8_is_never_mixed_into_another_encoding(call, project, codec, tool, arguments):
    lay(project, files := {"a": "§\nx".encode(codec)})
    with pytest.raises(ToolError, match=r"not UTF-8.*'é' cannot be written"):
        await use(tool, call, **arguments)
    assert listing(project) == files


@pytest.mark.parametrize("manner", SAVED_AS)
async def test_a_file_that_is_worked_on_in_portions_comes_out_the_same(
    call, project, manner, monkeypatch
):
    monkeypatch.setattr(encoding, "_PORTION_CHARS", 2)
    monkeypatch.setattr(alignment, "_PINNED_LINES_MAX", 0)
    lay(project, {"a": SAVED_AS[manner]("x\n\né\nyy\n\nx\n")})
    text = patch("*** Update File: a", "-x", "+1", "@@ yy", "-x", "+2")
    [diff] = (await use(apply_patch, call, patchText=text)).structured["files"]
    assert listing(project) == {"a": SAVED_AS[manner]("1\n\né\nyy\n\n2\n")}
    assert (diff["additions"], diff["deletions"]) == (2, 2)


PIECES = [b"a", b"b", b" ", b"\n", b"\r\n", b"\r", b"\xfc", "é".encode()]


def test_any_replacement_shows_as_made_and_spares_the_bytes_around_it():
    rng = random.Random(0)
    for _ in range(1000):
        head, old, tail = (b"".join(some(rng, PIECES, 6)) for _ in range(3))
        document = Document(head + old + tail)
        parts = [Document(part).text for part in (head, old, tail)]
        if document.text != "".join(parts):
            continue  # A cut fell inside a CRLF.
        is_legacy = "�" in document.text and "é" not in document.text
        new = "".join(some(rng, "ab\n" if is_legacy else "abé\n", 6))
        result = document.replace([(len(parts[0]), len(parts[0] + parts[1]), new)])
        case = head, old, tail, new
        assert Document(result).text == parts[0] + new + parts[2], case
        assert result.startswith(head), case
        assert result.endswith(tail), case


async def test_replace_all_counts_and_reports_a_diff(call, project):
    lay(project, {"a": "x\ny\nx\n"})
    result = await use(edit, call, path="a", oldString="x", newString="z", replaceAll=True)
    assert result.text == "Edited a: 2 replacements."
    [diff] = result.structured["files"]
    assert diff["patch"] == "--- a/a\n+++ b/a\n@@ -1,3 +1,3 @@\n-x\n+z\n y\n-x\n+z\n"


SOURCE = "import os\n\ndef load(path):\n\treturn open(path).read()\n\naaa = os\n# \udcfc \udcdf\n"


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("def load(path):\n    return open", "x", "(?s)only in whitespace.*4\t\treturn open"),
        ("return open(file).read()", "x", "(?s)nearest text is:.*4\t\treturn open\\(path"),
        ("DEF LOAD", "x", "3\tdef load"),
        ("qqq", "x", "Nothing in the file is like it"),
        ("os", "x", r"2 times in a \(line 1, 6\)"),
        ("aa", "x", "overlapping itself"),
        ("", "x", "empty"),
        ("os\n", "os\r\n", "the same"),
        ("# � �", "x�y", "unclear which bytes"),
    ],
)
async def test_a_refusal_says_how_to_succeed(call, project, old, new, told):
    lay(project, files := {"a": SOURCE.encode(errors="surrogateescape")})
    with pytest.raises(ToolError, match=told):
        await use(edit, call, path="a", oldString=old, newString=new)
    assert (listing(project), call.host.changes) == (files, [])


async def test_a_file_that_may_not_be_read_is_not_quoted(project):
    lay(project, {"a": "token = hunter2\n"})
    async with open_call(project, [("read", "a", "deny")]) as call:
        with pytest.raises(ToolError, match="not found") as refusal:
            await use(edit, call, path="a", oldString="token = x", newString="y")
    assert "hunter2" not in str(refusal.value)


async def test_a_result_past_the_size_limit_is_refused_before_it_is_built(call, project):
    lay(project, {"a": "x" * 100_000})
    with pytest.raises(ToolError, match="over the limit of 32 MiB"):
        await use(edit, call, path="a", oldString="x", newString="y" * 100_000, replaceAll=True)


async def test_a_file_past_the_size_limit_is_refused(call, project):
    with (project / "a").open("wb") as file:
        file.truncate(draft.EDITED_BYTES_MAX + 1)
    with pytest.raises(ToolError, match="Use bash"):
        await use(write, call, path="a", content="")


async def test_write_makes_folders_and_takes_its_text_as_given(call, project):
    result = await use(write, call, path="a/b/c.bat", content="x\r\ny")
    assert (result.text, listing(project)) == ("Created a/b/c.bat.", {"a/b/c.bat": b"x\r\ny"})


@pytest.mark.parametrize("manner", [name for name in SAVED_AS if "final" not in name])
async def test_write_keeps_the_manner_of_the_file_that_it_replaces(call, project, manner):
    lay(project, {"a": SAVED_AS[manner]("a\nb\n")})
    await use(write, call, path="a", content="é\nb\nc\n")
    assert listing(project) == {"a": SAVED_AS[manner]("é\nb\nc\n")}


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"a\nb\n", "a\r\nb\r\n", b"a\r\nb\r\n"),
        (b"# Gr\xfc\xdfe\r\nx\r\n", "# Gr��e\ny\n", b"# Gr\xfc\xdfe\r\ny\r\n"),
        (b"\xef\xbb\xbfa", "\ufeffb", b"\xef\xbb\xbfb"),
        (b"\0\r\0\r", "a\n", b"a\n"),
    ],
)
async def test_write_over_other_files(call, project, before, content, after):
    lay(project, {"a": before})
    await use(write, call, path="a", content=content)
    assert listing(project) == {"a": after}


@pytest.mark.parametrize(
    ("path", "cause"),
    [("d", "Is a folder"), ("e/", "names a folder"), ("d/f/g", "Not a directory")],
)
async def test_write_needs_a_place_for_a_file(call, project, path, cause):
    lay(project, {"d/f": "x"})
    with pytest.raises(ToolError, match=cause):
        await use(write, call, path=path, content="y")
    assert listing(project) == {"d/f": b"x"}
