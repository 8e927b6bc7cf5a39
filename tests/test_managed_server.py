import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
import redis

from drayman import App, InvalidOption, Unavailable
from drayman.managed_server import ManagedServer, running_url
from rig.processes import descendants, has_ended, wait_for_end
from rig.waiting import wait_until

OWNER = """
import os, sys, time
from pathlib import Path
from drayman.managed_server import ManagedServer

with ManagedServer(Path.cwd(), durable="throwaway" not in sys.argv):
    fork = os.fork() if "fork" in sys.argv else -1
    if fork:
        print(f"serving {fork}", flush=True)
    time.sleep(100)
"""


def ask(url, *command):
    with redis.Redis.from_url(url, protocol=2, decode_responses=True) as client:
        return client.execute_command(*command)


def process_of(url):
    return psutil.Process(ask(url, "INFO")["process_id"])


def put_program(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.fixture
def start_owner(project):
    def start(*arguments):
        owner = project.spawn("-c", OWNER, *arguments)
        owner.wait_for_log("serving")
        return owner

    return start


@pytest.mark.redis_py
def test_server_is_on_loopback_and_keeps_everything(tmp_path):
    with ManagedServer(tmp_path) as server, redis.Redis.from_url(server.url) as client:
        assert client.config_get("bind", "appendonly", "maxmemory-policy") == {
            "bind": "127.0.0.1",
            "appendonly": "yes",
            "maxmemory-policy": "noeviction",
        }


def test_password_is_needed_and_no_other_user_can_learn_it(tmp_path):
    (tmp_path / ".drayman").mkdir(mode=0o755)
    with ManagedServer(tmp_path) as server:
        address, process = urlsplit(server.url), process_of(server.url)
        with pytest.raises(redis.AuthenticationError):
            ask(f"redis://127.0.0.1:{address.port}", "PING")
        assert address.password not in " ".join(process.cmdline() + process.parent().cmdline())
        for path in [tmp_path / ".drayman", *(tmp_path / ".drayman").rglob("*")]:
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_git_ignores_its_files(tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    with ManagedServer(tmp_path):
        assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_app_in_the_folder_finds_it_only_while_it_runs(tmp_path):
    with ManagedServer(tmp_path) as server:
        app = App()
        job = app.queue().add("greet")
        assert running_url() == server.url
        assert job.info().name == "greet"
        app.close()
        process = process_of(server.url)
    assert has_ended(process)
    with pytest.raises(InvalidOption, match="no Redis server is set"):
        App().queues()


def test_data_and_url_last_and_a_throwaway_server_disturbs_neither(tmp_path):
    folder = tmp_path / "a folder with 'quotes' and ü"
    with ManagedServer(folder) as first:
        ask(first.url, "SET", "kept", "yes")
    for _ in range(2):
        with ManagedServer(folder, durable=False) as throwaway:
            assert ask(throwaway.url, "DBSIZE") == 0
            ask(throwaway.url, "SET", "kept", "no")
            ask(throwaway.url, "SAVE")
    with ManagedServer(folder) as again:
        assert ask(again.url, "GET", "kept") == "yes"
        # Another test may have been given the port in the meantime, but not the password.
        assert urlsplit(again.url).password == urlsplit(first.url).password


def test_it_moves_when_its_old_port_is_taken(tmp_path):
    with ManagedServer(tmp_path) as first:
        pass
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        taken = squatter.getsockname()[1]
        last_url = first.url.replace(f":{urlsplit(first.url).port}/", f":{taken}/")
        (tmp_path / ".drayman/last-url").write_text(last_url)
        with ManagedServer(tmp_path) as moved:
            assert urlsplit(moved.url).port != taken
            assert ask(moved.url, "PING")


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_it_ends_when_its_owner_is_killed_and_loses_nothing(start_owner, tmp_path, kill):
    owner = start_owner()
    ask(running_url(), "SET", "kept", "yes")
    processes = descendants(owner.pid)
    kill(owner.pid, signal.SIGKILL)
    wait_for_end(processes)
    assert running_url() is None
    with ManagedServer(tmp_path) as server:
        assert ask(server.url, "GET", "kept") == "yes"


def test_fork_of_a_killed_owner_does_not_keep_it_alive(start_owner):
    owner = start_owner("fork")
    wait_until(lambda: owner.output.endswith("\n"))
    fork = psutil.Process(int(owner.output.split()[-1]))
    try:
        server = process_of(running_url())
        owner.signal(signal.SIGKILL)
        wait_for_end([server])
        wait_until(lambda: running_url() is None)
    finally:
        fork.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux signals a parent's death")
def test_it_ends_when_its_guardian_is_killed_too(start_owner):
    owner = start_owner()
    server = process_of(running_url())
    server.parent().kill()
    owner.kill()
    wait_for_end([server])


def test_files_left_by_a_power_cut_are_not_taken_for_a_server(start_owner, tmp_path):
    owner = start_owner("throwaway")
    server = process_of(running_url())
    guardian = server.parent()
    guardian.suspend()
    for process in (server, guardian, owner):
        process.kill()
    wait_for_end([server, guardian])
    assert (tmp_path / ".drayman/owner").exists()
    assert running_url() is None
    with ManagedServer(tmp_path) as again:
        assert running_url() == again.url
        assert not list(tmp_path.glob(".drayman/scratch*"))


def test_second_server_in_a_folder_is_refused_and_the_first_goes_on(tmp_path):
    with ManagedServer(tmp_path) as first:
        with pytest.raises(Unavailable, match=f"already running .* process {os.getpid()}"):
            ManagedServer(tmp_path).__enter__()
        assert running_url() == first.url
        assert ask(first.url, "PING")


def test_missing_program_gives_this_systems_install_line(tmp_path, monkeypatch):
    put_program(tmp_path / "bin", "brew", "exit 1")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(Unavailable, match=r"on PATH\. Install one: brew install valkey$"):
        ManagedServer(tmp_path).__enter__()
    assert not (tmp_path / ".drayman").exists()


def test_old_program_is_refused_unless_there_is_a_newer_one(tmp_path, monkeypatch):
    real = shutil.which("valkey-server") or shutil.which("redis-server")
    put_program(tmp_path / "bin", "valkey-server", "echo Server v=6.2.14 sha=00000000:0")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(Unavailable, match=r"is version 6\.2, .* 7\.0 or later.* install .*valkey"):
        ManagedServer(tmp_path).__enter__()
    put_program(tmp_path / "bin", "redis-server", f'exec "{real}" "$@"')
    with ManagedServer(tmp_path) as server:
        assert ask(server.url, "PING")


def test_damaged_data_is_reported_and_left_in_place(tmp_path):
    with ManagedServer(tmp_path):
        pass
    [log] = tmp_path.glob(".drayman/data/**/*.incr.aof")
    log.write_text("not a log\n")
    with pytest.raises(Unavailable, match=r"did not start: .*append only file.* delete .*data"):
        ManagedServer(tmp_path).__enter__()
    assert log.read_text() == "not a log\n"
    assert running_url() is None


def test_folder_that_cannot_be_written_is_reported(tmp_path):
    (tmp_path / ".drayman").write_text("a file")
    with pytest.raises(Unavailable, match=r"cannot run a server in .*\.drayman"):
        ManagedServer(tmp_path).__enter__()
    assert running_url() is None
