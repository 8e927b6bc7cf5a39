import pytest

# Much of the checking is in modules that are not tests, whose failures should show values too.
pytest.register_assert_rewrite("store")
