"""/onnxruntime.mjs in Chromium: under Transformers.js, and called directly."""

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer

from benchmarks.models import MINILM
from tests.importer.models import from_text, noise, onnxruntime_of
from tests.polyfill.sites import examples_site, minilm_folder
from tests.polyfill.transformers import (
    no_wasm,
    open_library,
    round_trips,
    watch_traffic,
)
from tests.servers import running_server
from tests.service.support import wait_until

WEIGHTS = noise(8192)
ASSORTED = """g (float[n] x, bool[n] flags, float16[2] half, float[8192] large, float[m] past)
    => (bool[n] inverse, int64[1,k] places, float16[2] doubled, float[8192] sum, float[p] present) {
    inverse = Not(flags)  places = NonZero(x)  doubled = Add(half, half)  sum = Add(large, weights)
    present = Concat <axis = 0> (past, x)
}"""


@pytest.fixture(scope="module")
def site(server, tmp_path_factory):
    new = tmp_path_factory.mktemp
    models = {MINILM: minilm_folder(), "own": new("model")}
    onnx.save(
        from_text(ASSORTED, weights=WEIGHTS),
        models["own"] / "model.onnx",
        save_as_external_data=True,
        location="weights.bin",
    )
    with examples_site(new("site"), server.url, models) as origin:
        yield origin


EMBED = """async ([model, dtype, sentences]) => {
  const embed = await library.pipeline("feature-extraction", model, { device: "auto", dtype });
  const results = [];
  for (const text of sentences) {
    const { result, ...used } = await ort.measure(() => embed(text, { pooling: "mean" }));
    results.push([[...result.data], used]);
  }
  await embed.dispose();
  return results;
}"""


@pytest.mark.parametrize(("dtype", "least_cosine"), [("fp32", 0.99999), ("q8", 0.97)])
def test_sentences_of_any_length_are_embedded_on_the_server(
    dtype, least_cosine, page, site, server
):
    sentences = [
        "A man plays the guitar.",
        "Rain is expected in the north of the country tomorrow.",
    ]
    before = server.metric("webnn_device_seconds_sum")
    with no_wasm(page):
        open_library(page, site, server)
        results = page.evaluate(EMBED, [MINILM, dtype, sentences])
    seconds = server.metric("webnn_device_seconds_sum") - before
    assert 0 < sum(used["deviceSeconds"] for _, used in results) <= seconds

    tokenizer = Tokenizer.from_file(str(minilm_folder() / "tokenizer.json")).compile()
    theirs = onnxruntime_of(minilm_folder() / "onnx" / "model.onnx")
    for sentence, (ours, used) in zip(sentences, results, strict=True):
        ids = np.array([[token for token in tokenizer.encode(sentence).ids if token]])
        feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        expected = theirs(feeds)["last_hidden_state"][0].mean(0)
        assert expected @ ours / np.linalg.norm(expected) / np.linalg.norm(ours) > least_cosine
        # Its layers have 10.6 million weights.
        assert used["dispatches"] == 1 and used["multiplications"] > 10.6e6 * ids.size


PREPARE = """async (script) => {
  self.ort = await import(script);
  self.stages = new Set();
  ort.env.server.onProgress = ({ stage }) => stages.add(stage);
  const externalData = [{ path: "./weights.bin", data: "/models/own/weights.bin" }];
  self.create = (options) =>
    ort.InferenceSession.create("/models/own/model.onnx", { externalData, ...options });
  self.feeds = (others) => ({
    x: new ort.Tensor(Float32Array.of(5, 0, 7)),
    flags: new ort.Tensor([true, false, false]),
    half: new ort.Tensor("float16", Float16Array.of(1.5, -2)),
    large: new ort.Tensor(new Float32Array(8192).map((_, at) => at)),
    past: new ort.Tensor(new Float32Array()),
    ...others,
  });
  self.plain = async (x) => [x.type, x.location, x.dims, [...(await x.getData())].map(Number)];
  self.refusal = (promise) => promise.then(() => "none", String);
}"""


def prepare(page, site, script):
    watch_traffic(page)
    page.goto(f"{site}/examples/")
    page.evaluate(PREPARE, script)
    return page


@pytest.fixture
def own(page, site, server):
    return prepare(page, site, f"{server.url}/onnxruntime.mjs")


def test_a_session_has_the_interface_of_onnxruntime_web(own, server):
    names, flags, outputs = own.evaluate("""async () => {
      self.session = await create({ executionProviders: ["webgpu", "wasm"] });
      const outputs = Object.values(await session.run(feeds()));
      const names = [session.inputNames, session.outputNames];
      return [names, session.inputMetadata[1], await Promise.all(outputs.map(plain))];
    }""")
    assert names == [
        ["x", "flags", "half", "large", "past"],
        ["inverse", "places", "doubled", "sum", "present"],
    ]
    assert flags == {"name": "flags", "isTensor": True, "type": "bool", "shape": ["n"]}
    assert outputs == [
        ["bool", "cpu", [3], [0, 1, 1]],
        ["int64", "cpu", [1, 2], [0, 2]],
        ["float16", "cpu", [2], [3, -4]],
        ["float32", "cpu", [8192], (np.arange(8192, dtype="f4") + WEIGHTS).tolist()],
        ["float32", "gpu-buffer", [3], [5, 0, 7]],
    ]
    assert own.evaluate("""async () => {
      const target = new ort.Tensor([false, false, false]);
      const { inverse, ...others } = await session.run(feeds(), { inverse: target });
      return [inverse === target, [...target.data], Object.keys(others)];
    }""") == [True, [0, 1, 1], []]


def test_an_input_that_must_be_constant_is_fixed_at_the_run(own):
    text = "g (float[2,n] x, int64[1] axis) => (float[m] y) { y = ReduceSum<keepdims=0>(x, axis) }"
    sums = own.evaluate(
        """async (bytes) => {
          const session = await ort.InferenceSession.create(new Uint8Array(bytes));
          const x = new ort.Tensor("float32", [1, 2, 30, 40], [2, 2]);
          const sum = (axis) => session.run({ x, axis: new ort.Tensor("int64", [axis]) });
          return (await Promise.all([0n, 1n, 0n].map(sum))).map(({ y }) => [...y.data]);
        }""",
        list(from_text(text).SerializeToString()),
    )
    assert sums == [[31, 42], [3, 70], [31, 42]]


def test_outputs_go_where_they_are_preferred_and_feed_other_sessions(own):
    assert own.evaluate("""async () => {
      const first = await create({ preferredOutputLocation: { inverse: "ml-tensor" } });
      const second = await create({ preferredOutputLocation: "gpu-buffer" });
      const { inverse, present } = await first.run(feeds());
      const again = await second.run(feeds({ flags: inverse }));
      await first.release();
      return Promise.all([inverse, present, again.inverse].map(plain));
    }""") == [
        ["bool", "ml-tensor", [3], [0, 1, 1]],
        ["float32", "cpu", [3], [5, 0, 7]],
        ["bool", "gpu-buffer", [3], [1, 0, 0]],
    ]


def test_a_large_input_is_sent_again_only_if_it_has_changed(own):
    sums, traffic = own.evaluate("""async () => {
      const [session, given, sums] = [await create(), feeds(), []];
      traffic.length = 0;
      for (const last of [1, 1, 2]) {
        given.large.data[8191] = last;
        sums.push((await session.run(given, ["sum"])).sum.data[8191]);
      }
      return [sums, traffic];
    }""")
    assert sums == (WEIGHTS[-1] + np.float32([1, 1, 2])).tolist()
    assert [size > 8192 * 4 for size in round_trips(traffic)] == [True, False, True]


def test_mistakes_are_named_and_the_session_lives(own):
    *refusals, present = own.evaluate("""async () => {
      const session = await create();
      const { present: disposed } = await session.run(feeds());
      disposed.dispose();
      const refusals = [
        await refusal(session.run(feeds({ x: new ort.Tensor(Int32Array.of(1, 2, 3)) }))),
        await refusal(session.run(feeds({ large: new ort.Tensor(Float32Array.of(1, 2)) }))),
        await refusal(session.run(feeds({ other: feeds().x }))),
        await refusal(session.run(feeds({ past: disposed }))),
        await refusal(create({ preferredOutputLocation: "disk" })),
        await refusal(create({ externalData: [] })),
        await refusal(ort.InferenceSession.create("/models/absent.onnx")),
      ];
      const present = await plain((await session.run(feeds())).present);
      await session.release();
      return [...refusals, await refusal(session.run(feeds())), present];
    }""")
    causes = "takes float32", "[8192]", "is unknown", "disposed", "gpu-buffer", "weights.bin"
    for refusal, cause in zip(refusals, (*causes, "status 404", "released"), strict=True):
        assert cause in refusal
    assert present[-1] == [5, 0, 7]


def test_a_known_model_is_not_sent_again_and_releasing_frees_everything(own, site, server):
    own.evaluate("create().then(() => {})")
    own.reload()
    own.evaluate(PREPARE, f"{server.url}/onnxruntime.mjs")
    stages, traffic = own.evaluate("""async () => {
      self.session = await create();
      const opening = [[...stages], [...traffic]];
      self.kept = (await session.run(feeds())).present;
      return opening;
    }""")
    assert stages == [] and sum(round_trips(traffic)) < 1000
    assert own.evaluate("session.release().then(() => plain(kept))")[-1] == [5, 0, 7]
    own.evaluate("kept.dispose()")
    wait_until(lambda: server.metric("webnn_contexts") == 0)


def test_after_a_restart_the_model_loads_again_and_lost_tensors_are_named(page, site, tmp_path):
    with running_server(tmp_path, "--token", "secret") as server:
        prepare(page, site, f"{server.url}/onnxruntime.mjs?token=secret")
        assert page.evaluate("""async () => {
          self.session = await create();
          self.kept = (await session.run(feeds())).present;
          return [...stages];
        }""") == ["upload", "import"]
    assert "Is it running" in page.evaluate("refusal(session.run(feeds()))")
    with running_server(tmp_path, "--token", "secret", port=server.client.base_url.port):
        fed, read, present = page.evaluate("""async () => [
          await refusal(session.run(feeds({ past: kept }))),
          await refusal(kept.getData()),
          await plain((await session.run(feeds())).present),
        ]""")
    assert 'the kept tensors ["past"] were lost' in fed and '["present"] were lost' in read
    assert present[-1] == [5, 0, 7]
