"""Finding a server program that is new enough, or saying how to get one."""

import re
import shutil
import subprocess
import sys

from drayman.errors import Unavailable

_OLDEST = (7, 0)
_INSTALL_LINES = {
    "apt-get": "sudo apt-get install redis-server",
    "dnf": "sudo dnf install valkey",
    "pacman": "sudo pacman -S valkey",
    "apk": "sudo apk add valkey",
    "zypper": "sudo zypper install valkey",
    "brew": "brew install valkey",
}
_FROM_CONDA = "conda install -c conda-forge valkey-server"


def _install_line(*, but_for: str = "") -> str:
    if sys.platform == "darwin":
        return _INSTALL_LINES["brew"]
    managers = (name for name in _INSTALL_LINES if name != but_for and shutil.which(name))
    return _INSTALL_LINES.get(next(managers, ""), _FROM_CONDA)


def _version(program: str) -> tuple[int, int] | None:
    try:
        said = subprocess.run([program, "--version"], capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = re.search(rb"v=(\d+)\.(\d+)", said)
    return (int(match[1]), int(match[2])) if match else None


def find_program() -> str:
    problem = None
    for program in filter(None, map(shutil.which, ("valkey-server", "redis-server"))):
        version = _version(program)
        if version and version >= _OLDEST:
            return program
        what = f"is version {version[0]}.{version[1]}" if version else "does not tell its version"
        problem = f"{program} {what}"
    if problem:
        # A release of Debian or Ubuntu never moves to a newer server.
        raise Unavailable(
            f"{problem}, and Drayman needs 7.0 or later. "
            f"Install a newer one: {_install_line(but_for='apt-get')}"
        )
    raise Unavailable(
        f"neither valkey-server nor redis-server is on PATH. Install one: {_install_line()}"
    )
