"""Folders and git repositories outside the project that agents may consult."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from ...protocol.catalog import ReferenceInfo, ReferenceSource
from ...protocol.config import Config, ReferenceConfig
from ...protocol.ids import content_hash
from ...protocol.text import headline, well_formed
from ..runtime import Runtime
from .layers import Layer
from .survey import Survey, anchored

FETCH_TIMEOUT_S = 300
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "true",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",  # Not `ext::`, which runs a command.
}
# A daemon started from a git hook inherits these, and they lead to the user's own repository.
_INHERITED = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
)


class Checkout(NamedTuple):
    url: str
    branch: str | None
    path: Path


def as_reference(given: str | ReferenceConfig) -> ReferenceConfig:
    if isinstance(given, ReferenceConfig):
        return given
    is_path = given.startswith((".", "/", "~"))
    return ReferenceConfig(path=given) if is_path else ReferenceConfig(repository=given)


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def find_references(
    config: Config, layers: Sequence[Layer], survey: Survey
) -> tuple[tuple[ReferenceInfo, ...], frozenset[Checkout]]:
    """Return the references, and the repositories to fetch for them."""
    references: list[ReferenceInfo] = []
    checkouts: set[Checkout] = set()
    for name, given in config.references.items():
        reference = as_reference(given)
        if url := reference.repository:
            folder = content_hash(f"{url}\0{reference.branch}".encode())[:20]
            path = str(survey.place.home.references / folder)
            checkouts.add(Checkout(clone_url(url), reference.branch, Path(path)))
            source = ReferenceSource("git", None, without_credentials(url), reference.branch)
        else:
            layer = next(la for la in reversed(layers) if la.config.references.get(name) == given)
            path = survey.disk.real_path(anchored(reference.path or "", layer.base))
            if path is None:
                missing = layer.document.error("there is no such folder", ("references", name))
                survey.notice(missing.message)
                continue
            path = well_formed(path)
            source = ReferenceSource("local", path)
        references.append(
            ReferenceInfo(name, path, source, reference.description, reference.hidden)
        )
    return tuple(references), frozenset(checkouts)


async def fetch(checkout: Checkout, runtime: Runtime) -> str | None:
    """Clone a repository, or bring its clone up to date. Return what went wrong, if anything."""
    try:
        with trio.fail_after(FETCH_TIMEOUT_S):
            if await runtime.blocking(checkout.path.exists):
                inside = (f"--git-dir={checkout.path}/.git", f"--work-tree={checkout.path}")
                wanted = (checkout.url, checkout.branch or "HEAD")
                await _git(*inside, "fetch", "--quiet", "--depth=1", "--", *wanted)
                await _git(*inside, "reset", "--hard", "FETCH_HEAD")
            else:
                await _clone(checkout, runtime)
        return None
    except trio.TooSlowError:
        cause = f"it took over {FETCH_TIMEOUT_S} s"
    except subprocess.CalledProcessError as error:
        cause = error.stderr.decode(errors="replace")
    except OSError as error:
        cause = str(error)
    return headline(without_credentials(f"{checkout.url} could not be fetched: {cause}"), 400)


def clone_url(repository: str) -> str:
    if re.fullmatch(r"\w[\w-]*/[\w.-]+", repository):
        return f"https://github.com/{repository}"
    return f"https://{repository}" if re.match(r"\w[\w-]*(\.[\w-]+)+/", repository) else repository


async def _clone(checkout: Checkout, runtime: Runtime) -> None:
    """The folder appears whole, or not at all."""
    draft = checkout.path.with_suffix(f".{runtime.jitter.getrandbits(48):x}")

    def publish() -> None:
        # A URL can hold a token, and git would keep it in a folder that agents may read.
        settings = draft / ".git" / "config"
        settings.write_text(without_credentials(settings.read_text("utf-8")), "utf-8")
        if not checkout.path.exists():  # Another location may have got there first.
            draft.rename(checkout.path)

    try:
        await runtime.blocking(lambda: draft.mkdir(0o700, parents=True))
        branch = [f"--branch={checkout.branch}"] if checkout.branch else []
        await _git("clone", "--quiet", "--depth=1", *branch, "--", checkout.url, str(draft))
        await runtime.blocking(publish)
    finally:
        with trio.CancelScope(shield=True):  # A cancelled clone must not leave half of itself.
            await runtime.blocking(lambda: shutil.rmtree(draft, ignore_errors=True))


async def _git(*arguments: str) -> None:
    async def kill_group(process: trio.Process) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    await trio.run_process(
        ["git", "-c", f"core.hooksPath={os.devnull}", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        capture_stderr=True,
        env={k: v for k, v in os.environ.items() if k not in _INHERITED} | _UNATTENDED,
        start_new_session=True,  # With no terminal, ssh cannot ask for anything.
        deliver_cancel=kill_group,
    )
