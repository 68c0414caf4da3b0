"""Where `tune` keeps its winners: a file for each adapter, driver and set of kernels."""

import hashlib
import logging
import platform
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError, field_validator

from webnn_server.app.errors import StorageError
from webnn_server.app.runtime.adapters import Adapter
from webnn_server.app.store import write_atomically
from webnn_server.shaders.target import Variants
from webnn_server.shaders.tuning import Tuning

logger = logging.getLogger("webnn")
_MOST_BYTES = 1 << 16
_RETIRED_CHOICES = ("winograd_channels",)  # which saved files may still hold


class _Key(BaseModel):
    adapter: str
    backend: str
    driver: str
    variants: str


class _Record(BaseModel):
    key: _Key
    tuning: Tuning

    @field_validator("tuning", mode="before")
    @classmethod
    def _without_retired_choices(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if given.get("attention_team") == 4:
            given = given | {"attention_team": "workgroup"}
        return {name: value for name, value in given.items() if name not in _RETIRED_CHOICES}


def _read(path: Path) -> _Record:
    with path.open("rb") as file:
        return _Record.model_validate_json(file.read(_MOST_BYTES).removeprefix(b"\xef\xbb\xbf"))


class TuningCache:
    def __init__(self, folder: Path, adapter: Adapter, variants: Variants) -> None:
        self._key = _Key(
            adapter=adapter.name,
            backend=adapter.backend,
            # Metal names no driver, as it is part of the system.
            driver=adapter.driver or platform.mac_ver()[0],
            variants=variants,
        )
        # What follows in brackets tends to change with the driver.
        words = re.findall(r"[a-z0-9]+", adapter.name.partition(" (")[0].lower())
        self._family = f"{'-'.join(words)[:80]}_{variants}"
        digest = hashlib.sha256(self._key.model_dump_json().encode()).hexdigest()[:12]
        self.path = self._find_saved(folder) or folder / f"{self._family}_{digest}.json"

    def _find_saved(self, folder: Path) -> Path | None:
        """Return the newest file with this key. Releases differ in how they name it."""
        saved = []
        for path in folder.glob(f"{self._family}_*.json"):
            with suppress(OSError, ValidationError):
                if _read(path).key == self._key:
                    saved.append((path.stat().st_mtime, path))
        return max(saved)[1] if saved else None

    def load(self) -> Tuning | None:
        """Return the saved tuning. A damaged or stale file gives None, and a line in the log."""
        try:
            record = _read(self.path)
        except FileNotFoundError:
            if other := next(self.path.parent.glob(f"{self._family}_*.json"), None):
                _ignore(other, "is for another driver")
        except OSError as error:
            _ignore(self.path, f"cannot be read ({error.strerror})")
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))[:80] or "the file"
            _ignore(self.path, f"is damaged ({place!r}: {problem['msg']})")
        else:
            if record.key == self._key:
                return record.tuning
            _ignore(self.path, "is for another driver")
        return None

    def require_writable(self) -> None:
        with self._writing(), tempfile.TemporaryFile(dir=self.path.parent):
            pass

    def save(self, tuning: Tuning) -> None:
        text = _Record(key=self._key, tuning=tuning).model_dump_json(indent=2)
        with self._writing():
            write_atomically(self.path, [f"{text}\n".encode()])

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            reason = f"cannot write to {self.path.parent}: {error.strerror}"
            raise StorageError(f"{reason}; choose another folder with --tuning") from None


def _ignore(path: Path, reason: str) -> None:
    logger.warning("Ignoring the tuning in %s, which %s. Run `webnn-server tune`.", path, reason)
