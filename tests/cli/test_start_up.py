import subprocess
import sys
from importlib.metadata import version

import pytest

COMMAND_LINE = {"typer", "click", "drayman.cli"}
SLOW = {"rich", "watchfiles", "anyio", "fastapi", "uvicorn", "httpx", "pytest", "dotenv"}


def loaded_by(code):
    listing = f"{code}; import sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", listing], text=True).split())


def test_importing_drayman_loads_no_command_line_or_web_library():
    loaded = loaded_by("from drayman import *")
    assert "drayman.managed_server" in loaded
    assert not loaded & (COMMAND_LINE | SLOW)


def test_worker_loads_nothing_that_only_other_commands_need(project, terminal):
    project.write("mark('imported', modules=list(sys.modules))")
    terminal.output("worker", "tasks:app", "--burst")
    _, supervisor, child = (set(mark["modules"]) for mark in project.marks("imported"))
    assert "typer" in supervisor
    assert not supervisor & (SLOW | {"drayman.cli.demo.shop"})
    assert not child & (COMMAND_LINE | SLOW)


def test_version_is_the_packages(terminal):
    assert terminal.output("--version") == f"drayman {version('drayman')}\n"


@pytest.mark.parametrize("command", ["demo", "dev", "worker", "status", "add"])
def test_help_needs_no_server(terminal, command):
    assert f"drayman {command} [OPTIONS]" in terminal.output(command, "--help", REDIS_URL="")
