"""The daemon's log: one JSON object a line, in private files that rotate."""

import datetime
import json
import logging
import os
import sys
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler

from ..protocol.home import Home

FILE_BYTES = 5 << 20
OLD_FILES = 3


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created).astimezone()
        fields = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return json.dumps(fields)


class _PrivateFiles(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        return open(self.baseFilename, "a", opener=lambda path, flags: os.open(path, flags, 0o600))


def log_to_file(home: Home) -> None:
    """Libraries get to log only their warnings, since their chatter can hold URLs with keys."""
    home.logs.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.logs.mkdir(mode=0o700, exist_ok=True)
    file = _PrivateFiles(home.log_file, maxBytes=FILE_BYTES, backupCount=OLD_FILES)
    file.setFormatter(_JsonLines())
    terminal = [logging.StreamHandler()] if sys.stderr.isatty() else []
    logging.basicConfig(handlers=[file, *terminal], format="%(message)s")
    logging.getLogger("greenroom").setLevel(logging.INFO)
