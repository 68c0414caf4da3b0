"""Two Ray Serve replicas over S3. Too heavy for every run: make test-ray"""

import os
import signal

import httpx
import numpy as np
import pytest
from safetensors.numpy import load, save

from tests.browsers import browser, page  # noqa: F401
from tests.deploy.cluster import TOKEN, running_cluster
from tests.deploy.s3 import BUCKET
from tests.graphs import call, document, operand
from webnn_server.app.api.openapi import EXAMPLE_GRAPH, EXAMPLE_INPUTS

EXPECTED = [0, 5, 2, 3, 1, 7]
IN_PAGE = """() => {
  const descriptor = {dataType: "float32", shape: [5_000_000]};  // more than one message holds
  return Promise.all([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12].map(async value => {
    const context = await navigator.ml.createContext(), builder = new MLGraphBuilder(context);
    const input = builder.input("x", descriptor);
    const graph = await builder.build({y: builder.mul(input, input)});
    const x = await context.createTensor({...descriptor, writable: true});
    const y = await context.createTensor({...descriptor, readable: true});
    context.writeTensor(x, new Float32Array(descriptor.shape[0]).fill(value));
    context.dispatch(graph, {x}, {y});
    return [...new Set(new Float32Array(await context.readTensor(y)))];
  }));
}"""


@pytest.fixture(scope="module")
def cluster(s3_environment):
    with running_cluster(f"s3://{BUCKET}/ray", s3_environment, replicas=2) as running:
        yield running


def compute(cluster, graph_id):
    """Gives the replica that answered."""
    answer, replica = cluster.post(f"/v1/graphs/{graph_id}/compute", EXAMPLE_INPUTS)
    assert answer["outputs"]["y"]["data"] == EXPECTED
    return replica


def test_a_graph_uploaded_through_one_replica_is_computed_by_the_other(cluster):
    graph, uploader = cluster.post("/v1/graphs", EXAMPLE_GRAPH)
    cluster.wait_for(lambda: compute(cluster, graph["id"]) != uploader)


def test_the_token_is_required_and_never_logged(cluster):
    assert httpx.get(f"{cluster.url}/v1/graphs").status_code == 401
    assert TOKEN not in cluster.log.read_text()


def test_the_log_says_when_a_replica_falls_to_the_software_driver(cluster):
    log = cluster.log.read_text()
    assert ("This replica has no GPU" in log) == ("(CPU, " in log)


def test_large_binary_bodies_pass_the_proxy(cluster):
    x = np.arange(8_000_000, dtype=np.float32)
    negate = document({"x": operand("float32", x.shape)}, call("neg", "y", input="x"))
    graph, _ = cluster.post("/v1/graphs", negate)
    binary = dict.fromkeys(["content-type", "accept"], "application/octet-stream")
    response = cluster.client.post(
        f"/v1/graphs/{graph['id']}/compute", content=save({"x": x}), headers=binary
    )
    assert response.is_success, cluster.log.read_text()[-3000:]
    np.testing.assert_array_equal(load(response.content)["y"], -x)


def test_the_polyfill_works_through_the_proxy(cluster, page):  # noqa: F811
    page.goto(f"{cluster.url}/healthz")
    page.add_script_tag(url=f"/webnn.js?token={TOKEN}")
    assert page.evaluate(IN_PAGE) == [[value**2] for value in range(1, 13)]


def test_service_continues_when_a_replica_is_killed(cluster):
    graph, victim = cluster.post("/v1/graphs", EXAMPLE_GRAPH)
    (survivor,) = cluster.wait_for(lambda: {compute(cluster, graph["id"])} - {victim})
    os.kill(victim, signal.SIGKILL)
    # Every request succeeds meanwhile, until the replacement answers one.
    cluster.wait_for(lambda: compute(cluster, graph["id"]) != survivor)
