"""Runs the code on a page of the manual, and checks the output that the page shows.

In a shell block, a line that starts with `# ` is output. In Python, it is the comment after a
`print`. In both, `…` stands for any text.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.servers import free_port

DOCS = Path(__file__).parents[1] / "docs"
_SHOWN = {"sh": r"^# (.*)", "python": r"print\(.*\)  # (.*)"}


def fenced(page):
    """Return the language and the code of each block, in order."""
    text = (DOCS / page).read_text("utf-8")
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [code for kind, code in fenced(page) if kind == language]


def shown(language, code):
    return re.findall(_SHOWN[language], code, re.MULTILINE)


def assert_shows(output, lines):
    """Require these lines in the output, whole and in order. Spacing does not count."""
    printed = (" ".join(line.split()) for line in output.splitlines())
    for line in lines:
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("…")))
        assert any(re.fullmatch(pattern, each) for each in printed), f"no {line!r} in:\n{output}"


class Terminal:
    """One shell, which keeps its variables and background jobs from block to block."""

    def __init__(self, shell, folder, ports):
        self._shell, self._folder, self.ports = shell, folder, ports
        self._count = 0

    def with_ports(self, code):
        return re.sub(r"\b(8000|8080)\b", lambda found: str(self.ports[int(found[0])]), code)

    def run(self, language, code):
        """Run a block. A command may fail only if the block shows the server's refusal."""
        self._count += 1
        script, out, err = (self._folder / f".{self._count}.{x}" for x in ("code", "out", "err"))
        script.write_text(self.with_ports(code), "utf-8")
        runner = "." if language == "sh" else "python"
        command = f"{runner} ./{script.name} </dev/null >{out.name} 2>{err.name}"
        print(f"failed=no; {command}; echo $failed", file=self._shell.stdin, flush=True)
        has_failed = self._shell.stdout.readline() != "no\n"
        output, lines = f"{out.read_text()}\n{err.read_text()}", shown(language, code)
        assert has_failed == any(x.startswith("webnn-server: ") for x in lines), code + output
        assert_shows(output, lines)

    def follow(self, page):
        for language, code in fenced(page):
            if language in _SHOWN:
                self.run(language, code)


@contextmanager
def terminal(folder, python=sys.executable):
    """Open a shell in the folder, with this interpreter's venv, free ports and an empty store."""
    ports = {8000: free_port(), 8080: free_port()}
    env = os.environ | {
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
        "WEBNN_PORT": str(ports[8000]),
        "WEBNN_STORE": str(folder / ".store"),
        "COLUMNS": "120",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash"], cwd=folder, env=env, start_new_session=True, **pipes) as shell:
        try:
            print("trap failed=yes ERR; trap wait EXIT", file=shell.stdin, flush=True)
            yield Terminal(shell, folder, ports)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
