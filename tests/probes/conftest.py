import pytest

from capaudit.probes.captioner import create_task


@pytest.fixture(scope="module")
def task():
    return create_task(training_size=60, test_size=60, stock_size=300)
