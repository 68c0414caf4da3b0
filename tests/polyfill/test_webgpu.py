"""Tensors that a page lends to WebGPU, on a real GPUDevice: Chromium's SwiftShader."""

import pytest

from tests.browsers import launched

# `increment` adds 1 to each float of a buffer, and `download` reads one, both through WebGPU.
SETUP = """async () => {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const errors = [];
  device.onuncapturederror = ({ error }) => errors.push(error.message);
  const module = device.createShaderModule({ code: `
    @group(0) @binding(0) var<storage, read_write> data: array<f32>;
    @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
      data[id.x] += 1;
    }` });
  const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
  function submit(encode) {
    const encoder = device.createCommandEncoder();
    encode(encoder);
    device.queue.submit([encoder.finish()]);
  }
  const increment = (buffer) => submit((encoder) => {
    const [pass, layout] = [encoder.beginComputePass(), pipeline.getBindGroupLayout(0)];
    const entries = [{ binding: 0, resource: { buffer } }];
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout, entries }));
    pass.dispatchWorkgroups(buffer.size / 4);
    pass.end();
  });
  async function download(buffer, Type = Float32Array) {
    const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
    const staging = device.createBuffer({ size: buffer.size, usage });
    submit((encoder) => encoder.copyBufferToBuffer(buffer, 0, staging, 0, buffer.size));
    const mapped = staging.mapAsync(GPUMapMode.READ);
    if (staging.mapState !== "pending") errors.push(`mapState is ${staging.mapState}`);
    await mapped;
    return [...new Type(staging.getMappedRange())];
  }
  const ml = { createContext: () => navigator.ml.createContext(device) };
  const { context, graph } = await affine(2, { ml, MLGraphBuilder });
  const x = await context.createExportableTensor(floats(2, BOTH), device);
  const y = await context.createExportableTensor(floats(2), device);
  Object.assign(self, { device, errors, increment, download, context, graph, x, y });
}"""


@pytest.fixture(scope="module")
def browser():
    with launched("--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader") as started:
        yield started


@pytest.fixture
def gpu(webnn):
    webnn.evaluate(SETUP)
    return webnn


@pytest.mark.parametrize("wait", ["", "await"], ids=["at once", "awaited"])
def test_webgpu_and_webnn_take_turns_on_the_same_tensors(wait, gpu):
    results, errors = gpu.evaluate(f"""async () => {{
      const [results, frame] = [[], new Float32Array(3)];
      context.writeTensor(x, new Float32Array([10, 20]));
      for (const value of [1, 2, 3]) {{
        const input = {wait} context.exportToGPU(x);
        frame[2] = value;
        device.queue.writeBuffer(input, 0, frame, 2, 1);
        increment(input);
        input.destroy();
        context.dispatch(graph, {{ x }}, {{ y }});
        const output = {wait} context.exportToGPU(y);
        increment(output);
        results.push(download(output));
        output.destroy();
      }}
      results.push(valuesOf(context, x));
      context.writeTensor(x, frame.subarray(1));
      frame.fill(-1);
      return [await Promise.all([...results, valuesOf(context, x)]), errors];
    }}""")
    assert (results, errors) == ([[6, 44], [8, 46], [10, 48], [4, 23], [0, 3]], [])


def test_an_awaited_export_does_not_delay_the_pages_other_work(gpu):
    assert gpu.evaluate("""async () => {
      const other = device.createBuffer({ size: 4, usage: GPUBufferUsage.STORAGE });
      const [send, unsent] = [WebSocket.prototype.send, []];
      WebSocket.prototype.send = function (data) { unsent.push(() => send.call(this, data)); };
      const exporting = Promise.resolve(context.exportToGPU(x));
      await new Promise((resolve) => setTimeout(resolve));
      increment(other);
      await device.queue.onSubmittedWorkDone(); // the server has not even been asked yet
      for (const resend of unsent) resend();
      return [await download(await exporting), errors];
    }""") == [[0, 0], []]


def test_webnn_refuses_a_tensor_while_it_is_exported(gpu):
    assert gpu.evaluate("""async () => {
      const calls = [
        () => context.writeTensor(x, new Float32Array(2)),
        () => context.readTensor(x),
        () => context.dispatch(graph, { x }, { y }),
        () => context.dispatch(graph, { x: y }, { y: x }),
        () => context.exportToGPU(x),
      ];
      const outcomes = async () => [...new Set(await Promise.all(calls.map(failure)))];
      const first = context.exportToGPU(x);
      const during = await outcomes();
      first.destroy();
      const after = await outcomes();
      first.destroy(); // it must not end the second export
      const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
      const isBuffer = first instanceof GPUBuffer && first.usage == (STORAGE | COPY_SRC | COPY_DST);
      return [during, after, await outcomes(), isBuffer, errors];
    }""") == [["TypeError"], ["none"], ["TypeError"], True, []]


def test_only_an_exportable_tensor_that_fits_the_device_is_exported(gpu):
    assert gpu.evaluate("""async () => {
      const other = await affine();
      const tooLarge = floats(device.limits.maxBufferSize / 4 + 1);
      const calls = [
        () => context.createExportableTensor(floats(2)),
        () => context.createExportableTensor(floats(2), {}),
        () => context.createExportableTensor(tooLarge, device),
        () => other.context.exportToGPU(other.x),
        () => other.context.exportToGPU(x),
        () => context.readTensor(y),
        () => context.writeTensor(y, new Float32Array(2)),
      ];
      return [...new Set(await Promise.all(calls.map(failure)))];
    }""") == ["TypeError"]


def test_a_buffer_is_padded_to_whole_words_and_outlives_its_tensor(gpu):
    assert gpu.evaluate("""async () => {
      const descriptor = { dataType: "uint8", shape: [5], ...BOTH };
      const tensor = await context.createExportableTensor(descriptor, device);
      context.writeTensor(tensor, new Uint8Array([1, 2, 3, 4, 5]));
      context.exportToGPU(tensor).destroy();
      const buffer = context.exportToGPU(tensor);
      tensor.destroy();
      const bytes = await download(buffer, Uint8Array);
      buffer.destroy();
      return [bytes, await valuesOf(context, x), errors];
    }""") == [[1, 2, 3, 4, 5, 0, 0, 0], [0, 0], []]


def test_a_tensor_of_many_messages_goes_there_and_back(gpu):
    assert gpu.evaluate("""async () => {
      const data = ramp(1, 3_000_001);
      const tensor = await context.createExportableTensor(floats(data.length, BOTH), device);
      context.writeTensor(tensor, data);
      const buffer = context.exportToGPU(tensor);
      data[data.length - 1] = -5;
      device.queue.writeBuffer(buffer, buffer.size - 4, data.subarray(-1));
      buffer.destroy();
      const result = new Float32Array(await context.readTensor(tensor));
      return [result.every((value, at) => value === data[at]), errors];
    }""") == [True, []]


def test_a_refused_dispatch_is_not_exported_as_zeros(gpu):
    assert gpu.evaluate("""async () => {
      const builder = new MLGraphBuilder(context);
      const input = builder.input("x", floats("n"));
      const doubling = await builder.build({ y: builder.concat([input, input], 0) });
      context.dispatch(doubling, { x: y }, { y: x });
      const buffer = context.exportToGPU(x);
      buffer.destroy();
      const exported = await failure(() => buffer);
      return [exported, await failure(() => context.readTensor(x))];
    }""") == ["TypeError", "TypeError"]


def test_a_lost_device_loses_the_context_only_if_it_has_a_tensor(gpu):
    assert gpu.evaluate("""async () => {
      const buffer = await context.exportToGPU(y);
      device.destroy();
      await device.lost;
      const before = [await failure(() => context.exportToGPU(x)), await valuesOf(context, x)];
      buffer.destroy();
      const { message } = await context.lost;
      return [...before, message.includes("could not be read back")];
    }""") == ["InvalidStateError", [0, 0], True]
