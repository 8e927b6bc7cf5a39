"""Deliver webhooks for many tenants: fairly, in order, and backing off from one that asks.

Run `python examples/webhooks.py`, with REDIS_URL set or `drayman dev` running in this folder.
"""

import json
import threading
from contextlib import closing
from dataclasses import asdict, dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from drayman import App, GiveUp, Retry, Snooze, Worker, current_job

app = App()


@dataclass
class Event:
    tenant: str
    number: int


@app.task(queue="webhooks", retry=Retry(attempts=8), timeout=30)
def deliver(address: str, event: Event) -> None:
    with closing(HTTPConnection(address, timeout=10)) as connection:
        # A job may run twice, and its id lets the receiver tell.
        headers = {"Content-Type": "application/json", "Idempotency-Key": current_job().id}
        connection.request("POST", "/hook", json.dumps(asdict(event)), headers)
        reply = connection.getresponse()
    if reply.status == 429:
        # This costs no attempt, and holds back this tenant alone, on every worker.
        raise Snooze(int(reply.headers.get("Retry-After", 60)), hold="group")
    if reply.status >= 500:
        raise ConnectionError(f"{address} answered {reply.status}")
    if reply.status >= 300:
        raise GiveUp(f"{address} answered {reply.status}")


class Receiver(BaseHTTPRequestHandler):
    """Stands in for the tenants' servers. Globex refuses its first request."""

    globex_has_refused = False

    def do_POST(self) -> None:
        event = Event(**json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        status = 204
        if event.tenant == "globex" and not Receiver.globex_has_refused:
            Receiver.globex_has_refused, status = True, 429
        print(f"{status} {event.tenant} #{event.number}\n", end="")
        self.send_response_only(status)
        self.send_header("Retry-After", "2")
        self.end_headers()


def main() -> None:
    receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    address = f"127.0.0.1:{receiver.server_port}"

    app.queue("webhooks").configure(group_ordered=True, group_rate_limit="50/s")
    # Acme's burst is first in line, and still the others get every third turn.
    jobs = app.enqueue_many(
        deliver.using(group=tenant).call(address, Event(tenant, number))
        for tenant, count in {"acme": 20, "globex": 3, "initech": 3}.items()
        for number in range(1, count + 1)
    )

    # In production, this is `drayman worker webhooks:app --concurrency 2`.
    Worker(app, concurrency=2).run(burst=True)
    print(f"delivered {sum(job.info().state == 'completed' for job in jobs)} of {len(jobs)}")


if __name__ == "__main__":
    main()
