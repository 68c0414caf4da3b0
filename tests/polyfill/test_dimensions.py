"""Named dimensions and the proposal's operators, as a page sees them."""

import numpy as np
import pytest


def as_result(array):
    return {"shape": list(array.shape), "values": array.ravel().tolist()}


def counting(*shape):
    """What `runAt` in driver.js feeds."""
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_one_graph_grows_a_cache_from_nothing(webnn):
    sizes = [(0, 3), (3, 1), (67, 1), (2, 0), (0, 0), (0, 3)]
    shapes, results = webnn.evaluate(
        """async (sizes) => {
          const { context, builder, input } = await newBuilder();
          const [past, fresh] = [input("past", ["cached", 4]), input("fresh", ["tokens", 4])];
          const present = builder.concat([past, fresh], 0);
          const scores = builder.matmul(fresh, builder.transpose(present));
          const graph = await builder.build({ present, scores });
          const results = [];
          for (const [cached, tokens] of sizes) {
            results.push(await runAt(context, graph, { past: [cached, 4], fresh: [tokens, 4] }));
          }
          return [[present.shape, scores.shape], results];
        }""",
        [list(pair) for pair in sizes],
    )
    total = shapes[0][0]
    assert shapes == [[total, 4], ["tokens", total]]
    assert isinstance(total, str)
    assert total not in ("cached", "tokens", "")
    for (cached, tokens), result in zip(sizes, results, strict=True):
        fresh = counting(tokens, 4)
        present = np.concatenate([counting(cached, 4), fresh])
        assert result == {"present": as_result(present), "scores": as_result(fresh @ present.T)}


def test_the_proposal_computes_shapes_before_a_dispatch(webnn):
    assert webnn.evaluate("""async () => {
      const { builder, input } = await newBuilder();
      const mask = input("attention_mask", [1, "sequence_length"]);
      const graph = await builder.build({ output: builder.concat([mask, mask], 1) });
      const given = { attention_mask: [1, 37] };
      return [graph.computeShapes(given).output, await graph.computeShapes(given)];
    }""") == [[1, 74], {"output": [1, 74]}]


def test_the_proposal_pads_to_a_multiple_of_a_block(webnn):
    width, *results = webnn.evaluate("""async () => {
      const { context, builder, input, sizes } = await newBuilder();
      const x = input("x", ["seq_len", 3]);
      // WebNN's neg takes no unsigned type, so the proposal's example needs this cast.
      const length = builder.cast(builder.slice(builder.shape(x), [0], [1]), "int32");
      const pad = builder.modulusFloor(builder.neg(length), sizes([32], "int32"));
      const y = builder.padDynamic(x, sizes([0, 0]), builder.concat([pad, sizes([0], "int32")], 0));
      const graph = await builder.build({ y });
      const runs = [1, 32, 37, 0].map((length) => runAt(context, graph, { x: [length, 3] }));
      return [y.shape[1], ...(await Promise.all(runs))];
    }""")
    assert width == 3
    assert results == [
        {"y": as_result(np.pad(counting(n, 3), [(0, -n % 32), (0, 0)]))} for n in (1, 32, 37, 0)
    ]


def test_the_proposal_splits_heads_and_keeps_the_name(webnn):
    assert webnn.evaluate("""async () => {
      const { context, builder, input, sizes } = await newBuilder();
      const x = input("x", [1, "seqlen", 16]);
      const batchSeq = builder.slice(builder.shape(x), [0], [2]);
      const y = builder.reshapeDynamic(x, builder.concat([batchSeq, sizes([8, 2])], 0));
      return [y.shape, await runAt(context, await builder.build({ y }), { x: [1, 37, 16] })];
    }""") == [[1, "seqlen", 8, 2], {"y": as_result(counting(1, 37, 8, 2))}]


def test_the_proposal_resolves_the_0_and_minus_1_of_onnx(webnn):
    assert webnn.evaluate("""async () => {
      const { context, builder: b, input, sizes } = await newBuilder();
      const x = input("x", ["batch", "tokens", 6]);
      const [target, shape] = [sizes([0, -1, 2], "int32"), b.cast(b.shape(x), "int32")];
      const number = (value) => b.constant("int32", value);
      const noZero = b.where(b.equal(target, number(0)), shape, target);
      const isOpen = b.equal(noZero, number(-1));
      const known = b.reduceProduct(b.where(isOpen, number(1), noZero));
      const whole = b.where(isOpen, b.div(b.reduceProduct(shape), known), noZero);
      const graph = await b.build({ y: b.reshapeDynamic(x, b.cast(whole, "uint32")) });
      return runAt(context, graph, { x: [2, 5, 6] });
    }""") == {"y": as_result(counting(2, 15, 2))}


def test_the_other_proposed_operators_reach_the_device(webnn):
    result = webnn.evaluate("""async () => {
      const { context, builder: b, input, sizes } = await newBuilder();
      const x = input("x", ["n", 2]);
      const n = b.slice(b.shape(x), [0], [1]);
      const [one, list] = [sizes([1]), (...parts) => b.concat(parts, 0)];
      const [zero, step] = [0, 1].map((value) => b.constant("uint32", value));
      const [head, tail] = b.splitDynamic(x, list(one, b.sub(n, one)));
      const image = b.unsqueeze(x, [0, 1]);
      const larger = b.resample2dDynamic(image, { sizes: list(b.add(n, n), sizes([2])) });
      const graph = await b.build({
        tail,
        range: b.cast(b.range(zero, b.squeeze(n), step), "float32"),
        rest: b.modulusTruncate(b.neg(x), b.constant("float32", 4)),
        expanded: b.expandDynamic(head, b.shape(x)),
        tiled: b.tileDynamic(head, list(one, n)),
        sliced: b.sliceDynamic(x, sizes([0, 1]), list(n, one), { strides: [2, 1] }),
        resampled: b.reshapeTo2d(b.squeeze(larger, { axes: [0] }), { axis: 2 }),
      });
      return runAt(context, graph, { x: [5, 2] });
    }""")
    x = counting(5, 2)
    expected = {
        "tail": x[1:],
        "range": counting(5),
        "rest": np.fmod(-x, 4),
        "expanded": x[[0] * 5],
        "tiled": np.tile(x[:1], (1, 5)),
        "sliced": x[::2, 1:],
        "resampled": x.repeat(2, 0),
    }
    assert result == {name: as_result(array) for name, array in expected.items()}


def test_a_fixed_graph_takes_its_ports_from_the_server(webnn):
    assert webnn.evaluate("""async () => {
      const { context, builder, input, sizes } = await newBuilder();
      const onlyOnServer = builder.scatterElements(sizes([1, 2]), sizes([0]), sizes([3]));
      const y = builder.reshapeDynamic(input("x", [6]), onlyOnServer);
      const graph = await builder.build({ y });
      const wrong = await failure(() => runAt(context, graph, { x: [6] }, { y: [2, 3] }));
      return [y.shape.map((size) => typeof size), wrong, await runAt(context, graph, { x: [6] })];
    }""") == [["string", "string"], "TypeError", {"y": as_result(counting(3, 2))}]


def test_only_an_input_takes_names_and_a_number_in_a_string_stays_one(webnn):
    assert webnn.evaluate("""async () => {
      const { context, builder, input } = await newBuilder();
      const named = { dataType: "float32", shape: ["n"] };
      const derived = builder.tile(input("x", ["n"]), [2]).shape;
      const calls = [
        ...[[""], [" "], ["-1"], ["n", 0], derived].map((shape) => () => input("x", shape)),
        () => builder.constant(named, new Float32Array(1)),
        () => builder.reshape(input("x", ["n"]), ["n"]),
        () => context.createTensor(named),
        () => context.createConstantTensor(named, new Float32Array(1)),
      ];
      const { shape } = input("x", ["3", " 4 ", "2.5", "1e1", "0x2", "2n", "NaN", "\\ud800"]);
      return [shape, ...new Set(await Promise.all(calls.map(failure)))];
    }""") == [[3, 4, 2, 10, 2, "2n", "NaN", "\ufffd"], "TypeError"]


def test_an_empty_tensor_needs_a_context_that_has_named_a_dimension(webnn):
    assert webnn.evaluate("""async () => {
      const [{ context, input }, other] = [await newBuilder(), await newBuilder()];
      const create = (owner) => failure(() => owner.createTensor(floats(0)));
      input("x", ["2"]);
      const before = await create(context);
      input("y", ["n"]);
      const constant = () => context.createConstantTensor(floats(0), new Float32Array());
      return [before, await create(context), await create(other.context), await failure(constant)];
    }""") == ["TypeError", "none", "TypeError", "TypeError"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("b.squeeze(x)", "rank would be unknown; give axes"),
        ("b.reshape(x, [7])", "must hold as many elements"),
        ("b.reshapeDynamic(x, b.abs(b.cast(input('s', [2]), 'int32')))", 'of the input "s"'),
        ("b.tileDynamic(x, b.range(number(0), b.reduceSum(b.shape(x)), number(1)))", "length"),
        ("b.expandDynamic(x, b.reverse(sizes([4, 2])))", "does not broadcast"),
        ("b.build({ y: b.expandDynamic(x, b.reduceL1(sizes([4]), { axes: [] })) })", "broadcast"),
    ],
)
def test_what_is_wrong_for_every_size_is_refused_by_the_build_at_the_latest(call, message, webnn):
    error = webnn.evaluate(f"""async () => {{
      const {{ builder: b, input, sizes }} = await newBuilder();
      const [x, number] = [input("x", ["n", 3]), (value) => b.constant("uint32", value)];
      try {{ await {call}; }} catch (error) {{ return String(error); }}
    }}""")
    assert error.startswith("TypeError")
    assert message in error


HALVES = """async () => {
  const { context, builder, input } = await newBuilder();
  const sum = builder.add(input("a", ["n", 2]), input("b", ["n", 1]));
  const [half] = builder.split(sum, 2, { label: "halves" });
  Object.assign(self, { context, graph: await builder.build({ sum, half }) });
  self.tensorsOf = async (shapes) => {
    const tensors = {};
    for (const [name, shape] of Object.entries(shapes)) {
      tensors[name] = await context.createTensor({ dataType: "float32", shape, ...BOTH });
    }
    return tensors;
  };
}"""
FITTING = {"a": [4, 2], "b": [4, 1], "sum": [4, 2], "half": [2, 2]}


def test_dispatch_and_compute_shapes_refuse_at_once_what_the_page_can_tell(webnn):
    webnn.evaluate(HALVES)
    changes = [{"a": [4]}, {"a": [4, 3]}, {"b": [2, 1]}, {"sum": [2, 2]}, {"half": [2, 1]}]
    assert webnn.evaluate(
        """(cases) => Promise.all(cases.map(async (shapes) => {
          const { a, b, sum, half } = await tensorsOf(shapes);
          const computed = await failure(() => graph.computeShapes({ a: shapes.a, b: shapes.b }));
          try { context.dispatch(graph, { a, b }, { sum, half }); }
          catch (error) { return [computed, `${error}`.replaceAll('"', "")]; }
        }))""",
        [FITTING | change for change in changes],
    ) == [
        ["TypeError", "TypeError: inputs[a] has shape [4]; the graph takes [n, 2]"],
        ["TypeError", "TypeError: inputs[a] has shape [4, 3]; the graph takes [n, 2]"],
        ["TypeError", "TypeError: the dimension n is 4 in inputs[a], but 2 in inputs[b]"],
        ["none", "TypeError: the dimension n is 4 in inputs[a], but 2 in outputs[sum]"],
        ["none", "TypeError: outputs[half] has shape [2, 1]; the graph takes [(floor(n/2)), 2]"],
    ]
    assert webnn.evaluate("""async () => {
      const compute = (shapes) => failure(() => graph.computeShapes(shapes));
      const [a, b] = [[4, 2], [4, 1]];
      const odd = { a: [3, 2], b: [3, 1] };
      const wrong = [undefined, { a }, { a, b, c: b }, { a: ["n", 2], b }, odd];
      const outcomes = new Set(await Promise.all(wrong.map(compute)));
      const last = compute({ a, b });
      graph.destroy();
      return [...outcomes, await last, await compute({ a, b })];
    }""") == ["TypeError", "none", "InvalidStateError"]


def test_the_servers_refusal_rejects_the_read_and_the_graph_stays_usable(webnn):
    webnn.evaluate(HALVES)
    odd, misfit, *rest = webnn.evaluate("""async () => {
      const refusal = (n, half) =>
        runAt(context, graph, { a: [n, 2], b: [n, 1] }, { sum: [n, 2], half }).catch(String);
      const errors = [await refusal(3, [1, 2]), await refusal(4, [3, 2])];
      const shapes = { a: [4, 2], b: [4, 1], sum: [4, 2], half: [0, 2] };
      const { a, b, sum, half } = await tensorsOf(shapes);
      context.dispatch(graph, { a, b }, { sum, half });
      const spoiled = await failure(() => context.readTensor(half));
      context.writeTensor(half, new Float32Array());
      const good = await runAt(context, graph, { a: [2, 2], b: [2, 1] });
      return [...errors, spoiled, await valuesOf(context, half), good.half];
    }""")
    assert odd.startswith("TypeError: [halves] split")
    assert odd.endswith("(with n = 3)")
    assert all(part in misfit for part in ("half", "[3, 2]", "[2, 2]", "n = 4"))
    assert rest == ["TypeError", [], {"shape": [1, 2], "values": [0, 1]}]
