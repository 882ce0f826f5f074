"""Copies of a project's files, from which a command's "before" is read."""

import os
import struct
import tempfile
from pathlib import Path

_HEADER = struct.Struct("<II")  # Mode and size.


class Vault:
    """One append-only file with no name: nobody can open or delete it, and it ends with us.

    A copy is known by its offset. One thread may `put` while others `get`.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self.size = 0

    def put(self, mode: int, content: bytes) -> int:
        offset, record = self.size, _HEADER.pack(mode, len(content)) + content
        if os.pwrite(self._file.fileno(), record, offset) < len(record):
            raise OSError("The disk is full")
        self.size += len(record)
        return offset

    def get(self, offset: int) -> tuple[int, bytes]:
        mode, size = _HEADER.unpack(os.pread(self._file.fileno(), _HEADER.size, offset))
        return mode, os.pread(self._file.fileno(), size, offset + _HEADER.size)

    def close(self) -> None:
        self._file.close()
