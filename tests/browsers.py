"""Chromium and Firefox from the PATH, headless and off the network, driven by Selenium."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from selenium import webdriver

# The names that each browser goes by, and its driver.
PROGRAMS = {
    "chromium": (("chromium",), "chromedriver"),
    "firefox": (("firefox-esr", "firefox"), "geckodriver"),
}
_CHROMIUM_FLAGS = (
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--no-proxy-server", "--hide-scrollbars"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def find(name):
    """Return the paths of a browser and of its driver, or None if either is missing."""
    programs, driver = PROGRAMS[name]
    paths = next(filter(None, map(shutil.which, programs)), None), shutil.which(driver)
    return paths if all(paths) else None


@contextmanager
def open_browser(name, dark=False) -> Iterator[webdriver.Remote]:
    """Yield a browser on a system whose colour scheme is light, or `dark`."""
    if not (paths := find(name)):
        raise FileNotFoundError(f"{name} and {PROGRAMS[name][1]} must be on the PATH.")
    if name == "chromium":
        start, service = webdriver.Chrome, webdriver.ChromeService
        options = webdriver.ChromeOptions()
        for flag in (*_CHROMIUM_FLAGS, f"--blink-settings=preferredColorScheme={int(not dark)}"):
            options.add_argument(flag)
    else:
        start, service = webdriver.Firefox, webdriver.FirefoxService
        options = webdriver.FirefoxOptions()
        options.add_argument("-headless")
        for key, value in (_FIREFOX_PREFERENCES | {"ui.systemUsesDarkTheme": int(dark)}).items():
            options.set_preference(key, value)
    options.binary_location, options.enable_bidi = paths[0], True
    # Given both paths, Selenium downloads nothing and reports to no one.
    with start(options, service(paths[1])) as browser:
        yield browser


def set_viewport(browser, width, height):
    """Size the page itself, which can be narrower than any window."""
    viewport = {"width": width, "height": height}
    browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=viewport)
