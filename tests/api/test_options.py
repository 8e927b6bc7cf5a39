"""Bad options, names and URLs are refused before any server is asked."""

import pickle
import traceback
from datetime import UTC, datetime, timedelta

import pytest

from drayman import App, DraymanError, InvalidOption, InvalidPayload, JobFailed, Unavailable

SOON = datetime(2030, 1, 1, tzinfo=UTC)


def send(to: str = "ada"): ...


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"priorty": 1}, "unknown option 'priorty'. Did you mean 'priority'"),
        ({"priority": "urgent"}, "priority cannot be 'urgent'. Use one of: high, low, normal"),
        ({"priority": 2**31}, "from -2147483648 to 2147483647"),
        ({"priority": -(2**31) - 1}, "from -2147483648 to 2147483647"),
        ({"priority": 1.5}, "priority must be a whole number"),
        ({"priority": True}, "priority must be a whole number"),
        ({"delay": -1}, "delay must be at least 0"),
        ({"delay": float("nan")}, "delay must be at least 0"),
        ({"delay": timedelta.max}, "at most 50 years"),
        ({"delay": "5m"}, "delay must be seconds or a timedelta"),
        ({"at": SOON.replace(tzinfo=None)}, "at got a naive datetime"),
        ({"at": SOON.date()}, "at must be a datetime"),
        ({"at": datetime.max.replace(tzinfo=UTC)}, "before the year 2100"),
        ({"at": SOON, "delay": 1}, "delay and at cannot be used together"),
        ({"expires": 0}, "expires must be more than 0"),
        ({"expires": SOON.replace(tzinfo=None)}, "expires got a naive datetime"),
        ({"timeout": 0}, "timeout must be more than 0"),
        ({"retry": 3}, r"such as Retry\(attempts=5\)"),
        ({"id": ""}, "id must be a non-empty string"),
        ({"id": 123}, "id must be a non-empty string"),
        ({"id": "é" * 129}, "258 bytes long, and the limit is 256"),
        ({"id": "\ud800"}, "not valid Unicode"),
        ({"idempotency_key": b"k"}, "idempotency_key must be a non-empty string"),
        ({"debounce": 1}, "only together with unique"),
        ({"after": "some-id"}, "after takes jobs"),
        ({"queue": "a b"}, "queue name 'a b' is not allowed"),
    ],
)
def test_bad_option_is_refused_alike_by_using_and_add(options, why):
    app = App()
    with pytest.raises(InvalidOption, match=why):
        app.task(send).using(**options)
    with pytest.raises(InvalidOption, match=why):
        app.queue().add("send", **options)


def test_using_leaves_the_task_as_it_was():
    task = App().task(queue="emails")(send)
    assert (task.using(queue="other").queue, task.queue) == ("other", "emails")


def test_none_does_not_move_a_job_out_of_its_queue_or_priority(app):
    task = app.task(queue="emails", priority="high")(send)
    info = task.using(queue=None, priority=None, delay=None).enqueue().info()
    assert (info.queue, info.priority, info.state) == ("emails", 100, "waiting")
    assert app.queue("emails").add("send", queue=None).queue == "emails"


@pytest.mark.parametrize("name", ["", "a/b", "{x}", "*", "a b", "é", "a\n", "#", "a" * 129, 1])
def test_name_outside_the_rule_is_refused(name):
    for use in (App().queue, lambda name: App(namespace=name)):
        with pytest.raises(InvalidOption, match="1 to 128 letters, digits and"):
            use(name)


def generator():
    yield


@pytest.mark.parametrize(
    ("misuse", "why"),
    [
        (lambda app: [app.task(send), app.task(send)], "two tasks are named 'send'"),
        (lambda app: app.task("send"), "must be a function.*name="),
        (lambda app: app.task(generator), "is a generator"),
        (lambda app: app.task(max), "Wrap it in a function"),
        (lambda app: app.task(send, name="a\nb"), "control characters"),
        (lambda app: app.task(send, retries=3), "Did you mean 'retry'"),
        (lambda app: app.task(send, run_in="thread"), "run_in cannot be 'thread'"),
        (lambda app: app.lifespan(send), "cannot be a lifespan"),
        (lambda app: app.middleware(generator), r"def middleware\(job\)"),
        (lambda app: app.enqueue_many([app.task(send)]), r"Use task\.call"),
        (lambda app: app.enqueue_many([App().task(send).call()]), "another App"),
        (lambda app: app.queue().add_many(None), "takes a list of jobs"),
        (lambda app: app.queue().add_many(["send"]), "takes .name, data, options. tuples"),
        (lambda app: app.queue().add_many([{"name": "a", "dat": {}}]), "Did you mean 'data'"),
        (lambda app: app.queue().jobs("faild"), "Did you mean 'failed'"),
        (lambda app: app.queue().jobs(limit=-1), "limit must be a whole number"),
        (lambda app: app.queue().metrics(90_000), "at most 24 hours"),
        (lambda app: app.queue().cleanup(), "needs max_age, max_count or both"),
        (lambda app: app.queue().cleanup(0, states=["waiting"]), "only ended jobs"),
        (lambda app: app.queue().cleanup(0, states=None), "state cannot be None"),
        (lambda app: app.queue().job("a").result(timeout=-1), "timeout must be at least 0"),
        (lambda _: App().queue().add("send"), "no Redis server is set. Set REDIS_URL"),
        (lambda _: App(timeout=0), "timeout must be more than 0"),
        (lambda _: App(max_payload="1MB"), "max_payload must be a whole number"),
    ],
)
def test_misuse_is_named_with_its_remedy(app, misuse, why):
    with pytest.raises(InvalidOption, match=why):
        misuse(app)


@pytest.mark.parametrize("data", [[1], "text", {1: 2}, {"\ud800": 1}, {"at": SOON}])
def test_data_by_name_must_be_a_json_object(data):
    with pytest.raises(InvalidPayload, match="send"):
        App().queue().add("send", data)


@pytest.mark.parametrize(
    ("url", "why"),
    [
        (b"redis://:hunter2@localhost", "must be a string"),
        (":hunter2@localhost:6379", "known scheme"),
        ("http://:hunter2@localhost", "known scheme"),
        ("redis://:hunter2@", "names no server"),
        ("unix://:hunter2@", "names no server"),
        ("redis://user:hunter2", "bad host or port"),
        ("redis://:hunter2@localhost:99999", "bad host or port"),
        ("redis://:hunter2@local..host", "bad host or port"),
        ("redis://:hunter2/x@localhost", "percent-encode"),
        ("redis://:12/hunter2@localhost", "percent-encode"),
        ("redis://:x#hunter2@localhost", "percent-encode"),
        ("redis://:x@hunter2?a=b@localhost", "percent-encode"),
        ("redis://user:?hunter2=x@localhost", "percent-encode"),
        ("redis://:[hunter2]@localhost", "percent-encode"),
        ("unix://user:/hunter2@/tmp/socket", "percent-encode"),
        ("redis://:hunter2@localhost/jobs", "database number"),
        ("redis://localhost?password=hunter2&colour=red", "unknown option 'colour'"),
        ("redis://:hunter2@localhost?db=x", "db"),
        ("redis://:hunter2@localhost?protocol=4", "protocol must be 2 or 3"),
        ("redis://:hunter2@localhost?socket_timeout=-1", "socket_timeout must be more than 0"),
        ("redis://:hunter2@localhost?socket_timeout=nan", "socket_timeout must be more than 0"),
    ],
)
def test_bad_url_is_refused_without_showing_its_password(url, why):
    with pytest.raises(InvalidOption, match=why) as caught:
        App(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_errors_cross_processes_with_their_details():
    outage = pickle.loads(pickle.dumps(Unavailable("away", True, ["a"])))
    failure = pickle.loads(pickle.dumps(JobFailed("failed", "a", "why")))
    assert (str(outage), outage.maybe_stored, outage.job_id) == ("away", True, "a")
    assert (failure.job_id, failure.reason) == ("a", "why")
    assert isinstance(failure, DraymanError)
