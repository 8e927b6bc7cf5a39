"""A private Redis or Valkey server, for development and tests."""

from drayman.managed_server.home import running_url
from drayman.managed_server.server import ManagedServer

__all__ = ["ManagedServer", "running_url"]
