"""The `drayman` command."""


def main() -> None:
    from drayman.cli.commands import run

    run()
