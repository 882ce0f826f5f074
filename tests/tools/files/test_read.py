"""`read`: numbered pages of any text file, images and folders."""

import os

import pytest

from greenroom.tools.contract import ToolError
from greenroom.tools.files.read import read
from support.calls import open_call, use
from support.files import SAVED_AS, lay
from support.pictures import plain_image


@pytest.mark.parametrize("manner", SAVED_AS)
async def test_a_file_reads_the_same_however_it_was_saved(call, project, manner):
    lay(project, {"a": SAVED_AS[manner]("é𠮷\n\n\ta\fb\u2028c\n")})
    assert (await use(read, call, path="a")).text == "1\té𠮷\n2\t\n3\t\ta\fb\u2028c"


async def test_bytes_that_are_not_utf_8_are_marked_and_explained(call, project):
    lay(project, {"a": b"Gr\xfc\xdfe\n"})
    line, note = (await use(read, call, path="a")).text.split("\n")
    assert line == "1\tGr\ufffd\ufffde"
    assert "not UTF-8" in note


@pytest.mark.parametrize("manner", ["CRLF", "UTF-16 BE", "no final newline"])
async def test_pages_join_up_to_the_whole_file_and_each_fits_the_limits(call, project, manner):
    lines = [f"{n} {'é' * (n % 90)}" for n in range(1, 12_000)]
    lay(project, {"a": SAVED_AS[manner]("\n".join(lines) + "\n")})
    shown, offset = [], 1
    while offset:
        page = await use(read, call, path="a", offset=offset)
        assert call.output.admit(page.text.encode())
        shown += page.text.split("\n")[: page.structured["count"]]
        offset = page.structured.get("next")
    assert shown == [f"{n}\t{line}" for n, line in enumerate(lines, 1)]


async def test_a_page_says_how_to_go_on(call, project):
    lay(project, {"a": "a\nb\nc\n"})
    page = await use(read, call, path="a", offset=2, limit=1)
    assert page.text == "2\tb\n[More lines follow. Continue with offset=3.]"


async def test_a_very_long_line_is_cut_and_the_next_one_follows(call, project):
    lay(project, {"a": "x" * 300_000 + "\nend"})
    assert (await use(read, call, path="a")).text == f"1\t{'x' * 2000}… [line cut]\n2\tend"


async def test_emptiness_is_said_in_words(call, project):
    assert (await use(read, call, path=".")).text == "[The folder is empty.]"
    lay(project, {"a": ""})
    assert (await use(read, call, path="a")).text == "[The file is empty.]"


async def test_an_image_is_known_by_its_bytes(call, project):
    lay(project, {"shot": plain_image()})
    [image] = (await use(read, call, path="shot")).images
    assert (image.mime, image.data) == ("image/png", plain_image())


async def test_a_folder_is_listed_without_its_protected_files(call, project):
    lay(project, {"b/c": "", "a\nb": "", ".env": ""})
    text = (await use(read, call, path=".")).text
    assert text == "a\\nb\nb/\n[1 file that you may not read was left out.]"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"path": "src/Main.py"}, "does not exist. Did you mean src/main.py"),
        ({"path": "scr/main.py"}, "does not exist"),
        ({"path": "src/main.py/x"}, "Not a directory"),
        ({"path": "src/main.py", "offset": 3}, "has 2 lines"),
        ({"path": "src", "offset": 3}, "has 1 entries"),
        ({"path": "src/main.py", "limit": 0}, "1 or more"),
        ({"path": "data"}, "binary file of 3 bytes"),
        ({"path": "pipe"}, "not a regular file"),
        ({"path": "loop"}, "not a regular file"),
        ({"path": "broken.png"}, "broken.png: "),
        ({"path": "x" * 300}, "too long"),
        ({"path": "a\0"}, "NUL"),
        ({"path": ""}, "empty"),
    ],
)
async def test_a_failure_names_its_cause(call, project, arguments, cause):
    lay(project, {"src/main.py": "a\nb\n", "data": b"a\0b", "broken.png": plain_image()[:40]})
    os.mkfifo(project / "pipe")
    (project / "loop").symlink_to("loop")
    with pytest.raises(ToolError, match=cause):
        await use(read, call, **arguments)


@pytest.mark.parametrize("path", ["vault/key", "docs/key", "./lib/../vault/key", "{}/vault/key"])
async def test_no_spelling_gets_past_a_rule(project, path):
    lay(project, {"vault/key": "secret", "lib/a": ""})
    (project / "docs").symlink_to("vault")
    async with open_call(project, [("read", "vault/*", "deny")]) as call:
        with pytest.raises(ToolError, match="denies"):
            await use(read, call, path=path.format(project))
