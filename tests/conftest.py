import gc
import sys

import pytest


def pytest_addoption(parser):
    parser.addoption("--firefox", action="store_true", help="run the browser tests in Firefox; install .[test,firefox]")


def pytest_collection_finish():
    # The libraries and the collected tests live to the end, and looking through them again is a large part of the time.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def _no_figure_stays_open():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
