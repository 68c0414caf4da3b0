"""The log: one record a line, as JSON or as text."""

import json
import logging
import sys
from datetime import UTC, datetime

from webnn_server.app.engine.callers import CALLER
from webnn_server.app.settings import Settings


class LineFormatter(logging.Formatter):
    """Writes a record as one line. Values are always JSON, so a client cannot start a line."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage().strip()
        fields = dict(getattr(record, "fields", {}))
        caller = CALLER.get()
        about = {"model": caller.model, "request_id": caller.request_id}
        fields |= {name: value for name, value in about.items() if value}
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._as_json:
            fields |= {"exception": trace} if trace else {}
            return json.dumps({"time": time, "level": level, "message": message, **fields})
        pairs = (f"{name}={json.dumps(value)}" for name, value in fields.items())
        line = " ".join((time, level, json.dumps(message)[1:-1], *pairs))
        return "\n    ".join((line, *trace.splitlines()))


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    chosen = settings.log_format or ("text" if sys.stderr.isatty() else "json")
    handler.setFormatter(LineFormatter(chosen == "json"))
    # Libraries stay at warnings: below that, uvicorn logs queries and headers, and so tokens.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("webnn").setLevel(settings.log_level.upper())
