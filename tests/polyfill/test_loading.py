"""The ways of loading the polyfill, and its manners towards a native WebNN."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.outside import unavailable

RUN = "affine().then(({ run }) => run([1, 2]))"


@pytest.mark.parametrize(
    ("kind", "loading"),
    [("classic", "importScripts('{}/webnn.js')"), ("module", "import '{}/webnn.mjs'")],
)
def test_it_works_in_a_worker(kind, loading, page, origin, server):
    source = f"""{loading.format(server.url)};
      import('{origin}/driver.js').then(({{ affine }}) => {RUN}).catch(String).then(postMessage);"""
    page.goto(f"{origin}/empty.html")
    result = page.evaluate(
        """([source, type]) => new Promise((resolve, reject) => {
          const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
          const worker = new Worker(url, { type });
          worker.onmessage = ({ data }) => resolve(data);
          worker.onerror = ({ message }) => reject(new Error(message));
        })""",
        [source, kind],
    )
    assert result == [3, 5]


def test_it_works_in_node(server, tmp_path):
    node = shutil.which("node") or unavailable("needs Node")
    (tmp_path / "webnn.mjs").write_bytes(server.client.get("/webnn.mjs").content)
    (tmp_path / "limits.json").write_text(server.client.get("/v1/limits").text, "utf-8-sig")
    (tmp_path / "main.mjs").write_text(f"""
      import {{ install }} from "./webnn.mjs";
      import {{ affine }} from "{Path(__file__).with_name("driver.js").as_uri()}";
      install({{ url: "{server.url}", limits: "{tmp_path / "limits.json"}" }});
      const {{ run }} = await affine(); // its open context must not keep Node running
      console.log(await run([1, 2]));
    """)
    command = [node, "--experimental-websocket", tmp_path / "main.mjs"]
    assert subprocess.check_output(command, text=True, timeout=300) == "[ 3, 5 ]\n"


def test_an_isolated_page_may_load_it(client):
    for path in ("/webnn.js", "/webnn.mjs"):
        assert client.get(path).headers["cross-origin-resource-policy"] == "cross-origin"


def test_it_can_be_used_without_touching_the_globals(open_page, server):
    page = open_page(f"{server.url}/webnn.js?install=never")
    assert page.evaluate("""async () => {
      const { run } = await affine(2, webnnServer);
      return [await run([1, 2]), typeof navigator.ml, typeof MLGraphBuilder];
    }""") == [[3, 5], "undefined", "undefined"]


def test_options_are_checked(webnn, client):
    assert webnn.evaluate("""async () => {
      const create = (options) => failure(() => navigator.ml.createContext(options));
      return [
        await create({ deviceType: "xpu" }),
        (await navigator.ml.createContext()).accelerated,
        (await navigator.ml.createContext({ accelerated: false })).accelerated,
      ];
    }""") == ["TypeError", True, False]
    limits = webnn.evaluate("async () => (await navigator.ml.createContext()).opSupportLimits()")
    served = client.get("/v1/limits").json()
    assert limits.pop("maxTensorByteLength") == served.pop("maxTensorByteLength") - 1
    assert limits == served


def test_loading_it_again_spares_the_open_contexts(webnn, server):
    assert (
        webnn.evaluate(f"""async () => {{
      const context = await navigator.ml.createContext();
      await import("{server.url}/webnn.mjs");
      return failure(() => new MLGraphBuilder(context));
    }}""")
        == "none"
    )


def with_native(page, refuses):
    """A stand-in for a browser's own WebNN, since Debian's Chromium has none that works."""
    page.add_init_script(f"""
      self.MLGraphBuilder = "native";
      const ml = new (class {{
        async createContext(options) {{
          if ({refuses}) throw new DOMException("", "NotSupportedError");
          return "native";
        }}
      }})();
      Object.defineProperty(Navigator.prototype, "ml", {{ get: () => ml, configurable: true }});
    """)


def test_a_working_native_webnn_is_left_alone(page, open_page, server):
    with_native(page, refuses="options?.deviceType === 'npu'")
    assert open_page(f"{server.url}/webnn.js").evaluate("""async () => [
      await failure(() => navigator.ml.createContext({ deviceType: "npu" })),
      await navigator.ml.createContext(),
      MLGraphBuilder,
      Reflect.ownKeys(navigator.ml),
    ]""") == ["NotSupportedError", "native", "native", []]


@pytest.mark.parametrize(("refuses", "query"), [("true", ""), ("false", "?install=force")])
def test_it_takes_over_from_a_broken_native_webnn_or_when_told(
    refuses, query, page, open_page, server
):
    with_native(page, refuses)
    open_page(f"{server.url}/webnn.js{query}")
    assert page.evaluate(f"navigator.ml.createContext().then(() => {RUN})") == [3, 5]
