from pathlib import Path

import pytest
from harness import GRAFT


@pytest.fixture(scope="session")
def graft() -> Path:
    """The compiler."""
    assert GRAFT.exists(), f"{GRAFT} is missing; run ./dev build"
    return GRAFT
