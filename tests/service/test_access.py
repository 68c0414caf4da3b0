"""Who may call: Host, Origin and token."""

import asyncio
import json
import re

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.servers import running_server
from tests.service.support import adder, assert_problem, served_in_process, upload, wait_until
from webnn_server.app.api.application import create_app
from webnn_server.app.errors import UnauthorizedError
from webnn_server.app.settings import Settings

TOKEN = "s3cret-token"
BEARER = {"authorization": f"Bearer {TOKEN}"}
GUEST = "https://demo.example"


def _served(engine, tmp_path_factory, **settings):
    store = str(tmp_path_factory.mktemp("store"))
    return served_in_process(create_app(Settings(store=store, **settings), engine))


@pytest.fixture(scope="module")
def local(engine, tmp_path_factory):
    allowed = {"allow_origin": ["HTTPS://Demo.example:443/"], "allow_host": ["gpu.example"]}
    with _served(engine, tmp_path_factory, **allowed) as client:
        yield client


@pytest.fixture(scope="module")
def public(engine, tmp_path_factory):
    with _served(engine, tmp_path_factory, host="0.0.0.0", token=TOKEN) as client:
        yield client


def socket_status(client, *protocols, origin=None):
    url = str(client.base_url.copy_with(scheme="ws", path="/v1/context"))
    try:
        with connect(url, subprotocols=["webnn.v1", *protocols], origin=origin) as socket:
            assert socket.subprotocol == "webnn.v1"
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


@pytest.mark.parametrize(
    "host", ["localhost:1", "LOCALHOST", "[::1]:80", "a.localhost", "gpu.example"]
)
def test_loopback_and_allowed_hosts_are_served(local, host):
    assert local.get("/v1/graphs", headers={"host": host}).status_code == 200


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example", "127.0.0.1.x", "[", ""])
def test_a_name_rebound_to_loopback_is_refused(local, host):
    assert_problem(local.get("/v1/graphs", headers={"host": host}), 403, "--allow-host")


@pytest.mark.parametrize(
    "origin", ["http://localhost:5173", "https://127.0.0.1", "http://[::1]:3000", GUEST]
)
def test_an_allowed_page_gets_cors_and_the_socket(local, origin):
    asks = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization,content-type",
        "access-control-request-private-network": "true",
    }
    preflight = local.options("/v1/compute", headers={"origin": origin, **asks})
    assert preflight.is_success
    assert preflight.headers["access-control-allow-private-network"] == "true"
    failed = local.post("/v1/compute", content="{", headers={"origin": origin})
    assert failed.status_code == 400
    for response in (preflight, failed):
        assert response.headers["access-control-allow-origin"] == origin
    assert "Retry-After" in failed.headers["access-control-expose-headers"]
    assert socket_status(local, origin=origin) == 101


@pytest.mark.parametrize(
    "origin",
    [
        "https://evil.example",
        "null",
        "http://localhost.evil.example",
        "http://demo.example",
        f"{GUEST}:8443",
        "http://192.0.2.1",
        "http://[",
    ],
)
def test_any_other_page_is_refused_everywhere(local, origin):
    before = local.get("/v1/graphs").json()
    for method, path in (("POST", "/v1/graphs"), ("OPTIONS", "/v1/graphs"), ("GET", "/healthz")):
        response = local.request(method, path, json=adder(1), headers={"origin": origin})
        assert_problem(response, 403, "--allow-origin")
        assert "access-control-allow-origin" not in response.headers
    assert socket_status(local, origin=origin) == 403
    assert local.get("/v1/graphs").json() == before


def test_a_guest_page_can_use_an_id_but_learn_none(local):
    graph_id = upload(local, adder(2))
    assert_problem(local.get("/v1/graphs", headers={"origin": GUEST}), 403, "may not list")
    assert local.get(f"/v1/graphs/{graph_id}", headers={"origin": GUEST}).is_success
    assert graph_id in local.get("/v1/graphs").text
    assert graph_id not in local.get("/metrics", headers={"origin": GUEST}).text


@pytest.mark.parametrize(
    ("origin", "host", "site", "status"),
    [
        ("http://localhost:8000", "localhost:8000", "", 200),
        ("http://127.0.0.1:8000", "127.0.0.1:8000", "", 200),
        ("http://localhost:8000", "127.0.0.1:8000", "cross-site", 200),
        ("http://[::1]:8000", "LOCALHOST:8000", "", 200),
        ("https://localhost", "localhost", "", 200),
        ("https://gpu.example", "gpu.example", "", 200),
        ("https://localhost:8443", "127.0.0.1:8000", "same-origin", 200),  # a proxy's own Host
        ("http://localhost:5173", "localhost:8000", "same-site", 403),
        ("http://localhost", "localhost:8000", "", 403),
        ("http://localhost:800", "localhost:8000", "", 403),
        ("http://127.0.0.11:8000", "127.0.0.1:8000", "", 403),
        ("http://app.localhost:8000", "localhost:8000", "", 403),
        ("http://[::1]:3000", "gpu.example", "cross-site", 403),
    ],
)
def test_only_the_servers_own_pages_manage_names(local, origin, host, site, status):
    headers = {"origin": origin, "host": host} | ({"sec-fetch-site": site} if site else {})
    body = {"id": upload(local, adder(2))}
    assert local.put("/v1/names/own", json=body, headers=headers).status_code == status
    assert local.post("/v1/graphs", json=adder(2), headers=headers).status_code == 201


def test_only_pages_and_probes_are_open_without_the_token(public):
    document = public.get("/openapi.json").json()
    open_paths = set()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            is_open = public.request(method, re.sub(r"{\w+}", "x", path)).status_code != 401
            assert is_open == (not operation["security"])
            open_paths |= {path} if is_open else set()
    assert {"/healthz", "/readyz"} <= open_paths
    assert not [path for path in open_paths if path.startswith(("/v1", "/metrics"))]
    assert all(public.get(path).is_success for path in ("/", "/docs", "/webnn.js", "/webnn.mjs"))


@pytest.mark.parametrize(
    "given", [b"", b"Bearer", b"Bearer s3cret", b"Basic s3cret-token", b"Bearer \xff"]
)
def test_a_wrong_token_is_refused(public, given):
    response = public.get(f"/v1/graphs?token={TOKEN}", headers={"authorization": given})
    assert_problem(response, 401, "token")
    assert response.headers["www-authenticate"] == "Bearer"


def test_the_api_reference_loads_nothing_from_elsewhere(public):
    files = re.findall(r'(?:src|href)="(.*?)"', public.get("/docs").text)
    assert files and all(file.startswith("/") and public.get(file).is_success for file in files)


@pytest.mark.parametrize("path", ["/", "/healthz", "/readyz", "/webnn.js", "/webnn.mjs"])
def test_pages_and_probes_answer_head(public, path):
    assert public.head(path).is_success


def test_the_token_opens_http_and_the_socket(public):
    assert public.get("/v1/graphs", headers={"authorization": f"bearer  {TOKEN}"}).is_success
    assert socket_status(public, f"bearer.{TOKEN}") == 101
    assert socket_status(public) == socket_status(public, "bearer.wrong") == 401


def test_a_page_can_read_that_it_lacks_the_token(public):
    origin = {"origin": "http://localhost:1"}
    preflight = public.options(
        "/v1/graphs", headers=origin | {"access-control-request-method": "GET"}
    )
    assert preflight.is_success
    assert public.get("/v1/graphs", headers=origin).headers["access-control-allow-origin"]


def test_the_token_does_not_lift_the_origin_check(public):
    own = {"host": "gpu.example:8000", "origin": "http://gpu.example:8000"}
    assert public.get("/v1/graphs", headers=BEARER | own).is_success
    assert_problem(public.get("/v1/limits", headers=BEARER | {"origin": GUEST}), 403, "origin")


def test_without_auth_a_rebound_page_cannot_pass_as_the_console(serve, engine):
    client = serve(engine, host="0.0.0.0", no_auth=True)

    def status(host, **more):
        return client.post("/v1/graphs", json=adder(1), headers={"host": host, **more}).status_code

    assert status("webnn:8000") == status("192.0.2.1", origin="http://192.0.2.1") == 201
    assert status("evil.example", origin="http://evil.example") == 403


def test_an_app_on_an_open_address_needs_a_decision(engine, tmp_path):
    with pytest.raises(UnauthorizedError, match="WEBNN_TOKEN"):
        create_app(Settings(host="0.0.0.0", store=str(tmp_path)), engine)


def answer_on(app, address, kind="http", **headers):
    """The status and body that a connection to this local address gets. No socket is opened."""
    fields = [(n.encode(), v.encode()) for n, v in ({"host": "localhost"} | headers).items()]
    scope = {"type": kind, "server": address, "headers": fields, "query_string": b""}
    scope |= {"method": "GET", "path": "/v1/graphs"} if kind == "http" else {"path": "/v1/context"}
    sent = []

    async def send(message):
        sent.append(message)

    asyncio.run(app(scope, asyncio.Event().wait, send))
    return sent[0]["status"], json.loads(sent[1]["body"])


@pytest.mark.parametrize("kind", ["http", "websocket"])
@pytest.mark.parametrize(
    "address", ["192.0.2.7", "2001:db8::7", "::ffff:192.0.2.7", "fe80::7%eth0"]
)
def test_a_server_that_listens_wider_than_the_settings_say_refuses(engine, tmp_path, address, kind):
    app = create_app(Settings(store=str(tmp_path)), engine)
    status, problem = answer_on(app, (address, 8000), kind)
    assert status == 403
    assert all(word in problem["detail"] for word in (address, "WEBNN_TOKEN", "WEBNN_NO_AUTH"))


@pytest.mark.parametrize(
    "address", [("127.0.0.2", 1), ("::1", 1), ("::ffff:127.0.0.1", 1), ("/run/a.sock", None), None]
)
def test_loopback_and_unix_sockets_need_no_token(engine, tmp_path, address):
    app = create_app(Settings(store=str(tmp_path)), engine)
    assert answer_on(app, address) == (200, {"graphs": []})
    assert answer_on(app, address, host="evil.example")[0] == 403


@pytest.mark.parametrize(
    ("settings", "headers", "status"),
    [({"token": TOKEN}, BEARER, 200), ({"token": TOKEN}, {}, 401), ({"no_auth": True}, {}, 200)],
)
def test_either_remedy_opens_a_wider_server(engine, tmp_path, settings, headers, status):
    app = create_app(Settings(store=str(tmp_path), **settings), engine)
    assert answer_on(app, ("192.0.2.7", 8000), host="gpu.example", **headers)[0] == status


def test_a_generated_token_is_printed_and_never_logged(tmp_path):
    with running_server(tmp_path, "--host", "0.0.0.0", "--log-level", "debug") as server:
        token = re.search(r"WEBNN_TOKEN=(\S+)", server.log.read_text())[1]
        client = server.client
        assert client.get(f"/v1/graphs?token={token}").status_code == 401
        assert client.get("/v1/graphs", headers={"authorization": f"Bearer {token}"}).is_success
        assert socket_status(client, f"bearer.{token}") == 101
        wait_until(lambda: '"status": 101' in server.log.read_text())
        records = [line for line in server.log.read_text().splitlines() if line.startswith("{")]
        assert len(records) > 3
        assert token not in "".join(records)
        assert server.log.read_text().count(token) == 2  # the banner's two lines
