"""Cases that are too rare for the state machine to meet in every run."""

from store.stored_jobs import read_states
from store.tour import ERROR, Hand

from drayman.model.claim import Outcome


def test_expired_job_does_not_use_up_its_groups_rate_limit(app):
    queue, hand = app.queue("main"), Hand(app, "main")
    queue.configure(group_rate_limit="1/d")
    queue.add("task", group="g", expires=3600)
    live = queue.add("task", group="g")
    hand.skip(7200)
    assert [claim.id for claim in hand.claim(1)] == [live.id]


def test_job_is_listed_once_while_a_cancelled_one_of_the_same_id_is_stopping(app):
    queue, hand = app.queue("main"), Hand(app, "main")
    old = queue.add("task", id="a")
    hand.claim(1)
    assert old.cancel()
    assert old.discard()
    queue.add("task", id="a")
    hand.claim(1)
    assert [job.id for job in queue.jobs("active")] == ["a"]


def test_claim_with_two_outcomes_in_one_exchange_is_settled_once(app, server):
    job, hand = app.queue("main").add("task"), Hand(app, "main")
    [claim] = hand.claim(1)
    outcomes = [
        Outcome("retrying", claim.id, claim.token, text=ERROR, delay=3_600_000_000),
        Outcome("completed", claim.id, claim.token, took=1),
    ]
    assert hand.exchange(0, outcomes).verdicts == {1: "lost"}
    assert read_states(server.client, app, "main") == {job.id: ["delayed"]}
