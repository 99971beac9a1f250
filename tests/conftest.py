import os
import signal

import pytest

import classwise as cw
from tests.made_up import applicants

os.environ["MPLBACKEND"] = "agg"  # On a desktop, each plot would open a window.


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell starts background jobs with Ctrl-C ignored, and the tests of it would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def full_run():
    """Every family, on the made-up applicants."""
    return cw.train(applicants(), "approved", folds=4, time_limit=600)
