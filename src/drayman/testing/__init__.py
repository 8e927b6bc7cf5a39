"""Test the code that enqueues and runs jobs, on a real server that is thrown away afterwards."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from drayman.testing.harness import Harness
else:
    # Loaded on first use, since pytest imports this package into every test run.
    def __getattr__(name):
        if name != "Harness":
            raise AttributeError(f"module 'drayman.testing' has no attribute {name!r}")
        from drayman.testing.harness import Harness

        return Harness


__all__ = ["Harness"]
