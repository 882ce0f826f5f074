"""A project's files as last seen, and the scan that finds what has changed since.

A scan compares `lstat` with what it remembers. The feed only narrows down where it looks: a folder
that the feed cannot follow is listed every time. All of this blocks, and is for one thread at once.
"""

import os
import stat
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable
from pathlib import Path

from ...protocol.text import well_formed
from .arrivals import spare_arrivals
from .copies import Difference, Gap, Missed, Sight, compare, stamp_of, take_copy
from .feed import Feed
from .ignoring import IGNORE_FILE, Rules, is_ignored, is_version_control, read_rules
from .vault import Vault

ENTRIES_MAX = 100_000
IGNORED_ENTRIES_MAX = 2_000
"""Ignored folders are looked into only to tell the user of changes, so a part will do."""
FOLDER_ENTRIES_MAX = 20_000
FIRST_COPY_BYTES_MAX = 256 << 20
VAULT_BYTES_MAX = 3 * FIRST_COPY_BYTES_MAX


class _Folder:
    """`is_new` says that it was seen to appear, so that all it holds at first has been added."""

    __slots__ = ("entries", "ignored", "inherited", "is_listed", "is_new", "path", "rules")

    def __init__(self, path: str, inherited: Rules, *, ignored: bool, is_new: bool) -> None:
        self.path, self.ignored, self.is_new = path, ignored, is_new
        self.inherited = self.rules = inherited
        self.entries: dict[str, Sight | _Folder] = {}
        self.is_listed = False


class Tree:
    def __init__(self, root: Path, vault: Vault, feed: Feed | None, skip: Iterable[Path]) -> None:
        self.vault, self._feed, self._skip = vault, feed, {str(path) for path in skip}
        excluded = read_rules(str(root), ".git/info/exclude")
        self._root = _Folder(str(root), excluded, ignored=False, is_new=False)
        self._root_inode: int | None = None
        self._folders = {self._root.path: self._root}
        self._unexplored = deque([self._root])
        self._due = deque[tuple[_Folder, set[str] | None]]()  # None stands for all its names.
        self._polled: set[tuple[str, str]] = set()  # What the feed would not tell us about.
        self._entry_counts = Counter[bool]()  # By whether their folder is ignored.
        self._has_new_hard_link = False
        self._found: list[Difference | Missed] = []
        self._departed: set[int] = set()
        self._scanned_ns = time.time_ns()
        self.left_out: set[str] = set()
        """Folders that are not ignored, but too large or unreadable."""

    @property
    def is_explored(self) -> bool:
        return not self._unexplored

    @property
    def is_current(self) -> bool:
        """Whether the last scan got to its end."""
        return not self._due

    @property
    def is_worn(self) -> bool:
        """Whether the vault holds so many old copies that it is time to start afresh."""
        return self.vault.size > VAULT_BYTES_MAX - FIRST_COPY_BYTES_MAX

    def explore(self, keep_going: Callable[[], bool]) -> None:
        """Take the first copy of more folders, the shallowest first."""
        while self._unexplored and keep_going():
            folder = self._unexplored.popleft()
            if self._folders.get(folder.path) is folder and not folder.is_listed:
                self._list(folder)

    def scan(self, keep_going: Callable[[], bool]) -> list[Difference | Missed]:
        """Return what has changed in explored folders. What is cut short is left for next time."""
        began_ns = time.time_ns()
        self._find_due()
        while self._due and keep_going():
            folder, names = self._due.popleft()
            if self._folders.get(folder.path) is not folder:
                continue
            if names is None or IGNORE_FILE in names or not folder.is_listed:
                self._list(folder)
                continue
            for name in names:
                self._examine(folder, name)
            if self._has_new_hard_link:  # Its other names change with it, and get no event.
                self._has_new_hard_link = False
                self._due.append((self._root, None))
        found = spare_arrivals(self._found, self._scanned_ns, self._departed)
        self._found, self._departed, self._scanned_ns = [], set(), began_ns
        return found

    def close(self) -> None:
        self.vault.close()
        if self._feed:
            self._feed.close()

    def _find_due(self) -> None:
        root = self._root
        if not root.is_listed and self._unexplored:
            return
        reported = self._feed.drain() if self._feed else None
        if reported is None or _inode(root.path) != self._root_inode or not root.is_listed:
            self._due.append((root, None))
            return
        names: dict[str, set[str]] = {}
        for path, name in reported | self._polled:
            names.setdefault(path, set()).add(name)
        for path in sorted(names):  # Parents first: they know whether a folder is still one.
            if folder := self._folders.get(path):
                self._due.append((folder, None if "" in names[path] else names[path]))

    def _list(self, folder: _Folder) -> None:
        """Examine all of a folder, and queue its subfolders."""
        path = folder.path
        limit = IGNORED_ENTRIES_MAX if folder.ignored else ENTRIES_MAX
        room = min(limit - self._entry_counts[folder.ignored], FOLDER_ENTRIES_MAX)
        names = self._names_in(folder) if folder.is_listed or room > 0 else None
        if names is None or (not folder.is_listed and len(names) > room):
            self._leave_out(folder)
            return
        self.left_out.discard(path)
        has_rules = IGNORE_FILE in names and not folder.ignored
        folder.rules = (read_rules(path) if has_rules else ()) + folder.inherited
        for name in folder.entries.keys() - names:
            self._remove(folder, name)
        for name in names:
            self._examine(folder, name)
        folder.is_listed = True

    def _names_in(self, folder: _Folder) -> list[str] | None:
        if folder is self._root:
            self._root_inode = _inode(folder.path)
        # Following comes before listing, so that no change falls between the two.
        if self._feed and self._feed.follow(folder.path):
            self._polled.discard((folder.path, ""))
        elif self._feed and not self._is_polled(folder):
            self._polled.add((folder.path, ""))
        try:
            return os.listdir(folder.path)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError:
            return None

    def _is_polled(self, folder: _Folder) -> bool:
        """Whether a folder is listed at every scan already, along with one that holds it."""
        return any((str(parent), "") in self._polled for parent in Path(folder.path).parents)

    def _leave_out(self, folder: _Folder) -> None:
        if folder.is_new and not folder.is_listed:
            self._miss_folder(folder)
        folder.is_new = False
        if not folder.ignored:
            self.left_out.add(folder.path)
        if not folder.is_listed:
            self._unfollow(folder)

    def _examine(self, folder: _Folder, name: str) -> None:
        path, known = f"{folder.path}/{name}", folder.entries.get(name)
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            self._remove(folder, name)
            return
        except OSError:
            return  # Not being allowed to look is no sign that it has gone.
        if isinstance(known, Sight) and known.stamp == stamp_of(status):
            return
        if path in self._skip or (name.startswith(".greenroom-") and name.endswith(".tmp")):
            return
        is_folder = stat.S_ISDIR(status.st_mode) and not is_version_control(name)
        if known is not None and is_folder != isinstance(known, _Folder):
            self._remove(folder, name)
            known = None
        if isinstance(known, _Folder) or is_folder:
            self._examine_folder(folder, name, known if isinstance(known, _Folder) else None)
        else:
            self._examine_file(folder, name, status, known)

    def _examine_folder(self, parent: _Folder, name: str, known: _Folder | None) -> None:
        path = f"{parent.path}/{name}"
        ignored = parent.ignored or is_ignored(parent.rules, path, is_folder=True)
        if known and known.ignored == ignored:
            known.inherited = parent.rules
            if known.is_listed:
                self._due.append((known, None))
            return
        if known:
            self._found.append(Missed(path + "/", Gap.IGNORED))
            self._remove(parent, name, report=False)
        is_new = known is None and (parent.is_listed or parent.is_new)
        self._folders[path] = folder = _Folder(path, parent.rules, ignored=ignored, is_new=is_new)
        self._set(parent, name, folder)
        if is_new:
            self._due.append((folder, None))
        else:
            self._unexplored.append(folder)

    def _examine_file(
        self, folder: _Folder, name: str, status: os.stat_result, known: Sight | None
    ) -> None:
        path, is_news = f"{folder.path}/{name}", folder.is_listed or folder.is_new
        if is_version_control(name):
            sight = Sight(None, Gap.VERSION_CONTROL)
        # Matching patterns costs more than copying, so it waits until a file changes.
        elif folder.ignored or (is_news and is_ignored(folder.rules, path)):
            sight = Sight(stamp_of(status), Gap.IGNORED)
            if known and known.stamp is None:  # Only its bytes can tell whether it has changed.
                now = take_copy(path, status, known, self.vault, VAULT_BYTES_MAX)
                is_news &= now.copy != known.copy
        elif well_formed(path) != path:
            sight = Sight(stamp_of(status), Gap.NAME)
        elif known is None and is_news and self._entry_counts[False] >= ENTRIES_MAX:
            sight = Sight(stamp_of(status), Gap.BUDGET)
        else:
            room = VAULT_BYTES_MAX if is_news else FIRST_COPY_BYTES_MAX
            sight = take_copy(path, status, known, self.vault, room)
            if status.st_nlink > 1 and (folder.path, name) not in self._polled:
                self._polled.add((folder.path, name))
                self._has_new_hard_link |= is_news
        self._set(folder, name, sight)
        is_same_copy = known and isinstance(known.copy, int) and known.copy == sight.copy
        if is_news and sight != known and not is_same_copy:
            self._report(path, known, sight)

    def _report(self, path: str, old: Sight | None, new: Sight | None) -> None:
        self._found.append(compare(path, old, new, self.vault))
        if old:
            self._departed.add(old.inode)

    def _set(self, folder: _Folder, name: str, entry: Sight | _Folder) -> None:
        self._entry_counts[folder.ignored] += name not in folder.entries
        folder.entries[name] = entry

    def _remove(self, folder: _Folder, name: str, *, report: bool = True) -> None:
        doomed = [(folder, name)] if name in folder.entries else []
        while doomed:
            folder, name = doomed.pop()
            path, entry = f"{folder.path}/{name}", folder.entries.pop(name)
            self._entry_counts[folder.ignored] -= 1
            self._polled.discard((folder.path, name))
            if isinstance(entry, _Folder):
                doomed.extend((entry, inner) for inner in entry.entries)
                del self._folders[path]
                self.left_out.discard(path)
                self._unfollow(entry)
                if report and not entry.is_listed:
                    self._miss_folder(entry)
            elif report and is_ignored(folder.rules, path):
                self._found.append(Missed(path, Gap.IGNORED))
            elif report:
                self._report(path, entry, None)

    def _miss_folder(self, folder: _Folder) -> None:
        self._found.append(Missed(folder.path + "/", Gap.IGNORED if folder.ignored else Gap.BUDGET))

    def _unfollow(self, folder: _Folder) -> None:
        self._polled.discard((folder.path, ""))
        if self._feed:
            self._feed.forget(folder.path)


def _inode(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None
