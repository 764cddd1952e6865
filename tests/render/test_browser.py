"""The page in headless Chromium."""

import shutil

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED
from synthetic import log, table, transformer

import tidlperf

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="module")
def report_page(tmp_path_factory):
    folder, net = tmp_path_factory.mktemp("page"), transformer(64)
    net.layers[12].name = '</script><img src="x" onerror="console.error(1)">'
    cycles = net.cycles()
    cycles[12] *= 30
    return tidlperf.load(log(cycles), model=net.write(folder), soc="tda4vm").save(folder / "report.html")


@pytest.fixture
def visit(browser):
    problems, contexts = [], []

    def open_page(path, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def shown_ids(page):
    return page.locator("#layers tbody tr:visible th").all_inner_texts()


def test_the_table_sorts_and_filters(visit, report_page):
    page = visit(report_page)
    assert shown_ids(page)[0] == "12"
    page.click("#layers thead button:text-is('Layer')")
    assert shown_ids(page)[:11] == [str(n) for n in range(1, 12)]
    page.click("#layers thead button:text-is('Cycles')")
    assert shown_ids(page)[0] == "12"
    page.keyboard.press("Enter")
    assert shown_ids(page)[-1] == "12"
    page.fill("#table-filter", "b3/soft")
    assert shown_ids(page) == ["31"]


def test_a_finding_a_row_and_a_node_select_one_another(visit, report_page):
    page = visit(report_page)
    for start in (".finding a", "#layer-0-12 td >> nth=2", "#graph-folded [data-key='layer-0-12']"):
        page.click(start)
        assert (
            page.locator(".finding.chosen, #layer-0-12.chosen, #graph-folded .chosen[data-key='layer-0-12']").count()
            == 3
        )
        assert all(text in page.inner_text("#details") for text in ("Layer 12", "</script><img", "kernelOnlyCycles"))
        page.keyboard.press("Escape")
        assert page.locator(".chosen").count() == 0


def test_a_box_lists_its_layers_by_keyboard(visit, report_page):
    page = visit(report_page)
    page.focus("#graph-folded [data-key='box-0-2']")
    page.keyboard.press("Enter")
    page.click("#details a:text-is('2')")
    assert page.inner_text("#details-title") == "Layer 2"
    assert page.get_attribute(".node.chosen", "data-key") == "box-0-2"


def test_the_graph_zooms_pans_searches_and_unfolds(visit, report_page):
    page = visit(report_page)

    def view():
        return [float(n) for n in page.get_attribute("#graph-folded svg", "viewBox").split()]

    whole = view()
    page.click("[data-zoom=in]")
    zoomed = view()
    assert zoomed[2] < whole[2]
    box = page.locator("#graph-folded").bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 120, box["y"] + 20)
    page.mouse.up()
    assert view()[0] < zoomed[0]
    page.click("[data-zoom=fit]")
    assert view() == whole
    page.click("#graph-toggle")
    page.fill("#graph-search", "b7/softmax")
    page.keyboard.press("Enter")
    assert page.get_attribute("#graph-whole .found.chosen", "data-key") == "layer-0-63"
    assert not page.is_visible("#graph-folded")


def test_it_is_complete_without_javascript(visit, report_page):
    page = visit(report_page, java_script_enabled=False)
    assert len(shown_ids(page)) == 65
    assert all(
        page.is_visible(part) for part in ("#graph-folded svg", "#order svg", "#expected svg", ".finding", "#folds")
    )
    assert not page.is_visible("#table-filter")


def test_a_narrow_dark_window(visit, report_page):
    page = visit(report_page, viewport={"width": 380, "height": 700}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 30)"


def test_the_page_of_a_diff(visit, tmp_path):
    sides = (tidlperf.load(folder / DEMO_TRACE.name, model=folder) for folder in (DEMO, FIXED))
    page = visit(tidlperf.diff(*sides).save(tmp_path / "diff.html"))
    page.click("#layer-0-25 td >> nth=1")
    assert "added" in page.inner_text("#details")
    assert page.is_visible("#waterfall svg")


def test_a_long_table_shows_its_first_rows_and_sorts_them_all(visit, tmp_path):
    page = visit(tidlperf.load(table({i: 1000 + i for i in range(1, 451)}, 9)).save(tmp_path / "long.html"))
    assert (len(shown_ids(page)), shown_ids(page)[0]) == (400, "450")
    page.click("#layers thead button:text-is('Layer')")
    assert shown_ids(page)[0] == "1"
    page.click("#table-all")
    assert len(shown_ids(page)) == 450
