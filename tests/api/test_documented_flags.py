"""Every flag that the docs or a message tell the user to type is one that the command takes."""

import re
from pathlib import Path

import typer

from webnn_server.app.cli import create_cli

ROOT = Path(__file__).parents[2]
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*[a-z](?![\w*-])")
FLAGS = {
    name: {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
    for name, command in typer.main.get_command(create_cli()).commands.items()
}


def test_the_docs_command_lines_use_flags_of_their_commands():
    text = "\n".join(path.read_text() for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")))
    lines = re.findall(rf"webnn-server ({'|'.join(FLAGS)}) ([^`#|\n]*)", text.replace("\\\n", " "))
    used = {(command, flag) for command, rest in lines for flag in FLAG.findall(rest)}
    assert len(used) > 5
    assert {(command, flag) for command, flag in used if flag not in FLAGS[command]} == set()


def test_messages_name_only_flags_that_exist():
    sources = (path for path in ROOT.glob("app/**/*.py") if path.name != "browser_launch.py")
    named = {flag for path in sources for flag in FLAG.findall(path.read_text())}
    assert len(named) > 5
    assert named - {"--version"}.union(*FLAGS.values()) == set()
