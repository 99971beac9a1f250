import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module", autouse=True)
def one_openmp_thread():
    """On a busy machine, scikit-learn's threads take seconds over these small fits."""
    with threadpool_limits(1, "openmp"):
        yield
