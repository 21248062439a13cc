"""`pytest -p breakerd.pytest_plugin` keeps a whole run from any service, and gives each test closed, empty breakers."""

from collections.abc import Iterator

import pytest

from .testing import Isolation, isolate


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Runs before any conftest.py can import the application."""
    early_config.add_cleanup(isolate().close)


@pytest.fixture(autouse=True)
def breakers() -> Iterator[Isolation]:
    """Has force_open, force_closed and reset, which reach the application's own breakers by name."""
    with isolate() as isolation:
        yield isolation
