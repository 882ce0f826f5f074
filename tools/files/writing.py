"""The one writer of the user's files: all of a set of changes lands, or none of it.

A file is replaced by renaming a finished copy over it, which even a kill cannot leave half done.
Where that would lose something (hard links, an owner, attributes), `overwrite` does the work.
What is replaced or deleted is kept under another name until the end, so undoing needs no room.
"""

import contextlib
import ctypes
import errno
import os
import stat
import sys
from collections.abc import Mapping, Sequence
from typing import BinaryIO

from ...protocol.ids import content_hash
from ...protocol.values import FileChange, FileVersion
from .overwrite import overwrite

_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4  # From macOS's copyfile.h.


def _umask() -> int:
    mask = os.umask(0o022)  # Setting it is the only portable way to read it.
    os.umask(mask)
    return mask


NEW_FILE_MODE = stat.S_IFREG | (0o666 & ~_umask())


def open_regular(path: str | os.PathLike[str]) -> BinaryIO:
    """Open a real path for reading. A pipe or device is refused, since it may never answer."""
    if not stat.S_ISREG(mode := os.lstat(path).st_mode):
        if stat.S_ISDIR(mode):
            raise IsADirectoryError(errno.EISDIR, "Is a folder", os.fspath(path))
        raise OSError(errno.EINVAL, "Is not a regular file", os.fspath(path))
    # The flags are for a path that has been swapped since that look.
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb")


def version_of(path: str | os.PathLike[str]) -> tuple[FileVersion, bytes] | None:
    """Return what a file or link holds, or None if nothing is there. All else is an OSError."""
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            content = os.fsencode(os.readlink(path))
        else:
            with open_regular(path) as file:
                content = file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return FileVersion(content_hash(content), mode), content


def apply_changes(
    changes: Sequence[FileChange],
    contents: Mapping[str, bytes],
    moves: Mapping[str, str] | None = None,
) -> None:
    """Give each path its `after` version, whose bytes are in `contents`, or raise OSError.

    A path that no longer holds its `before` version is such an error. `moves` maps added paths to
    deleted ones that are the same file, which then keeps its owner, attributes and hard links.
    """
    with contextlib.ExitStack() as undo:
        writer = _Writer(undo)
        retired: dict[str, str] = {}
        # Deletions go first, since a folder may take a deleted file's name.
        for change in sorted(changes, key=lambda change: change.after is not None):
            path, after = change.path, change.after
            try:
                current = version_of(path)
                if (current and current[0].blob) != (change.before and change.before.blob):
                    raise OSError(errno.ESTALE, "Was changed by someone else just now")
                if after is not None:
                    source = retired.get(moves.get(path, "")) if moves and not current else None
                    writer.put(path, after.mode, contents[after.blob], current, source)
                elif current:
                    retired[path] = writer.retire(path)
            except OSError as error:
                raise OSError(error.errno, error.strerror, path) from error
        undo.pop_all()
    for spare in writer.spares:
        _discard(spare)


class _Writer:
    """Each step pushes its own reversal on `undo`, and lists in `spares` what to delete at last."""

    def __init__(self, undo: contextlib.ExitStack) -> None:
        self._undo = undo
        self.spares: list[str] = []

    def retire(self, path: str) -> str:
        self._rename(path, spare := self._spare_beside(path))
        return spare

    def put(
        self,
        path: str,
        mode: int,
        content: bytes,
        current: tuple[FileVersion, bytes] | None,
        source: str | None,
    ) -> None:
        if current is None:
            self._make_folder(os.path.dirname(path))
            if source:
                with contextlib.suppress(OSError):  # Onto another disk, a move is a copy.
                    self._rename(source, path)
                current = version_of(path)
        if current and stat.S_ISREG(current[0].mode) and stat.S_ISREG(mode):
            if current[1] != content and not self._replace(path, content):
                self._undo.callback(_put_back, path, current[1])
                overwrite(path, content)
            if stat.S_IMODE(os.lstat(path).st_mode) != stat.S_IMODE(mode):
                os.chmod(path, stat.S_IMODE(mode))
                self._undo.callback(os.chmod, path, stat.S_IMODE(current[0].mode))
            return
        copy = self._new_copy(path, mode, content)
        if current:
            self.retire(path)
        self._rename(copy, path)

    def _replace(self, path: str, content: bytes) -> bool:
        """Swap in a copy that differs only in content. Return False if there can be none."""
        status = os.lstat(path)
        if status.st_nlink > 1:
            return False
        spare = self._spare_beside(path)
        try:
            copy = self._new_copy(path, status.st_mode, content, like=status)
            _copy_attributes(path, copy)
            os.link(path, spare)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):
                raise
            return False  # The folder or the owner is another's, or the disk has no hard links.
        self._undo.callback(_discard, spare)
        os.replace(copy, path)
        self._undo.callback(os.replace, spare, path)
        return True

    def _new_copy(
        self, path: str, mode: int, content: bytes, like: os.stat_result | None = None
    ) -> str:
        copy = self._spare_beside(path)
        self._undo.callback(_discard, copy)
        if stat.S_ISLNK(mode):
            os.symlink(content, copy)
            return copy
        descriptor = os.open(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "wb") as file:
            if like:
                os.fchown(descriptor, like.st_uid, like.st_gid)
            file.write(content)
            file.flush()
            os.fchmod(descriptor, stat.S_IMODE(mode))
            if like:  # Else a power cut could leave neither the old content nor the new.
                os.fsync(descriptor)
        return copy

    def _spare_beside(self, path: str) -> str:
        self.spares.append(f"{os.path.dirname(path)}/.greenroom-{os.urandom(6).hex()}.tmp")
        return self.spares[-1]

    def _rename(self, source: str, target: str) -> None:
        os.rename(source, target)
        self._undo.callback(os.rename, target, source)

    def _make_folder(self, folder: str) -> None:
        if os.path.isdir(folder):
            return
        self._make_folder(os.path.dirname(folder))
        with contextlib.suppress(FileExistsError):  # A writer of another file may be first.
            os.mkdir(folder)
            self._undo.callback(_remove_if_empty, folder)


def _put_back(path: str, content: bytes) -> None:
    with open_regular(path) as file:
        if file.read() != content:
            overwrite(path, content)


def _copy_attributes(source: str, target: str) -> None:
    """Copy extended attributes and the access list, or raise OSError."""
    if sys.platform == "darwin":
        paths = os.fsencode(source), os.fsencode(target)
        if ctypes.CDLL(None).copyfile(*paths, None, _COPYFILE_ACL | _COPYFILE_XATTR):
            raise OSError(errno.ENOTSUP, "Its attributes could not be copied")
        return
    names = os.listxattr(source)
    for inherited in set(os.listxattr(target)).difference(names):
        os.removexattr(target, inherited)
    for name in names:
        os.setxattr(target, name, os.getxattr(source, name))


def _discard(path: str) -> None:
    with contextlib.suppress(OSError):  # It has been renamed, or was never made.
        os.unlink(path)


def _remove_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)
