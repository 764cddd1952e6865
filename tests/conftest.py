import functools
import gc
import sys

import pytest
import typer.testing

from tidlperf.render import dot, layout


def pytest_addoption(parser):
    parser.addoption("--firefox", action="store_true", help="run the browser tests in Firefox; install .[test,firefox]")


def pytest_collection_finish():
    # The libraries and the collected tests live to the end, and looking through them again is a large part of the time.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True, scope="session")
def _nothing_is_built_twice():
    """typer would build every command anew for each call, and half the graphs that tests draw are repeats."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.testing, "_get_command", functools.cache(typer.main.get_command), raising=False)
        lay_out = functools.cache(layout.lay_out)
        patch.setattr(layout, "lay_out", lay_out)
        patch.setattr(dot, "lay_out", lay_out)
        yield


@pytest.fixture(autouse=True)
def _no_figure_stays_open():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
