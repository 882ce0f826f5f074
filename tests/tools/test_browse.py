import base64
import os

import pytest

from greenroom.protocol.errors import ForbiddenError, InvalidRequestError, NotFoundError
from greenroom.protocol.home import Home
from greenroom.tools.browse import best_matches, find_files, list_files, read_file
from greenroom.tools.place import Place


@pytest.fixture
def place(tmp_path):
    root = tmp_path / "project"
    for name, content in {
        "src/app/main.py": "print()",
        "src/Read me.md": "é",
        "src/data.json": "{}" * 100,
        "build/main.o": "",
        ".gitignore": "build/\n",
        "home/server.json": "the token",
        "home/greenroom.json": "a key",
        "../project-2/outside.txt": "",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, "utf-8")
    (root / "out").symlink_to(tmp_path / "project-2")
    (root / "in").symlink_to("src")
    (root / "loop").symlink_to("loop")
    (root / "linked").hardlink_to(root / "home/server.json")
    os.mkfifo(root / "pipe")
    return Place.find(root, Home.at(root / "home"))


async def test_a_file_is_served_with_its_type(place):
    served = await read_file(place, "in/../src/data.json", 200)
    assert (served.mime, base64.b64decode(served.base64)) == ("application/json", b"{}" * 100)


@pytest.mark.parametrize(
    ("path", "error", "cause"),
    [
        ("../project-2/outside.txt", ForbiddenError, "outside"),
        ("../project-2/missing.txt", ForbiddenError, "outside"),
        ("out/outside.txt", ForbiddenError, "outside"),
        ("loop/../out/outside.txt", (ForbiddenError, InvalidRequestError), "outside|links"),
        ("home/server.json", ForbiddenError, "own token"),
        ("home/greenroom.json", ForbiddenError, "own token"),
        ("linked", ForbiddenError, "own token"),
        ("missing", NotFoundError, "does not exist"),
        ("src", InvalidRequestError, "a folder"),
        ("pipe", InvalidRequestError, "pipe"),
        ("loop", InvalidRequestError, "links"),
        ("a\0b", InvalidRequestError, "not a valid path"),
        ("src/data.json", InvalidRequestError, "limit of 199 bytes"),
    ],
)
async def test_a_read_is_refused_with_the_cause(place, path, error, cause):
    with pytest.raises(error, match=cause):
        await read_file(place, path, 199)


async def test_a_listing_has_directories_first_and_stays_inside(place):
    assert [(entry.path, entry.type) for entry in await list_files(place, "src/")] == [
        ("src/app/", "directory"),
        ("src/data.json", "file"),
        ("src/Read me.md", "file"),
    ]
    assert {"src/", "loop"} < {entry.path for entry in await list_files(place, ".")}
    with pytest.raises(ForbiddenError):
        await list_files(place, "out")


@pytest.mark.parametrize(
    ("query", "type", "found"),
    [
        ("main", None, ["src/app/main.py"]),
        ("READ ME", None, ["src/Read me.md"]),
        ("app", None, ["src/app/", "src/app/main.py"]),
        ("app", "file", ["src/app/main.py"]),
        ("", "directory", ["src/", "home/"]),
        ("outside", None, []),
        ("[^\\]*", None, []),
    ],
)
async def test_find_is_fuzzy_and_respects_ignore_files(place, query, type, found):
    assert [entry.path for entry in await find_files(place, query, type, 2)] == found


def test_closer_matches_come_first():
    ranked = ["a/b/c/run.py", "runner.py", "a/rerun.py", "run/x.py", "return.py", "r/u/n.py"]
    assert best_matches([*sorted(ranked), "nur.py"], "run", 10) == ranked


def test_a_query_that_nearly_matches_does_not_backtrack():
    assert best_matches(["a" * 200], "a" * 100 + "b", 10) == []
