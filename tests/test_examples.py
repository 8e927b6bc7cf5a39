import re
from pathlib import Path

from drayman.managed_server import ManagedServer

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(project, name, **env):
    process = project.spawn(EXAMPLES / name, env={"STALL_THRESHOLD_MS": "30000", **env})
    assert process.wait(90) == 0
    return process.output


def test_webhooks_are_delivered_fairly_and_in_order_and_a_429_holds_back_one_tenant(app, project):
    output = run(project, "webhooks.py")
    assert "delivered 26 of 26" in output
    requests = re.findall(r"^(\d{3}) (\w+) #(\d+)$", output, re.MULTILINE)

    def of(tenant):
        return [(int(status), int(n)) for status, name, n in requests if name == tenant]

    assert of("acme") == [(204, n) for n in range(1, 21)]
    assert of("globex") == [(429, 1), (204, 1), (204, 2), (204, 3)]
    jobs = sorted(app.queue("webhooks").jobs("completed", limit=26), key=lambda job: job.started_at)
    groups = [job.group for job in jobs]
    assert groups.index("initech") <= 2
    refused, accepted = jobs[groups.index("globex")].history
    assert (accepted.started_at - refused.ended_at).total_seconds() >= 2
    assert any(refused.ended_at < job.started_at < accepted.started_at for job in jobs)
    assert {job.attempts for job in jobs} == {1}


def test_report_is_built_from_its_parts_and_uploaded_once_despite_a_retry(app, project):
    output = run(project, "report.py")
    assert "Sales\nnorth     242.75\nsouth     329.99\nwest       75.10\ntotal     647.84" in output
    (job,) = app.queue("reports").jobs("completed", search="ada@")
    assert (job.attempts, output.count("uploading"), output.count("mailing")) == (2, 1, 1)
    assert f"published {job.result}" in output


def test_example_finds_the_folders_managed_server(app, project):
    with ManagedServer(project.folder, durable=False):
        assert "published /reports/" in run(project, "report.py", REDIS_URL="")
    assert app.queues() == []
