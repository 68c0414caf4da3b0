"""Asking by digest, as a page and its socket see it."""

import itertools
import json

import pytest

from tests.servers import running_server
from tests.service.support import wait_until
from webnn_server.app.context import frames

LENGTH = 300_001  # more than one chunk
BYTES = 4 * LENGTH
# The server is shared, and remembers.
SEEDS = itertools.count(1)
BOTH_WAYS = pytest.mark.parametrize("as_tensors", [False, True], ids=["buffers", "tensors"])


def uploads(page, seeds, as_tensors=False):
    """How many of these constants cross the socket for a sum of them, which must be right."""
    wrong, sizes = page.evaluate(
        """async ([seeds, length, asTensors]) => {
          const sizes = watchSockets();
          return [await wrongInSum(seeds, length, { asTensors }), sizes];
        }""",
        [seeds, LENGTH, as_tensors],
    )
    assert wrong == 0
    assert sum(sizes) % BYTES < 5000
    return sum(sizes) // BYTES


@BOTH_WAYS
def test_only_what_the_server_lacks_is_sent_and_only_once(as_tensors, open_page, server):
    a, b, c = itertools.islice(SEEDS, 3)
    assert uploads(open_page(f"{server.url}/webnn.js"), [a, b, a], as_tensors) == 2
    assert uploads(open_page(f"{server.url}/webnn.js"), [b, c, a, c], as_tensors) == 1
    assert uploads(open_page(f"{server.url}/webnn.js"), [c, b], not as_tensors) == 0


def test_one_round_trip_asks_for_all_of_a_graph(webnn):
    messages = []
    webnn.on("websocket", lambda socket: socket.on("framesent", lambda sent: messages.append(sent)))
    assert webnn.evaluate("seeds => wrongInSum(seeds, 1024)", [next(SEEDS) for _ in range(40)]) == 0
    asked = [json.loads(bytes(header)) for header, _ in frames.split(messages[0])]
    assert len({request["digest"] for request in asked}) == 40


def test_another_origin_has_to_upload(webnn, origin, server):
    seeds = [next(SEEDS)]
    assert [uploads(webnn, seeds), uploads(webnn, seeds)] == [1, 0]
    webnn.goto(f"{origin.replace('127.0.0.1', 'localhost')}/empty.html")
    assert not webnn.url.startswith(origin)
    webnn.add_script_tag(url=f"{server.url}/webnn.js")
    webnn.evaluate("async () => void Object.assign(self, await import('/driver.js'))")
    assert [uploads(webnn, seeds), uploads(webnn, seeds)] == [1, 0]


@BOTH_WAYS
@pytest.mark.parametrize(
    "handicap",
    [
        "delete Crypto.prototype.subtle",
        "crypto.subtle.digest = () => Promise.reject(new RangeError())",
    ],
    ids=["an insecure page", "no room to hash"],
)
def test_without_digests_everything_is_uploaded(handicap, as_tensors, webnn):
    webnn.evaluate(f"() => {{ {handicap} }}")
    seeds = [next(SEEDS)]
    assert [uploads(webnn, seeds, as_tensors) for _ in range(2)] == [1, 1]


def test_a_constant_tensor_may_go_while_a_build_waits_and_spares_its_twin(webnn):
    seed = next(SEEDS)
    assert webnn.evaluate(
        """async (seed) => {
          const { context, y } = await affine(2000);
          const create = () => context.createConstantTensor(floats(2000), ramp(seed, 2000));
          const results = [];
          for (const tensor of await Promise.all([create(), create()])) {
            const builder = new MLGraphBuilder(context);
            const other = builder.constant(floats(2000), ramp(seed + 0.5, 2000));
            const building = builder.build({ y: builder.add(builder.constant(tensor), other) });
            tensor.destroy();
            tensor.destroy();
            context.dispatch(await building, {}, { y });
            results.push((await valuesOf(context, y))[999]);
          }
          return results;
        }""",
        seed,
    ) == 2 * [2 * (seed + 999) + 0.5]


@pytest.mark.parametrize("moment", ["hashing", "asking"])
def test_a_context_lost_meanwhile_rejects_what_waits(moment, webnn):
    assert webnn.evaluate(
        """async ([moment, seed]) => {
          const context = await navigator.ml.createContext();
          const builder = new MLGraphBuilder(context);
          const y = builder.neg(builder.constant(floats(2000), ramp(seed, 2000)));
          const tensor = context.createConstantTensor(floats(2000), ramp(-seed, 2000));
          const calls = [builder.build({ y }), tensor];
          if (moment === "hashing") context.destroy();
          else WebSocket.prototype.send = () => queueMicrotask(() => context.destroy());
          return Promise.all(calls.map((call) => failure(() => call)));
        }""",
        [moment, next(SEEDS)],
    ) == 2 * ["InvalidStateError"]


def test_a_refused_constant_is_not_sent_and_the_context_lives(open_page, tmp_path):
    with running_server(tmp_path, "--max-host-bytes", "20000000") as small:
        page = open_page(f"{small.url}/webnn.js")
        *outcomes, sent = page.evaluate("""async () => {
          const { context, run } = await affine();
          const [sizes, data] = [watchSockets(), ramp(0, 6e6)];
          const builder = new MLGraphBuilder(context);
          const y = builder.neg(builder.constant(floats(6e6), data));
          return [
            await failure(() => builder.build({ y })),
            await failure(() => context.createConstantTensor(floats(6e6), data)),
            await run([1, 2]),
            sizes.reduce((a, b) => a + b),
          ];
        }""")
    assert outcomes == ["OperationError", "UnknownError", [3, 5]]
    assert sent < 5000


def test_the_page_keeps_no_copy_of_what_it_has_sent(webnn):
    webnn.evaluate(
        """async (seed) => {
          self.copies = [];
          const { digest } = crypto.subtle;
          crypto.subtle.digest = function (name, bytes) {
            copies.push(new WeakRef(bytes.buffer));
            return digest.call(this, name, bytes);
          };
          const context = await navigator.ml.createContext();
          const builder = new MLGraphBuilder(context);
          const tensor = await context.createConstantTensor(floats(2000), ramp(seed, 2000));
          const buffer = builder.constant(floats(2000), ramp(-seed, 2000));
          const y = builder.add(builder.constant(tensor), buffer);
          self.kept = [tensor, y, await builder.build({ y })];
        }""",
        next(SEEDS),
    )
    assert webnn.evaluate("copies.length") == 2
    wait_until(lambda: webnn.evaluate("gc(), copies.every((copy) => !copy.deref())"))
