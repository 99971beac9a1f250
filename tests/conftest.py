import pytest

import classwise as cw
from tests.made_up import applicants


@pytest.fixture(scope="session")
def full_run():
    """Every family, on the made-up applicants."""
    return cw.train(applicants(), "approved", folds=4, time_limit=600)
