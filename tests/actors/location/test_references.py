"""Folders and repositories that agents may consult."""

import subprocess

import pytest
import trio

from greenroom.actors.location.references import Checkout, clone_url, fetch
from greenroom.actors.runtime import Runtime
from support.locations import save


def commit(repository, text):
    save(repository, {"a.txt": text})
    git = ("git", "-C", repository, "-c", "user.name=t", "-c", "user.email=t@example.com")
    for arguments in (("init", "-qb", "main"), ("add", "."), ("commit", "-qm", text)):
        subprocess.run([*git, *arguments], check=True)
    return repository.as_uri()


async def settled(site, holds):
    with trio.fail_after(30):
        while not holds(setup := await site.setup()):  # noqa: ASYNC110 - git gives us no event.
            await trio.sleep(0.01)
    return setup


async def test_a_local_reference_is_relative_to_its_config_and_open_for_reading(site, tmp_path):
    save(tmp_path, {"lib/a.py": ""})
    site.user(references={"lib": "../lib"})
    assert (await site.setup()).references[0].path == str(tmp_path / "lib")
    assert await site.judge("external_directory", tmp_path / "lib/*") == "allow"
    assert await site.judge("edit", tmp_path / "lib/a.py") == "ask"
    assert await site.judge("read", tmp_path / "lib/.env") == "ask"


async def test_a_repository_is_cloned_in_the_background(site, tmp_path):
    site.user(references={"r": {"repository": commit(tmp_path / "r", "one"), "branch": "main"}})
    path = site.home.references / (await site.setup()).references[0].path
    await settled(site, lambda _: path.exists())
    assert (path / "a.txt").read_text() == "one"
    assert await site.judge("external_directory", path / "*") == "allow"


async def test_a_clone_is_brought_up_to_date_without_touching_other_repositories(
    tmp_path, monkeypatch
):
    checkout = Checkout(commit(tmp_path / "r", "one"), None, tmp_path / "clones/r")
    assert await fetch(checkout, Runtime()) is None
    commit(tmp_path / "r", "two")
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "the user's index"))
    assert await fetch(checkout, Runtime()) is None
    assert (checkout.path / "a.txt").read_text() == "two"
    assert not (tmp_path / "the user's index").exists()


async def test_a_failed_clone_is_a_notice_and_leaves_nothing(site, tmp_path):
    site.user(references={"r": f"file://me:hunter2@{tmp_path}/gone"})
    setup = await settled(site, lambda setup: setup.notices)
    assert "could not be fetched" in setup.notices[0]
    assert "hunter2" not in repr((setup.notices, setup.references))
    assert list(site.home.references.iterdir()) == []


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("python-trio/trio", "https://github.com/python-trio/trio"),
        ("example.com/a/b", "https://example.com/a/b"),
        ("git@example.com:a/b.git", "git@example.com:a/b.git"),
    ],
)
def test_a_repository_can_be_named_briefly(given, url):
    assert clone_url(given) == url
