"""A user's own pytest run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import redis

GUIDE = Path(__file__).parents[2] / "docs" / "testing.md"

ISOLATION = """
import pytest
from drayman import App

app = App()

@app.task(run_in="process")
def double(n: int) -> int:
    return 2 * n

@pytest.mark.parametrize("n", [1, 2])
def test_starts_empty(drayman_isolate, drayman_url, n):
    open("url", "w").write(drayman_url)
    jobs = drayman_isolate(app)
    jobs.assert_not_enqueued()
    job = double.enqueue(n)
    double.using(delay=600).enqueue(n)
    jobs.run()
    assert job.result(timeout=0) == 2 * n

def test_is_back_where_it_was():
    double.enqueue(3)
"""


def run_pytest(folder, **env):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest"]
    return subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, text=True
    ).stdout


def test_the_guide_works_as_written(tmp_path):
    for name, source in re.findall(r"```python\n# (\S+)\n(.*?)```", GUIDE.read_text(), re.DOTALL):
        (tmp_path / name).write_text(source)
    assert "1 passed" in run_pytest(tmp_path)


def test_app_is_moved_for_each_test_and_the_server_ends_with_the_run(
    tmp_path, app, server, namespace
):
    (tmp_path / "test_isolation.py").write_text(ISOLATION)
    assert "3 passed" in run_pytest(tmp_path, REDIS_URL=server.url, DRAYMAN_NAMESPACE=namespace)
    assert [job.data for job in app.queue().jobs()] == [{"n": 3}]
    assert app.queue().metrics().delayed == 0
    with pytest.raises(redis.ConnectionError):
        redis.Redis.from_url((tmp_path / "url").read_text()).ping()


def test_plugin_loads_nothing_until_it_is_used():
    code = "import sys, drayman.testing.plugin; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name for name in loaded if name.startswith(("drayman", "redis", "msgspec"))}
    assert ours == {"drayman", "drayman.testing", "drayman.testing.plugin"}
