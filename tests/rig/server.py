"""A real server on a free loopback port, which a test may stop, freeze and restart."""

import os
import shutil
import signal
import socket
import subprocess

import redis

from rig.waiting import wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder, *options, durable=False):
        self._program = shutil.which("valkey-server") or shutil.which("redis-server")
        assert self._program, "no server on PATH: run scripts/test, which installs one"
        self._folder = folder
        persistence = ["--appendonly", "yes", "--appendfsync", "always"] if durable else []
        self._options = ["--bind", "127.0.0.1", "--save", "", *persistence, *options]
        # Another test may take the port between the probe and the start.
        for _ in range(5):
            self.port = free_port()
            self.url = f"redis://127.0.0.1:{self.port}/0"
            self.client = redis.Redis.from_url(self.url, protocol=2)
            if self._launch():
                return
        raise AssertionError((folder / "server.log").read_text())

    def _launch(self):
        command = [self._program, "--port", str(self.port), "--logfile", "server.log"]
        self.process = subprocess.Popen([*command, *self._options], cwd=self._folder)
        wait_until(lambda: self.process.poll() is not None or self._answers(), what="the server")
        return self.process.poll() is None

    def _answers(self):
        try:
            return (
                self.client.info("server")["process_id"] == self.process.pid and self.client.ping()
            )
        except redis.RedisError:
            return False

    def start(self):
        wait_until(self._launch, what="the server's port to be free again")

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.connection_pool.disconnect()

    def restart(self):
        self.kill()
        self.start()

    def freeze(self):
        os.kill(self.process.pid, signal.SIGSTOP)

    def thaw(self):
        os.kill(self.process.pid, signal.SIGCONT)
