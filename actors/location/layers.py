"""Finds the files that configure a location, lowest priority first, and merges them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...protocol.codec import DecodeError, JsonObject
from ...protocol.config import Config
from ...protocol.errors import SetupError
from ...protocol.home import Home
from ...tools.place import Place
from .disk import Disk, File
from .documents import Document, KeyPath, read_json, read_markdown
from .opencode import excuse_unknown
from .shapes import build, refuse_unknown
from .survey import Survey, is_definition

OUR_FILES = ("greenroom.json", "greenroom.jsonc")
THEIR_FILES = ("opencode.json", "opencode.jsonc")
_KINDS = ("agent", "agents", "mode", "modes", "command", "commands", "skill", "skills")
_IN_PROJECT = (*OUR_FILES, *THEIR_FILES, ".greenroom", ".opencode", ".agents")
_IN_SHELF = (*OUR_FILES, *THEIR_FILES, *_KINDS)
_USER_ONLY = ("daemon", "limits")
_JOINED = ("permissions", "skills", "instructions", "pass_env")


class Layer(NamedTuple):
    """One file's settings, as data and as checked. Its relative paths start from `base`."""

    document: Document
    config: Config
    base: Path
    by_project: bool

    def bases(self, given: str, place: Place) -> list[tuple[Path, bool]]:
        """Return where to look for a skills folder or instructions, and if the project owns it."""
        if given.startswith(("/", "~")):
            return [(self.base, self.by_project)]
        owner = self.base.parent if self.base.name in (".greenroom", ".opencode") else self.base
        in_project = dict.fromkeys(
            (owner if self.by_project else place.project, place.directory), True
        )
        return list((in_project | {self.base: self.by_project}).items())


class Shelf(NamedTuple):
    """A folder of config and definitions: the user's, a `.greenroom`, `.opencode` or `.agents`."""

    path: Path
    holds: Mapping[str, Path]
    by_project: bool

    def folders(self, *names: str) -> list[Path]:
        return [self.holds[name] for name in names if name in self.holds]


def user_shelf(home: Home, disk: Disk) -> Shelf:
    return Shelf(home.config, disk.find(home.config, (*OUR_FILES, *_KINDS)), by_project=False)


def project_shelves(survey: Survey) -> list[Shelf]:
    """Return each folder down to the location, and then the hidden folders in them."""
    disk, own = survey.disk, survey.place.home.config
    found = {folder: disk.find(folder, _IN_PROJECT) for folder in survey.chain if folder != own}
    shelves = [
        Shelf(folder, {n: path for n, path in holds.items() if n[0] != "."}, by_project=True)
        for folder, holds in found.items()
    ]
    for holds in found.values():
        for name in (".agents", ".opencode", ".greenroom"):
            if name in holds and holds[name] != own:
                names = ("skills",) if name == ".agents" else _IN_SHELF
                shelves.append(Shelf(holds[name], disk.find(holds[name], names), by_project=True))
    if not (ours := [file for shelf in shelves for file in shelf.folders(*OUR_FILES)]):
        return shelves
    for shelf in shelves:
        for theirs in [shelf.path] if _is_theirs(shelf) else shelf.folders(*THEIR_FILES):
            survey.notice(f"{theirs} is not read, because the project has {ours[0]}.")
    return [
        shelf._replace(holds={n: path for n, path in shelf.holds.items() if n not in THEIR_FILES})
        for shelf in shelves
        if not _is_theirs(shelf)
    ]


def config_layers(shelf: Shelf, disk: Disk, notices: list[str]) -> Iterator[Layer]:
    for path in shelf.folders(*THEIR_FILES, *OUR_FILES):
        file = disk.file(path) or File(path, path, problem="it is a link to a missing file")
        document = read_json(file)
        document.data.pop("$schema", None)
        for key in _USER_ONLY if shelf.by_project else ():
            if document.data.pop(key, None) is not None:
                ignored = DecodeError(
                    "only the user's own config sets this, so it is ignored", (key,)
                )
                notices.append(document.describe(ignored))
        yield _checked(document, shelf, notices, is_ours=path.name.lower() in OUR_FILES)


def markdown_layers(shelf: Shelf, survey: Survey) -> Iterator[Layer]:
    """Read each agent and command as a layer that sets only that."""
    for kind in ("agent", "agents", "mode", "modes", "command", "commands"):
        for root in shelf.folders(kind):
            for name, file in _definitions(root, shelf, survey):
                try:
                    document = _as_config(kind.removesuffix("s"), name, file)
                    yield _checked(document, shelf, survey.notices, is_ours=not _is_theirs(shelf))
                except SetupError as error:
                    if not kind.startswith("command"):  # An agent's file can hold rules.
                        raise
                    survey.notice(f"{error} (The command {name} is left out.)")


def merge(documents: Iterable[JsonObject]) -> Config:
    merged: JsonObject = {}
    for data in documents:
        merged = _merged(merged, data, ())
    return build(merged, Config, refuse_unknown)


def _merged(earlier: Any, later: Any, at: KeyPath) -> Any:
    match at:
        case (key,) | ("agents", _, key) if key in _JOINED:
            return earlier + later
        case ("websearch",) | ("references", _) | ("mcp", "servers", _):
            return later  # Their fields depend on one another, so half of each makes no sense.
        case _ if earlier.__class__ is dict and later.__class__ is dict:
            shared = {k: _merged(earlier[k], later[k], (*at, k)) for k in later if k in earlier}
            return earlier | later | shared
        case _:
            return later


def _is_theirs(shelf: Shelf) -> bool:
    return shelf.by_project and shelf.path.name == ".opencode"


def _definitions(root: Path, shelf: Shelf, survey: Survey) -> Iterator[tuple[str, File]]:
    for folder, listing in survey.walk(root, shelf.by_project):
        for path in (folder / name for name in listing.files if is_definition(name)):
            if survey.disk.file(path) is None:
                yield _name(path, root), File(path, path, problem="it is a link to a missing file")
            elif file := survey.file(path, path if shelf.by_project else None):
                yield _name(path, root), file


def _name(path: Path, root: Path) -> str:
    return str(path.relative_to(root).with_suffix("")).encode(errors="replace").decode()


def _as_config(kind: str, name: str, file: File) -> Document:
    document, body = read_markdown(file)
    document.data.pop("name", None)  # The file's name is the name.
    if kind == "command":
        document.data["template"] = body
        return document.under("commands", name)
    if body:
        document.data["system"] = body
    if kind == "mode":
        document.data["mode"] = "primary"
    return document.under("agents", name)


def _checked(document: Document, shelf: Shelf, notices: list[str], *, is_ours: bool) -> Layer:
    def on_unknown(at: KeyPath, value: object, known: Sequence[str]) -> None:
        ignored.append(DecodeError(excuse_unknown(at, value, known, is_ours=is_ours), at))

    ignored: list[DecodeError] = []
    try:
        config = build(document.data, Config, on_unknown)
    except DecodeError as fault:
        raise SetupError(document.describe(fault)) from None
    if ignored:
        more = f", as are {len(ignored) - 1} more: " if len(ignored) > 1 else ""
        others = ", ".join(fault.field for fault in ignored[1:20])
        notices.append(document.describe(ignored[0]) + more + others)
    return Layer(document, config, shelf.path, shelf.by_project)
