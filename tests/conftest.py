import os
import signal
from contextlib import ExitStack
from functools import cache

import pytest

import classwise as cw
from tests import browsers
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


@pytest.fixture(scope="session")
def opened_browser():
    """Gives each browser in each colour scheme, which is opened once."""
    with ExitStack() as stack:
        yield cache(lambda name, dark: stack.enter_context(browsers.open_browser(name, dark)))


@pytest.fixture(params=list(browsers.PROGRAMS))
def browser_name(request):
    if not browsers.find(request.param) and not os.environ.get("CI"):
        pytest.skip(f"This test needs {request.param} and its driver, which .ci/run installs.")
    return request.param


@pytest.fixture
def browser(opened_browser, browser_name):
    """Chromium and then Firefox, with a light colour scheme, as wide as a laptop."""
    browsers.set_viewport(browser := opened_browser(browser_name, False), 1280, 720)
    return browser
