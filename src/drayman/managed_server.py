"""A private Redis or Valkey server, for development and tests."""


def running_url() -> str | None:
    """The URL of this folder's managed server, if it is running."""
    return None
