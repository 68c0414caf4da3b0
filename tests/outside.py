"""Test vectors from outside the project, which are not ours to ship."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("OUTSIDE_FIXTURES", Path(__file__).parents[2] / "shared" / "fixtures"))


def unavailable(reason):
    """Skip for lack of something that CI must have."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def outside(name):
    if not (FOLDER / name).exists():
        unavailable(f"needs the outside vectors in {FOLDER} (or set OUTSIDE_FIXTURES)")
    return FOLDER / name
