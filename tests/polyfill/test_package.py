"""The committed bundles, and the npm package that they make."""

import json
import shutil
from functools import partial
from pathlib import Path

from tests.polyfill.sites import ROOT, install_package, node_modules, run
from tests.polyfill.test_import import MODEL
from webnn_server.app.conformance.browser_site import QuietFiles, site
from webnn_server.app.context.signatures import signatures


def test_the_bundles_are_those_of_the_sources(tmp_path):
    node_modules()
    run("node", "scripts/web/build.js", tmp_path, given=json.dumps(signatures()))
    fresh, committed = (
        {path.name: path.read_text() for path in folder.iterdir()}
        for folder in (tmp_path, ROOT / "app/web/built")
    )
    stale = [name for name in fresh | committed if fresh.get(name) != committed.get(name)]
    assert not stale, "run `npm run build`"


def test_a_vite_and_typescript_app_builds_against_the_packed_package(page, server, tmp_path):
    tools, app = node_modules(), tmp_path / "app"
    shutil.copytree(Path(__file__).with_name("vite_app"), app)
    install_package(app)
    run(tools / ".bin/tsc", cwd=app)
    run(tools / ".bin/vite", "build", cwd=app)

    with site(partial(QuietFiles, directory=app / "dist")) as origin:
        page.goto(origin)
    assert page.evaluate("navigator.ml") is None  # it does not take the app's site for the server
    is_software = server.client.get("/readyz").json()["adapter"]["type"] == "CPU"
    devices = ["cpu" if is_software else "gpu"]
    assert page.evaluate("url => withWebNN(url)", server.url) == [[1, 2], devices, 1]
    assert page.evaluate("given => withOnnx(...given)", [server.url, list(MODEL)]) == [13, 26]
