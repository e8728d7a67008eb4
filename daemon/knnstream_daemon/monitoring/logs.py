"""One line an event on standard error, as JSON or as text. Pass its fields with `extra`.

No message text, label or secret is ever logged.
"""

import json
import logging
import os
import traceback
from datetime import UTC, datetime
from typing import Any

from knnstream_daemon.config.schema import LogConfig

_STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message"}


def start_logging(config: LogConfig) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if config.format == "json" else _TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("knnstream").setLevel(config.level.upper())
    # The client repeats each failure many times a second. Below WARNING it prints records.
    logging.getLogger("kafka").propagate = config.level == "debug"
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # They would break the lines up.


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "message": record.getMessage(),
        **{name: value for name, value in vars(record).items() if name not in _STANDARD_ATTRIBUTES},
    }
    if record.exc_info and record.exc_info[0]:
        # An unforeseen exception's own message could quote a text, so it is left out.
        fields["exception"] = record.exc_info[0].__name__
        fields["traceback"] = "".join(traceback.format_tb(record.exc_info[2]))
    return fields


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record), default=str)


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        start = f"{fields.pop('time')} {fields.pop('level'):7} {fields.pop('message')}"
        rest = (f"{name}={json.dumps(value, default=str)}" for name, value in fields.items())
        return " ".join([start, *rest])
