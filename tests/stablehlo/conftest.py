import pytest
from jax_harness import Harness


@pytest.fixture
def harness(graft, tmp_path):
    return Harness(graft, tmp_path)
