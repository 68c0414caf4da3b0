from tests.servers import running_server
from tests.service.soak import FLAGS, soak


def test_a_short_soak_gets_only_right_answers_and_leaves_nothing_behind(tmp_path):
    with running_server(tmp_path, *FLAGS) as server:
        worker = server.worker_pid
        answers, _, _ = soak(server, seconds=3, clients=32)
        stories = ("stored_graph", "one_shot", "context", "long_compute")
        assert set(answers) == {(story, True) for story in stories}
        assert server.worker_pid == worker
        assert server.client.get("/v1/graphs").json() == {"graphs": []}
