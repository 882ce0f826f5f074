"""Lets a client read, list and find the files of a location."""

import base64
import contextlib
import heapq
import mimetypes
import os
import re
import stat
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Literal

import trio

from ..protocol.catalog import Entry
from ..protocol.errors import ForbiddenError, InvalidRequestError, NotFoundError
from ..protocol.home import Home
from ..protocol.results import FileBytes
from ..protocol.text import well_formed
from .place import Place
from .search.ripgrep import LISTING, run_ripgrep

EntryType = Literal["file", "directory"]

# Someone is typing, so in a tree as large as a whole disk, part of the answer beats none.
_FIND_TIMEOUT_S = 3
_FIND_FILES_MAX = 500_000
_QUERY_LENGTH_MAX = 1_024


async def read_file(place: Place, path: str, limit_bytes: int) -> FileBytes:
    def read() -> FileBytes:
        with explaining(path):
            data = file_bytes(_confined(place, path), place.home, limit_bytes)
        mime, compression = mimetypes.guess_type(f"/{path}")
        if mime is None or compression:
            mime = "application/octet-stream" if b"\0" in data else "text/plain"
        return FileBytes(mime, base64.b64encode(data).decode())

    return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


async def list_files(place: Place, path: str) -> tuple[Entry, ...]:
    """List a folder, directories first, with paths relative to the location."""

    def scan() -> tuple[Entry, ...]:
        with explaining(path):
            folder = _confined(place, path)
            names = folder_names(folder)
        prefix = "" if folder == place.directory else f"{folder.relative_to(place.directory)}/"
        return tuple(_entry(prefix + name) for name in names)

    return await trio.to_thread.run_sync(scan, abandon_on_cancel=True)


async def find_files(
    place: Place, query: str, type: EntryType | None, limit: int
) -> tuple[Entry, ...]:
    """Return the paths that hold the query's letters in order, best first. Ignore files count."""
    if len(query) > _QUERY_LENGTH_MAX:
        raise InvalidRequestError(
            f"The query is longer than {_QUERY_LENGTH_MAX:,} characters. Shorten it.", field="query"
        )
    files: list[str] = []
    prefix_length = len(os.path.join(place.directory, ""))
    with trio.move_on_after(_FIND_TIMEOUT_S) as walk:

        async def take(paths: list[str]) -> None:
            files.extend([path[prefix_length:] for path in paths])
            if len(files) >= _FIND_FILES_MAX:
                walk.cancel()

        await run_ripgrep([*LISTING, "--no-require-git"], str(place.directory), take)

    def choose() -> tuple[Entry, ...]:
        paths = [] if type == "directory" else files
        folders = () if type == "file" else _folders_of(files)
        return tuple(map(_entry, best_matches([*paths, *folders], query, limit)))

    return await trio.to_thread.run_sync(choose, abandon_on_cancel=True)


def best_matches(paths: Iterable[str], query: str, limit: int) -> list[str]:
    """Rank a match in the name above one in the path, and a whole one above a scattered one."""
    wanted = "".join(query.lower().split()).removeprefix("./")
    # Possessive, so that the time is linear in the path whatever the query is.
    holds_letters = re.compile("".join(f"[^{c}]*+{c}" for c in map(re.escape, wanted))).match

    def rank(path: str) -> tuple[int, int, str]:
        lowered = path.lower().replace(" ", "")
        name = lowered[lowered.rfind("/", 0, -1) + 1 :]
        if wanted in name:
            is_stem = name.rstrip("/").partition(".")[0] == wanted
            tier = 0 if wanted and is_stem else 1 if name.startswith(wanted) else 2
        else:
            tier = 3 if wanted in lowered else 4 if holds_letters(name) else 5
        return tier, len(path), path

    matches = (rank(path) for path in paths if holds_letters(path.lower()))
    return [path for *_, path in heapq.nsmallest(limit, matches)]


def file_bytes(path: Path, home: Home, limit_bytes: int) -> bytes:
    """Read a regular file that is within the limit and not greenroom's own. Blocks."""
    status = path.stat()  # Before opening, since merely opening a device can have effects.
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device, pipe or socket"
        raise InvalidRequestError(f"{_shown(path)} is {kind}. Name a regular file.", field="path")
    if _is_private(status, home):
        raise ForbiddenError(
            f"{_shown(path)} holds greenroom's own token, config or sessions, and is never served."
        )
    if status.st_size <= limit_bytes:
        # The file may have grown, or become a pipe, since it was looked at.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            data = file.read(limit_bytes + 1) or b""
        if len(data) <= limit_bytes:
            return data
    raise InvalidRequestError(
        f"{_shown(path)} is larger than the limit of {limit_bytes:,} bytes. "
        "Use a smaller file, or raise limits.attachment_bytes.",
        field="path",
    )


def folder_names(folder: Path) -> list[str]:
    """Return a folder's names, directories first and with a slash at the end. Blocks."""
    with os.scandir(folder) as entries:
        names = [entry.name + "/" * os.path.isdir(entry) for entry in entries]
    return sorted(names, key=lambda name: (not name.endswith("/"), name.lower(), name))


@contextlib.contextmanager
def explaining(path: str) -> Generator[None]:
    """Turn what the file system says of a path into an error for the client."""
    try:
        yield
    except FileNotFoundError:
        raise NotFoundError(f"{_shown(path)} does not exist. Check the path.") from None
    except PermissionError:
        raise ForbiddenError(f"{_shown(path)} may not be read. Check its permissions.") from None
    except (OSError, ValueError) as error:  # A NUL or a lone surrogate in a path is a ValueError.
        cause = error.strerror if isinstance(error, OSError) else "not a valid path"
        raise InvalidRequestError(
            f"{_shown(path)} cannot be read ({cause}). Check the path.", field="path"
        ) from None


def _confined(place: Place, path: str) -> Path:
    real = Path(os.path.realpath(place.directory / path))
    if not real.is_relative_to(place.directory):
        raise ForbiddenError(
            f"{_shown(path)} leads outside {_shown(place.directory)}. Name a path inside it."
        )
    # This raises at a loop of links, past which `realpath` follows none.
    os.stat(place.directory / path)
    return real


def _is_private(status: os.stat_result, home: Home) -> bool:
    """Compare identities rather than names, which links and letter case can vary."""
    configs = home.config_file, home.config_file.with_suffix(".jsonc")
    for private in (home.server_file, *configs, home.database, f"{home.database}-wal"):
        with contextlib.suppress(OSError):
            if os.path.samestat(status, os.stat(private)):
                return True
    return False


def _folders_of(files: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in files:
        while (path := path[: path.rfind("/", 0, -1) + 1]) and path not in folders:
            folders.add(path)
    return folders


def _entry(path: str) -> Entry:
    return Entry(well_formed(path), "directory" if path.endswith("/") else "file")


def _shown(path: str | Path) -> str:
    return repr(str(path)[:500])
