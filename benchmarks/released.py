"""The last release as a contender. Ratios against the peer differ from host to host; these less."""

import subprocess
import sys
import tarfile
from functools import cache
from io import BytesIO
from pathlib import Path

from platformdirs import user_cache_path

COMMIT = "9682d70"
OURS = [sys.executable, "-m", "webnn_server"]


@cache
def import_path() -> Path:
    """Return the folder to import the release from. Its files come from our git history."""
    folder = user_cache_path("webnn-server") / f"release-{COMMIT}"
    if not (folder / "wpt_fixtures").exists():  # the last in the archive
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=Path(__file__).parents[1])
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder)
    return folder / "src"


def command() -> list[str]:
    """Return the command that stands for the release's `webnn-server`."""
    return ["env", f"PYTHONPATH={import_path()}", sys.executable, "-P", "-m", "webnn_server"]
