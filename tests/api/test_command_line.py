import json
import re
import shlex
from importlib.metadata import version
from pathlib import Path

from tests.api.test_graphs import MAX, Y
from tests.servers import run_command


def test_info_marks_the_chosen_adapter(engine):
    (chosen,) = [line for line in run_command("info").stdout.splitlines() if "chosen" in line]
    assert engine.device.adapter.name in chosen


def test_without_a_driver_the_server_exits_with_the_remedy(tmp_path):
    nothing = str(tmp_path / "none.json")
    result = run_command(
        "serve",
        "--port=0",
        "--store",
        tmp_path,
        env={"VK_DRIVER_FILES": nothing, "VK_ICD_FILENAMES": nothing},
    )
    assert result.returncode != 0
    assert "apt-get install mesa-vulkan-drivers" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_server_logs_its_adapter(server, engine):
    assert engine.device.adapter.name in server.log.read_text()


def test_profile_lists_kernels_with_their_operators(tmp_path):
    (tmp_path / "graph.json").write_text(json.dumps(MAX))
    assert re.search(
        r"100\.0% +map +max \[0\]", run_command("profile", tmp_path / "graph.json").stdout
    )


def test_the_readmes_curl_gives_what_it_shows(client):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    words = shlex.split(re.search(r"^curl \S+/v1/compute .*?'$", readme, re.M | re.S)[0])
    response = client.post(words[1].removeprefix("localhost:8000"), content=words[-1])
    assert response.json() == {"outputs": {"y": Y}}
    assert response.text in readme


def test_the_version_is_the_packages():
    assert run_command("--version").stdout == f"webnn-server {version('webnn-server')}\n"
