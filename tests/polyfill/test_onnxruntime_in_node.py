"""/onnxruntime.mjs in Node: when it reads its inputs, what it keeps, and models on disk.

No script releases its sessions, so each also shows that an idle connection lets Node exit.
"""

import json
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.importer.models import from_text
from tests.outside import unavailable
from tests.polyfill.sites import ROOT, node_modules
from tests.servers import running_server

# `messages` has the requests that went up and a 0 for each message that came down.
PRELUDE = """
import ort from "%s";
import { readFileSync } from "node:fs";
ort.install({ url: process.argv[2] });
const { InferenceSession, Tensor } = ort;
const refusal = (promise) => promise.then(() => "none", String);
const messages = [];
globalThis.WebSocket = class extends WebSocket {
  constructor(...given) {
    super(...given);
    this.addEventListener("message", () => messages.push(0));
  }
  send(message) {
    for (let at = 0, view = new DataView(message.buffer); at < message.length; ) {
      const end = at + 8 + view.getUint32(at, true);
      messages.push(JSON.parse(new TextDecoder().decode(message.subarray(at + 8, end))));
      at = end + view.getUint32(at + 4, true);
    }
    super.send(message);
  }
};
const count = (op) => messages.filter((request) => request.op === op).length;
const roundTrips = () =>
  messages.filter((x) => !x || x.id).filter((request, at, all) => request && !all[at - 1]).length;
"""
DECODER = """g (float[n] x, float[m] past) => (float total, float[p] present) {
    present = Concat <axis = 0> (past, x)  total = ReduceSum <keepdims = 0> (x)
}"""
# Each cache has 1 MiB or more, and starts with its step's number.
STEPS = """
const session = await InferenceSession.create("decoder.onnx", options);
const floats = (length, first) => new Tensor(new Float32Array(length).fill(first, 0, 1));
const step = (first, past = floats(0), length = 1 << 18) =>
  session.run({ x: floats(length, first), past });
"""


@pytest.fixture
def node(server, tmp_path):
    """Runs the body of an async function in `tmp_path`, and gives what it returns."""
    program = shutil.which("node") or unavailable("needs Node")
    onnx.save(from_text(DECODER), tmp_path / "decoder.onnx")

    def run(body, url=server.url):
        prelude = PRELUDE % (ROOT / "app/web/built/onnxruntime.mjs").as_uri()
        main = f"console.log(JSON.stringify(await (async () => {{ {body} }})()));"
        (tmp_path / "main.mjs").write_text(prelude + main)
        command = [program, "--experimental-websocket", "main.mjs", url]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=120))

    return run


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("store"), "--max-context-bytes", "16MiB") as small:
        yield small


def test_a_run_takes_its_inputs_at_the_call(node):
    assert node("""
      const session = await InferenceSession.create("decoder.onnx");
      const totals = [];
      for (const length of [2, 1000]) {  // in the request, and uploaded before it
        const [data, dims] = [new Float32Array(length), [length]];
        const feeds = { x: new Tensor(data, dims), past: new Tensor(new Float32Array()) };
        const runs = [1, 2, 3].map((value) => ((data[0] = value), session.run(feeds)));
        dims[0] = 1;
        feeds.x.dispose();
        delete feeds.past;
        totals.push((await Promise.all(runs)).map(({ total }) => total.data[0]));
      }
      const x = new Tensor(Float32Array.of(4));
      const { present } = await session.run({ x, past: x });
      const later = [1, 2].map(() => session.run({ x, past: present }));
      present.dispose();
      for (const run of later) totals.push([...(await (await run).present.getData())]);
      return totals;
    """) == [[1, 2, 3], [1, 2, 3], [4, 4, 4], [4, 4, 4]]


def test_a_constant_input_and_a_buffer_are_taken_at_the_call(node, tmp_path):
    text = "g (uint8[2,n] x, int64[1] axis) => (float[m] y) "
    text += "{ f = Cast<to=1>(x)  y = ReduceSum<keepdims=0>(f, axis) }"
    onnx.save(from_text(text), tmp_path / "sum.onnx")
    assert node("""
      const session = await InferenceSession.create("sum.onnx");
      const x = new Tensor("uint8", Buffer.from([1, 2, 30, 40]), [2, 2]);
      const axis = new Tensor("int64", [0n]);
      const runs = [0n, 1n].map((value) => ((axis.data[0] = value), session.run({ x, axis })));
      x.data.fill(0);
      return (await Promise.all(runs)).map(({ y }) => [...y.data]);
    """) == [[31, 42], [3, 70]]


def save_with_data(folder, location="weights.bin"):
    """A model that multiplies by 1, 2, 3 and adds 10; the sum's operand is a node's attribute."""
    text = "g (float[3] x) => (float[3] y) { ten = Constant<value=float {10}>() "
    model = from_text(text + "p = Mul(x, w)  y = Add(p, ten) }", w=np.float32([1, 2, 3]))
    ten = helper.make_attribute("value", numpy_helper.from_array(np.float32([10]), "ten"))
    model.graph.node[0].attribute[0].CopyFrom(ten)
    for tensor, name in (
        (model.graph.initializer[0], location),
        (model.graph.node[0].attribute[0].t, "./ten.bin"),
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(tensor.raw_data)
        onnx.external_data_helper.set_external_data(tensor, name)
        tensor.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())


APPLY = """const apply = async (opening) =>
  [...(await (await opening).run({ x: new Tensor(Float32Array.of(2, 2, 2)) })).y.data];
"""


def test_a_session_takes_its_files_at_the_call(node, tmp_path):
    save_with_data(tmp_path)
    results = node(f"""{APPLY}
      const results = [];
      for (const form of [(x) => [x], (x) => [x.buffer], (x) => [x.buffer, 0, x.length]]) {{
        const read = (path) => new Uint8Array(readFileSync(path));
        const externalData = ["weights.bin", "ten.bin"].map((x) => ({{ path: x, data: read(x) }}));
        const model = read("model.onnx");
        const opening = InferenceSession.create(...form(model), {{ externalData }});
        for (const bytes of [model, ...externalData.splice(0).map((x) => x.data)]) bytes.fill(0);
        results.push(await apply(opening));
      }}
      return results;
    """)
    assert results == [[12, 14, 16]] * 3


def test_a_path_finds_the_data_beside_the_model_and_nothing_outside(node, tmp_path):
    save_with_data(tmp_path / "plain", "data/weights.bin")
    save_with_data(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for file in (tmp_path / "blobs").iterdir():  # as in Hugging Face's cache
        (tmp_path / "snapshot" / file.name).symlink_to(file)
    save_with_data(tmp_path / "above", "../weights.bin")
    for folder in "absent", "linked":
        save_with_data(tmp_path / folder)
        (tmp_path / folder / "weights.bin").unlink()
    (tmp_path / "linked/weights.bin").symlink_to(tmp_path / "weights.bin")
    (tmp_path / "text").mkdir()
    (tmp_path / "text/model.onnx").write_text("<html>" + ":*" * 50)
    results, refusals = node(f"""{APPLY}
      const open = (folder, options) => InferenceSession.create(`${{folder}}/model.onnx`, options);
      const externalData = [{{ path: "weights.bin", data: new Float32Array(3).buffer }}];
      const opened = [open("plain"), open("snapshot"), open("absent", {{ externalData }})];
      const results = await Promise.all(opened.map(apply));
      const refused = ["above", "absent", "linked", "text"].map((x) => refusal(open(x)));
      return [results, await Promise.all(refused)];
    """)
    assert results == [[12, 14, 16], [12, 14, 16], [10, 10, 10]]
    causes = "outside its folder", "is not beside", "a link out of", "a web page"
    for refusal, cause in zip(refusals, causes, strict=True):
        assert cause in refusal


def test_narrow_outputs_come_back_and_may_be_kept(node, tmp_path):
    text = """<ir_version: 10, opset_import: ["": 21]>
    g (float[3] a, float[3] b, int16[2] c, int8[2] d)
        => (int4[3] w, uint4[3] x, int16[2] y, int8[2] z) <float one = {1}> {
        w = QuantizeLinear<output_dtype=22>(a, one)  x = QuantizeLinear<output_dtype=21>(b, one)
        y = Identity(c)  z = Identity(d)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "narrow.onnx")
    results = node("""
      const feeds = {
        a: new Tensor(Float32Array.of(-8, -1, 7)),
        b: new Tensor(Float32Array.of(15, 1, 9)),
        c: new Tensor(Int16Array.of(-300, 2)),
        d: new Tensor(Int8Array.of(-3, 2)),
      };
      const results = [];
      for (const preferredOutputLocation of ["cpu", "gpu-buffer", "ml-tensor"]) {
        const session = await InferenceSession.create("narrow.onnx", { preferredOutputLocation });
        for (const x of Object.values(await session.run(feeds))) {
          results.push([x.location, x.type, [...(await x.getData())]]);
        }
      }
      return results;
    """)
    values = {"int4": [0xF8, 7], "uint4": [0x1F, 9], "int16": [-300, 2], "int8": [-3, 2]}
    places = "cpu", "gpu-buffer", "ml-tensor"
    assert results == [[place, *each] for place in places for each in map(list, values.items())]


def test_a_run_names_the_outputs_that_it_wants(node):
    assert node("""
      const session = await InferenceSession.create("decoder.onnx");
      const x = new Tensor(Float32Array.of(4));
      await session.run({ x, past: x }, ["total"]);
      await session.run({ x, past: x }, ["present"]);
      const computes = messages.filter(({ op }) => op === "compute");
      return computes.map(({ outputs, keep }) => [outputs, Object.keys(keep)]);
    """) == [[["total"], []], [[], ["present"]]]


def test_caches_that_are_never_disposed_of_pass_the_limit_and_keep_their_values(node, small_server):
    firsts, continued, other, trips = node(
        f"""const options = {{}}; {STEPS}
      const caches = [];
      for (let at = 0; at < 60; at++) {{
        if (at === 30) messages.length = 0;
        caches.push((await step(at)).present);
      }}
      const trips = roundTrips();
      const continued = await (await step(99, caches[1], 1)).present.getData();
      const keeper = await InferenceSession.create("decoder.onnx", {{
        preferredOutputLocation: "gpu-buffer",
      }});
      const other = await keeper.run({{ x: floats(6 << 18, 7), past: floats(0) }});
      const firsts = [];
      for (const cache of caches) firsts.push((await cache.getData())[0]);
      return [firsts, [continued[0], continued.at(-1)], (await other.total.getData())[0], trips];
    """,
        small_server.url,
    )
    assert (firsts, continued, other, trips) == (list(range(60)), [1, 99], 7, 30)


def test_a_token_is_one_round_trip_on_the_cache_that_the_server_has(node, small_server):
    tail, trips, uploads = node(
        f"""const options = {{}}; {STEPS}
      const caches = [(await step(0)).present];
      for (let at = 1; at < 60; at++) {{
        if (at === 30) messages.length = 0;
        caches.push((await step(at, caches.at(-1), 1)).present);
      }}
      const traffic = [roundTrips(), count("write")];
      return [[...(await caches.at(-1).getData()).slice(-59)], ...traffic];
    """,
        small_server.url,
    )
    assert (tail, trips, uploads) == (list(range(1, 60)), 30, 0)


def test_conversations_that_take_turns_are_never_downloaded(node):
    assert node(f"""const options = {{}}; {STEPS}
      const caches = [(await step(0)).present, (await step(1)).present];
      messages.length = 0;
      for (let at = 0; at < 10; at++) {{
        const past = caches[at % 2];
        caches[at % 2] = (await step(at, past, 1)).present;
        past.dispose();
      }}
      return [count("compute"), count("read"), count("write")];
    """) == [10, 0, 0]


def test_outputs_that_the_caller_asked_to_keep_stay_and_meet_the_limit(node, small_server):
    message, reads = node(
        f"""const options = {{ preferredOutputLocation: {{ present: "gpu-buffer" }} }}; {STEPS}
      const runs = Array.from({{ length: 20 }}, (_, at) => step(at));
      return [await refusal(Promise.all(runs)), count("read")];
    """,
        small_server.url,
    )
    assert "--max-context-bytes" in message and reads == 0


def test_node_exits_although_transformers_js_keeps_a_session_of_its_own(node):
    library = node_modules() / "@huggingface/transformers/dist/transformers.node.mjs"
    assert node(f"""
      const {{ Tensor, topk }} = await import("{library.as_uri()}");
      const [, places] = await topk(new Tensor("float32", [1, 9, 5], [3]), 2);
      return [[...places.data].map(Number), count("compute")];
    """) == [[1, 2], 1]


def test_a_run_may_override_a_default_and_give_one_name_unequal_sizes(node, tmp_path):
    text = """g (float[n, n] x, float gain, int64[1] axes) => (float[?] y, float[n, n] x)
        { s = ReduceSum <keepdims = 0> (x, axes)  y = Mul(s, gain) }"""
    onnx.save(from_text(text, gain=np.array(2, "f4"), axes=np.array([1])), tmp_path / "m.onnx")
    results = node("""
        const session = await InferenceSession.create("m.onnx");
        const x = new Tensor(new Float32Array([1, 2]), [1, 2]);
        const gain = new Tensor(new Float32Array([-1]), []);
        const axes = new Tensor(new BigInt64Array([0n]));
        const results = [session.inputNames];
        for (const feeds of [{ x }, { x, gain }, { x, axes }, { x, gain, axes }, { x }]) {
          results.push([...(await session.run(feeds)).y.data]);
        }
        return [...results, (await session.run({ x })).x.dims];""")
    assert results == [["x"], [6], [-3], [2, 4], [-1, -2], [6], [1, 2]]


def test_float64_arithmetic_needs_the_session_option(node, tmp_path):
    model = """g (float[2] x) => (float[2] y) {
        wide = Cast <to = 11> (x)  square = Mul(wide, wide)  y = Cast <to = 1> (square)
    }"""
    onnx.save(from_text(model), tmp_path / "double.onnx")

    refusal, squares = node("""
      const extra = { webnn: { float64_as_float32: "1" } };
      const session = await InferenceSession.create("double.onnx", { extra });
      const { y } = await session.run({ x: new Tensor("float32", [1.5, -3]) });
      return [await refusal(InferenceSession.create("double.onnx")), [...y.data]];
    """)

    assert "--float64-as-float32" in refusal
    assert squares == [2.25, 9]
