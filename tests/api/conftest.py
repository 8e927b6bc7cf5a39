import asyncio

import pytest

from drayman import App, GiveUp
from drayman.testing import Harness


class _Twins:
    """Stands for an object, and calls the async twin of each method that is asked of it."""

    def __init__(self, target):
        self._target = target

    def __getattr__(self, name):
        twin = getattr(self._target, f"a{name}")
        return lambda *args, **kwargs: asyncio.run(twin(*args, **kwargs))


@pytest.fixture(params=["sync", "async"])
def via(request):
    """`via(queue).pause()` runs the test once with `pause` and once with `apause`."""
    return _Twins if request.param == "async" else lambda target: target


@pytest.fixture
def harness(app):
    """The app has two tasks: `echo` returns its value, and `refuse` fails for good."""

    @app.task
    async def echo(value=None):
        return value

    @app.task
    async def refuse(why: str = "no") -> None:
        raise GiveUp(why)

    return Harness(app)


@pytest.fixture
def queue(app):
    return app.queue()


@pytest.fixture
def connect(namespace):
    """Makes further apps, by default in the same namespace as `app`."""
    apps = []

    def connect(url, **options):
        apps.append(App(url, **{"namespace": namespace, **options}))
        return apps[-1]

    yield connect
    for app in apps:
        app.close()
