import contextlib
import os
import subprocess
import sys

import pytest

from drayman import App
from drayman.managed_server import running_url
from rig.waiting import wait_until

# As the installed command does, -P keeps the current folder off the import path.
COMMAND = ["-P", "-m", "drayman"]


class Terminal:
    """Runs `drayman` in the project's folder. A setting of "" is one that is not set."""

    def __init__(self, project):
        self._project = project

    def run(self, *arguments, stdin=b"", **env):
        done = subprocess.run(
            [sys.executable, *COMMAND, *arguments],
            cwd=self._project.folder,
            env=self._project.env(**env),
            input=stdin,
            capture_output=True,
            timeout=100,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    def output(self, *arguments, **more):
        done = self.run(*arguments, **more)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, *arguments, **more):
        done = self.run(*arguments, **more)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        [line] = done.stderr.splitlines()
        assert line.startswith("drayman: ")
        return line

    def start(self, *arguments, **env):
        return self._project.spawn(*COMMAND, *arguments, env={"REDIS_URL": "", **env})


@pytest.fixture
def terminal(project):
    return Terminal(project)


@pytest.fixture
def managed_app(namespace):
    """Call it for an app on the server that a command runs in the project's folder."""
    with contextlib.ExitStack() as stack:

        def connect():
            app = App(wait_until(running_url, 60), namespace=namespace, timeout=30)
            stack.callback(app.close)
            return app

        yield connect


@pytest.fixture
def no_programs(tmp_path):
    """A PATH with nothing on it."""
    (tmp_path / "empty").mkdir()
    return os.fspath(tmp_path / "empty")
