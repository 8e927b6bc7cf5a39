"""Build a report from parts that run side by side, then publish it in steps that run once.

Run `python examples/report.py`, with REDIS_URL set or `drayman dev` running in this folder.
"""

import asyncio
from dataclasses import dataclass
from decimal import Decimal

from drayman import App, Retry, Worker, current_job, gather

app = App()

SALES = {
    "north": ["120.50", "80.00", "42.25"],
    "south": ["310.00", "19.99"],
    "west": ["75.10"],
}


@dataclass
class Total:
    region: str
    revenue: Decimal


@app.task(queue="analytics")
def add_up(region: str) -> Total:
    return Total(region, sum(map(Decimal, SALES[region]), Decimal()))


@app.task(queue="reports")
def render(totals: list[Total], title: str) -> str:
    rows = [*totals, Total("total", sum((total.revenue for total in totals), Decimal()))]
    return "\n".join([title, *(f"{row.region:<8}{row.revenue:>8}" for row in rows)])


@app.task(queue="reports", retry=Retry(attempts=3, delay=0.2))
def publish(report: str, to: str) -> str:
    job = current_job()
    # When the mail fails, the next attempt gets the saved link and does not upload again.
    link = job.step("upload", upload, report)
    job.step("mail", mail, to, link)
    return link


def upload(report: str) -> str:
    print(f"uploading:\n{report}")
    return f"/reports/{current_job().id}.txt"


def mail(to: str, link: str) -> None:
    """Stands in for a mail server that is down at first."""
    if current_job().attempt == 1:
        raise ConnectionError("the mail server is away")
    print(f"mailing {link} to {to}")


async def main() -> None:
    parts = gather(add_up.call(region) for region in SALES)
    job = await parts.then(render, title="Sales").then(publish, to="ada@example.com").aenqueue()

    # In production, this is `drayman worker report:app --concurrency 4`.
    async with Worker(app, concurrency=4):
        print(f"published {await job.aresult(timeout=60)}")


if __name__ == "__main__":
    asyncio.run(main())
