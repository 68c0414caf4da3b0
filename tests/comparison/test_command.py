"""`webnn-server compare` and `serve --record`, as users run them."""

import json
import subprocess
from contextlib import closing, contextmanager

import httpx
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import webnn_server
from tests.comparison.conftest import graph_of
from tests.servers import COMMAND, free_port, run_command, running_server
from webnn_server.app.comparison import function
from webnn_server.app.comparison.sides import Server
from webnn_server.app.conformance.implementations import Remote
from webnn_server.app.errors import ServiceError

STAND_INS = "tests.comparison.stand_ins"
GRAPH = graph_of({"x": np.float32([[1, -2]])}, ("erf", "y", {"input": "x"}))

# A page's model: a product, a bias with a label that looks like markup, and an activation.
PAGE = """async () => {
  const context = await navigator.ml.createContext(), builder = new MLGraphBuilder(context);
  const described = (...shape) => ({dataType: "float32", shape});
  const waves = (count) => Float32Array.from({length: count}, (_, at) => Math.sin(at * at));
  const x = builder.input("x", described(4, 64));
  const weights = await context.createConstantTensor(described(64, 32), waves(2048));
  const product = builder.matmul(x, builder.constant(weights));
  const leaky = builder.leakyRelu(product, {alpha: 0.25, label: "<b>leak</b>"});
  const graph = await builder.build({y: builder.softmax(leaky, 1)});
  const input = await context.createTensor({...described(4, 64), writable: true});
  const output = await context.createTensor({...described(4, 32), readable: true});
  for (const data of [waves(256), new Float32Array(256)]) {
    context.writeTensor(input, data);
    context.dispatch(graph, {x: input}, {y: output});
    await context.readTensor(output);
  }
}"""
IGNORES_ALPHA = """{
  const {leakyRelu} = MLGraphBuilder.prototype;
  MLGraphBuilder.prototype.leakyRelu = function (input) { return leakyRelu.call(this, input); };
}"""


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "graph.json"
    path.write_text(json.dumps(GRAPH))
    return path


@contextmanager
def waiting_for_a_browser(*arguments):
    command = [*COMMAND, "compare", *map(str, arguments), "--with", "browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def test_the_status_is_0_if_they_agree_and_1_if_they_differ(model, tmp_path):
    agreed = run_command("compare", model, "--with", f"{STAND_INS}:honest", "-o", tmp_path / "a")
    assert (agreed.returncode, (tmp_path / "a").exists()) == (0, False)
    assert agreed.stdout == "They agree on 1 operator, with the graph's own inputs.\n"
    save_file({"x": np.float32([[0, 0.75]])}, inputs := tmp_path / "inputs.safetensors")
    other = f"{STAND_INS}:wrong_operator"
    differed = run_command(
        "compare", model, "--with", other, "--inputs", inputs, "-o", tmp_path / "b"
    )
    assert differed.returncode == 1
    assert "Worst element: index [0, 1] of 'y' is 0.635" in differed.stdout
    assert run_command("wpt", tmp_path / "b").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--with", "chrome"], "it should be browser, an address"),
        (["--with", "no_such_module:run"], "No module named 'no_such_module'"),
        (["--with", f"{STAND_INS}:honest", "--inputs", "missing"], "missing cannot be read"),
        (["--with", f"{STAND_INS}:honest", "--dim", "n=3"], "no dimension 'n'"),
        (["--with", f"{STAND_INS}:np"], "it is not a function"),
        (["--with", "browser", "-o", f"{__file__}/faults"], "is not a folder that can be written"),
        (["--with", "browser", "--device", "tpu"], "it should be cpu, gpu or npu"),
        (["--with", f"{STAND_INS}:honest", "--device", "gpu"], "only for --with browser"),
    ],
)
def test_the_status_is_2_if_it_cannot_compare(model, arguments, cause):
    result = run_command("compare", model, *arguments)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


@pytest.mark.parametrize(("name", "ending"), [("exits", "status 0"), ("is_killed", "signal 9")])
def test_a_function_that_ends_its_process_has_refused_and_the_rest_goes_on(tmp_path, name, ending):
    calls = ("erf", "a", {"input": "x"}), ("neg", "y", {"input": "a"})
    (path := tmp_path / "graph.json").write_text(json.dumps(graph_of({"x": np.float32(1)}, *calls)))
    result = run_command("compare", path, "--with", f"{STAND_INS}:{name}")
    assert result.returncode == 1, result.stderr
    assert f"Crash: its process ended with {ending}" in result.stdout
    assert "1 refusal in 2 operators" in result.stdout


def test_a_function_that_hangs_is_stopped_and_the_operator_is_named(compared, monkeypatch):
    with closing(function.Function(f"{STAND_INS}:hangs")) as other:
        monkeypatch.setattr(function, "GRAPH_SECONDS", 0.1)
        with pytest.raises(ServiceError, match=r"while running erf \[y\]: .* gave no answer"):
            compared(GRAPH, other)


def test_a_busy_server_has_not_refused_an_operator(compared):
    busy = httpx.MockTransport(lambda request: httpx.Response(429, text="slow down"))
    other = Server("it", Remote(httpx.Client(base_url="http://localhost", transport=busy)))
    with pytest.raises(ServiceError, match="answered 429: slow down"):
        compared(GRAPH, other)


def test_a_server_that_wants_a_token_or_has_gone_is_one_message(model, tmp_path):
    with running_server(tmp_path / "store", "--token", "secret", port=free_port()) as server:
        refused = run_command("compare", model, "--with", server.url)
        assert (refused.returncode, "answered 401" in refused.stderr) == (2, True)
        assert (
            run_command("compare", model, "--with", server.url, "--token", "secret").returncode == 0
        )
    gone = run_command("compare", model, "--with", server.url)
    assert (gone.returncode, "no answer from" in gone.stderr) == (2, True)


def test_a_recorded_page_is_compared_in_a_browser(browser, server, tmp_path):
    folder = tmp_path / "recorded"
    with running_server(tmp_path / "store", "--record", folder) as recording:
        assert "users' data" in recording.log.read_text()
        for _ in range(2):
            with browser.new_context(bypass_csp=True) as profile:
                visited = profile.new_page()
                visited.goto(f"{recording.url}/readyz")
                visited.add_script_tag(url=f"{recording.url}/webnn.js?install=force")
                visited.evaluate(PAGE)
    inputs, bundle = sorted(folder.iterdir(), key=lambda path: "inputs" not in path.name)
    (first,) = load_file(inputs).values()
    assert np.allclose(first.ravel(), np.sin(np.arange(256) ** 2), atol=1e-6)
    assert {path.stat().st_mode & 0o077 for path in (folder, inputs, bundle)} == {0}

    with (
        waiting_for_a_browser(bundle, "-o", tmp_path / "faults") as (process, link),
        browser.new_context() as profile,
    ):
        assert httpx.get(link.rsplit("/", 2)[0] + "/guess/").status_code == 404
        polyfill = server.client.get("/webnn.js").text
        install = f"webnnServer.install({{url: {server.url!r}, force: true}})"
        profile.add_init_script(f"{polyfill};\n{install};{IGNORES_ALPHA}")
        page = profile.new_page()
        page.goto(link)
        printed, errors = process.communicate(timeout=300)
        assert process.returncode == 1, errors
        assert "leakyRelu [<b>leak</b>]: input float32 [4, 32]; alpha=0.25" in printed
        assert f"with the inputs in {inputs}" in printed
        page.get_by_text("They differ: 1 fault in 3 operators").wait_for()
        assert all(line.strip() in page.inner_text("main") for line in printed.splitlines()[1:])
        bars = page.locator("#picture rect").all()
        assert [bar.get_attribute("data-state") for bar in bars] == ["right", "wrong", "right"]
    assert [path.name for path in (tmp_path / "faults").glob("*.json")] == ["leakyRelu.json"]


def test_a_browser_without_webnn_is_told_so(page, model):
    with waiting_for_a_browser(model) as (process, link):
        page.goto(link)
        page.get_by_text("it has no navigator.ml").wait_for()
        assert "it has no navigator.ml" in process.communicate(timeout=300)[1]
        assert process.returncode == 2


def test_recording_stops_at_its_limit_and_calls_go_on(tmp_path):
    flags = "--record", tmp_path / "my records", "--max-record-bytes", "800KiB"
    with running_server(tmp_path / "store", *flags) as server:
        for number in range(3):
            with webnn_server.create_context(server.url) as context:
                builder = webnn_server.MLGraphBuilder(context)
                graph = builder.build({"y": builder.neg(builder.input("x", "float32", [1]))})
                assert graph.compute({"x": np.float32([number])})["y"] == [-number]
        log = server.log.read_text()
    assert "--max-record-bytes" in log
    files = list((tmp_path / "my records").iterdir())
    assert len(files) == 3
    assert any(f"webnn-server compare '{path}' --with" in log for path in files)
