"""`--tls-cert` and `--tls-key`."""

import json
import os
import re
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

import webnn_server as ml
from tests.servers import COMMAND
from webnn_server.app.errors import InvalidError
from webnn_server.app.service.tls import check_tls
from webnn_server.app.settings import read_settings


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    key, pem = issued.private_key_pem.bytes(), serialization.Encoding.PEM
    locked = serialization.load_pem_private_key(key, None).private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"word")
    )
    contents = {
        "authority": authority.cert_pem.bytes(),
        "cert": issued.cert_chain_pems[0].bytes(),
        "key": b"\xef\xbb\xbf" + key.replace(b"\n", b"\r\n"),
        "both": issued.private_key_and_cert_chain_pem.bytes(),
        "other": authority.private_key_pem.bytes(),
        "locked": locked,
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return folder


def check_health_as_the_image_does(url, **variables):
    dockerfile = (Path(__file__).parents[2] / "Dockerfile").read_text()
    _, *arguments = json.loads(re.search(r"HEALTHCHECK.*\n +CMD (.*)", dockerfile)[1])
    env = os.environ | variables | {"WEBNN_PORT": str(httpx.URL(url).port)}
    return subprocess.run([sys.executable, *arguments], env=env, check=False).returncode


def test_the_images_health_check_works_without_tls(server):
    assert check_health_as_the_image_does(server.url) == 0


def test_http_and_the_socket_are_served_over_tls(files, tmp_path, monkeypatch):
    flags = ["--port", "0", "--store", tmp_path, "--token", "s3cret"]
    flags += ["--tls-cert", files / "cert", "--tls-key", files / "key"]
    with subprocess.Popen([*COMMAND, "serve", *flags], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("https://")
            trusting = ssl.create_default_context(cafile=files / "authority")
            assert httpx.get(f"{url}/readyz", verify=trusting, timeout=120).is_success
            assert check_health_as_the_image_does(url, WEBNN_TLS_CERT=str(files / "cert")) == 0
            with pytest.raises(ml.UnavailableError, match="certificate verify failed"):
                ml.create_context(url, "s3cret")
            monkeypatch.setenv("SSL_CERT_FILE", str(files / "authority"))
            for token, words in (None, "needs a token"), ("guess", "the token is wrong"):
                with pytest.raises(ml.AccessError, match=words):
                    ml.create_context(url, token)
            context, values = ml.create_context(url, "s3cret"), np.arange(1 << 20, dtype="int32")
            tensor = context.create_tensor("int32", values.shape)
            context.write_tensor(tensor, values)
            assert np.array_equal(context.read_tensor(tensor), values)
        finally:
            server.terminate()
    with pytest.raises(ml.ContextLostError, match="has ended"):
        context.read_tensor(tensor)


@pytest.mark.parametrize(
    ("cert", "key", "words"),
    [
        (None, "key", "but --tls-cert is not"),
        ("absent", "key", "--tls-cert .*absent cannot be read: No such file"),
        ("cert", None, "unless the first file has both"),
        ("key", "cert", "should be a certificate in PEM"),
        ("cert", "other", "is not the key of the certificate"),
        ("cert", "locked", "has a password"),
    ],
)
def test_files_that_cannot_serve_stop_the_start(files, cert, key, words):
    with pytest.raises(InvalidError, match=words):
        check_tls(read_settings(tls_cert=cert and files / cert, tls_key=key and files / key))


def test_one_file_may_hold_both(files):
    assert check_tls(read_settings(tls_cert=files / "both")) is None
