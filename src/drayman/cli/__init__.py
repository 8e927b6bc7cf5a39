"""The `drayman` command."""


def main() -> None:
    from drayman.cli.main import cli

    cli(prog_name="drayman")
