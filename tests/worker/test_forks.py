"""A handler may start and terminate processes of its own."""

import pytest

TASKS = """
import multiprocessing, signal

@app.task(run_in=RUN_IN, retry=Retry(attempts=1))
def fork_and_terminate() -> list[int]:
    codes = []
    for _ in range(5):
        process = multiprocessing.get_context("fork").Process(target=time.sleep, args=(20,))
        process.start()
        process.terminate()
        process.join()
        codes.append(process.exitcode)
    mark("done")
    return codes

if __name__ == "__main__":
    Worker(app).run()
"""


@pytest.mark.parametrize("where", ["thread", "process", "embedded"])
def test_terminating_a_fork_ends_it_and_not_the_worker(project, where):
    tasks = project.write(TASKS.replace("RUN_IN", "'process'" if where == "process" else "None"))
    worker = project.spawn("tasks.py") if where == "embedded" else project.start_worker()
    for _ in range(2):
        assert tasks.fork_and_terminate.enqueue().result(timeout=30) == [-15] * 5
    assert len({mark["pid"] for mark in project.marks("done")}) == 1
    assert worker.stop() == 0
