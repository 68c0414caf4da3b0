import uuid

import pytest

from tests.deploy.s3 import BUCKET, running_s3


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture
def s3(s3_environment, monkeypatch):
    """Points this process, and those that it starts, at the test's S3 server."""
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=["folder", "bucket"])
def location(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "new" / "store")
    request.getfixturevalue("s3")
    return f"s3://{BUCKET}/{uuid.uuid4()}/graphs/"
