"""The page in headless Chromium, or with `--firefox` in the system's own Firefox."""

import re
import shutil
import subprocess

import pytest
from helpers import DEMO, DEMO_TRACE, FIXED, GUIDE, base, partition, write
from synthetic import Net, chain, loaded, log, start_up, table, transformer

import tidlperf

pytestmark = pytest.mark.any_version
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 400, "height": 700}
OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
}


@pytest.fixture(scope="module")
def browser(pytestconfig):
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("firefox-esr", "firefox") if pytestconfig.getoption("firefox") else ("chromium",)
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"{names[-1]} is not on PATH")
    with playwright.sync_playwright() as driver:
        if "chromium" in names:
            yield driver.chromium.launch(executable_path=program, args=FLAGS)
        else:  # this channel speaks WebDriver BiDi, and so needs no patched build
            yield driver.firefox.launch(channel="moz-firefox", executable_path=program, firefox_user_prefs=OFFLINE)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder, net = tmp_path_factory.mktemp("pages"), transformer(64)
    net.layers[12].name = '</script><img src="x" onerror="console.error(1)">'
    cycles = net.cycles()
    cycles[12] *= 30
    demo, fixed = (tidlperf.load(own / DEMO_TRACE.name, model=own, budget_ms=2) for own in (DEMO, FIXED))
    nodes = [(name, "MaxPool" if name == "qpool" else "Conv", "kernel too wide") for name in ("a", "qpool", "c")]
    late = cycles | {62: cycles[62] * 4}
    nets = {"detector": chain(7, prefix="backbone/conv"), "depth": chain(5, prefix="encoder/conv")}
    both = "".join(map(loaded, nets)) + log(*(own.cycles() for own in nets.values()), announce=False)
    wide = chain(7)
    for layer in wide.layers:
        layer.bits = 16
    reports = {
        "late": tidlperf.diff(log(cycles, frames=10), log(late, frames=10), model=net.write(folder / "late")),
        "two": tidlperf.load(both, model=[own.write(folder / name) for name, own in nets.items()]),
        "history": tidlperf.compare([tidlperf.load(log(base(4), seed=n), label=f"night-{n}") for n in range(8)]),
        "hostile": tidlperf.load(log(cycles), model=net.write(folder / "hostile"), soc="tda4vm"),
        "demo": demo,
        "wide": tidlperf.load(log(wide.cycles()), model=wide.write(folder / "wide"), soc="tda4vm", budget_ms=0.01),
        "work": tidlperf.load(net.write(folder / "work", ["layer_info", "netlog"])),
        "diff": tidlperf.diff(demo, fixed),
        "arm": tidlperf.load(
            start_up(2, 2, 4) + log(base(4), base(6, 1), announce=False),
            model=partition(folder / "arm", [(0,), (2,)], nodes),
        ),
    }
    around = '<!DOCTYPE html><meta charset="utf-8"><div style="height:450px"></div>{}<div style="height:900px"></div>'
    notebook = write(folder / "notebook.html", around.format(demo.explore()._repr_html_()))
    return {name: report.save(folder / f"{name}.html") for name, report in reports.items()} | {"notebook": notebook}


@pytest.fixture
def emulation(pytestconfig):
    if pytestconfig.getoption("firefox"):
        pytest.skip("playwright cannot make a stock Firefox emulate paper, dark mode or no JavaScript")


@pytest.fixture
def visit(browser):
    problems, contexts = [], []

    def open_page(path, address="", **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or problems.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.set_default_timeout(15_000)
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def shown_ids(page):
    return page.locator("#layers tbody tr:visible th").all_inner_texts()


def node(key):
    return f".view[open] .node:not(.stub)[data-key='{key}']"


def click(page, selector):
    """With the mouse itself: in Firefox, playwright's own scrolling misses the parts of a drawing."""
    scrolled_to = """own => {
        const frame = own.closest('.canvas');
        (frame ?? own).scrollIntoView({ block: 'center' });
        frame?.scrollBy(0, own.getBoundingClientRect().top - frame.getBoundingClientRect().top - 50);
        const box = own.getBoundingClientRect();
        return [box.x + box.width / 2, box.y + box.height / 2];
    }"""
    page.mouse.click(*page.eval_on_selector(selector, scrolled_to))


def title(page):
    return page.inner_text("#details-title")


def is_inside(page, inner, outer):
    own, frame = (page.locator(selector).bounding_box() for selector in (inner, outer))
    return (
        frame["y"] <= own["y"] and own["y"] + own["height"] <= frame["y"] + frame["height"] + 1 and own["height"] > 15
    )


def wait_until_seen(page, *locators):
    """Each is wholly in the window, and neither cut off nor covered. A frame scrolls its parent a moment later."""
    uncovered = """own => {
        const box = own.getBoundingClientRect();
        const onTop = (share) => document.elementFromPoint(box.x + box.width / 2, box.y + share * box.height);
        return own.contains(onTop(0.2)) && own.contains(onTop(0.8));
    }"""

    def is_seen(locator):
        box = locator.bounding_box()
        return -1 <= box["y"] <= page.viewport_size["height"] - box["height"] + 1 and locator.evaluate(uncovered)

    for _ in range(30):
        if not (unseen := [locator for locator in locators if not is_seen(locator)]):
            break
        page.wait_for_timeout(100)
    assert unseen == []


def smallest_pixels(page, texts):
    sizes = """all => all.map(own => {
        const { a, b } = own.getScreenCTM();
        return parseFloat(getComputedStyle(own).fontSize) * Math.hypot(a, b);
    })"""
    return min(page.eval_on_selector_all(texts, sizes))


@pytest.mark.parametrize("name", ["demo", "notebook"])
@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_whatever_is_selected_comes_into_view_with_its_details(name, viewport, visit, pages):
    page = visit(pages[name], viewport=viewport)
    within = page.frame_locator("iframe") if name == "notebook" else page
    for start, layer in (
        ("#details-first a", 25),
        (".icicle [href='#layer-0-27']", 27),
        ("#layer-0-1 td:visible", 1),
        ("#details dt:text-is('Consumers') + dd a", 2),
    ):
        within.locator(start).first.click()
        assert within.locator("#details-title").inner_text() == f"Layer {layer}"
        wait_until_seen(page, within.locator(node(f"layer-0-{layer}")), within.locator("#details"))
    assert ("#" in page.url) == (name == "demo")


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_an_address_a_link_and_find_bring_a_layer_into_view(viewport, visit, pages):
    page = visit(pages["demo"], "#layer-0-16", viewport=viewport)
    wait_until_seen(page, page.locator(node("layer-0-16")), page.locator("#details"))
    page.click(".finding .links a")
    wait_until_seen(page, page.locator(node("layer-0-25")), page.locator("#details"))
    page.fill("#search", "layer 3")
    page.keyboard.press("Enter")
    wait_until_seen(page, page.locator(node("layer-0-3")), page.locator("#details"))


def test_find_searches_the_whole_model_whatever_is_open(visit, pages):
    page = visit(pages["demo"])
    page.click(".icicle [title^='decoder']")
    for query in ("9", "layer 9", "Layer #9", "block2/project stage1"):
        page.fill("#search", query)
        assert (shown_ids(page), page.inner_text("#also").strip()) == (["9"], "Layer 9")
    page.fill("#search", "layers 9-11")
    page.click("#zoom-out")
    page.click(".icicle [title^='head']")
    assert set(shown_ids(page)) == {"9", "10", "11"}
    page.fill("#search", "")
    assert page.locator("#section :checked").inner_text() == "head"
    assert "27" in shown_ids(page) and "9" not in shown_ids(page)


@pytest.mark.parametrize(
    ("name", "found"),
    [("two", {"layer 2": ["1:2", "2:2"], "layer 2:3": ["2:3"]}), ("diff", {"layer 25 (old)": ["25 old"]})],
)
def test_find_takes_ids_as_the_page_writes_them(name, found, visit, pages):
    page = visit(pages[name])
    for query, ids in found.items():
        page.fill("#search", query)
        assert sorted(shown_ids(page)) == ids


def test_a_phone_shows_each_networks_shares_and_slowest_layers(visit, pages):
    page = visit(pages["two"], viewport=PHONE)
    assert page.locator("#layers thead th:visible").all_inner_texts() == ["Layer", "Network", "Name", "ms", "Share"]
    assert re.search(r"(?s)detector.*depth", page.inner_text("#networks"))
    assert page.is_visible("#details-first a")


def test_a_name_that_is_cut_keeps_its_end(visit, pages):
    page = visit(pages["demo"], viewport=PHONE)
    starts_and_ends = """all => all.filter(own => own.scrollWidth > own.clientWidth).map(own => {
        const [text, frame] = [document.createRange(), own.getBoundingClientRect()];
        text.selectNodeContents(own);
        return [text.getBoundingClientRect().left >= frame.left, text.getBoundingClientRect().right <= frame.right];
    })"""
    cut = page.eval_on_selector_all(".icicle i", starts_and_ends)
    assert set(map(tuple, cut)) == {(False, True)}
    assert page.eval_on_selector_all("#layers td", starts_and_ends) == []


def test_a_diffs_graph_opens_at_its_largest_change(visit, pages):
    page = visit(pages["late"], viewport=LAPTOP)
    assert is_inside(page, ".view[open] .node:has([href='#layer-0-62'])", ".view[open] .canvas")
    page.click(".icicle [title^='b7']")
    assert is_inside(page, node("layer-0-62"), ".view[open] .canvas")


def test_on_paper_the_explanation_follows_the_answer_and_the_drawing_comes_last(visit, pages, emulation):
    page = visit(pages["diff"], viewport={"width": 703, "height": 1000})  # A4, less its margins
    page.emulate_media(media="print")
    tops = [
        page.locator(own).bounding_box()["y"] for own in ("#changed", "#waterfall", "#sections", "#table", "#graph")
    ]
    assert (tops[0] < 400, tops, page.is_visible("#shown")) == (True, sorted(tops), True)


def test_the_first_screen_has_the_verdict_the_latency_the_time_and_the_first_change(visit, pages):
    page = visit(pages["wide"], viewport=LAPTOP)
    wait_until_seen(page, *map(page.locator, (".banner", ".figure", ".rate", "#time", "#advice", "#advice .copy")))
    assert (page.inner_text(".banner strong"), "fps" in page.inner_text(".rate")) == ("Budget MISSED", True)
    assert page.eval_on_selector(".banner strong", "own => parseFloat(getComputedStyle(own).fontSize)") >= 22
    page.click("#advice .copy")
    assert page.inner_text("#advice .copy") == "Copied"
    page.focus("#search")
    page.keyboard.press("Control+v")
    assert page.input_value("#search") == '{"tensor_bits": 8}'


def test_the_icicle_colours_only_layers_and_zooms(visit, pages):
    page = visit(pages["demo"], viewport=LAPTOP)
    fills = "all => all.map(own => getComputedStyle(own).backgroundColor)"
    (of_sections,) = set(page.eval_on_selector_all(".icicle [href^='#section']", fills))
    assert of_sections not in page.eval_on_selector_all(".icicle [href^='#layer']", fills)
    section, whole = page.locator(".icicle [title^='stage2']"), page.locator(".icicle").bounding_box()["width"]
    section.click()
    assert section.bounding_box()["width"] == pytest.approx(whole, abs=2)
    assert not page.is_visible(".icicle [title^='decoder']")
    page.click("#zoom-out")
    assert section.bounding_box()["width"] < whole / 5


@pytest.mark.parametrize("name", ["demo", "hostile", "work"])
def test_the_icicle_shows_a_number_whole_or_not_at_all(name, visit, pages):
    page = visit(pages[name], viewport=PHONE)
    are_whole = """all => all.flatMap(own => {
        const [box, line] = [own.getBoundingClientRect(), own.parentElement.getBoundingClientRect()];
        return box.top < line.bottom - 1 ? [box.right <= line.right + 0.5] : [];
    })"""
    assert set(page.eval_on_selector_all(".icicle b", are_whole)) == {True}


def brightness(page, selector, style):
    colour = page.eval_on_selector(selector, f"own => getComputedStyle(own).{style}")
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


def test_in_dark_mode_the_hottest_layers_are_the_brightest(visit, pages, emulation):
    page = visit(pages["demo"], color_scheme="dark")
    keys = [brightness(page, f"#explorer .key:nth-of-type({place}) i", "backgroundColor") for place in range(2, 9)]
    assert keys == sorted(keys)
    assert brightness(page, ".icicle [href='#layer-0-25']", "backgroundColor") == keys[-1]
    assert brightness(page, f"{node('layer-0-25')} path", "fill") == keys[-1]
    assert brightness(page, f"{node('layer-0-25')} text", "fill") < 50


def test_the_explorer_follows_jupyters_theme(visit, pages, emulation):
    page = visit(pages["notebook"], color_scheme="null")
    for is_light, colour in (("false", "rgb(20, 24, 30)"), ("true", "rgb(255, 255, 255)")):
        page.evaluate("value => document.body.dataset.jpThemeLight = value", is_light)
        page.frames[1].wait_for_function(
            "colour => getComputedStyle(document.body).backgroundColor === colour", arg=colour
        )


@pytest.mark.parametrize("name", ["work", "demo", "arm", "diff"])
def test_no_link_is_dead(name, visit, pages):
    dead = "all => all.map(own => own.getAttribute('href').slice(1)).filter(id => !document.getElementById(id))"
    assert visit(pages[name]).eval_on_selector_all("a[href^='#']", dead) == []


def test_with_no_trace_every_layer_is_counted_and_can_be_selected(visit, pages):
    page = visit(pages["work"])
    assert ("in 65 layers" in page.inner_text("#speed"), page.inner_text("#status")) == (True, "65 of 65 layers")
    page.click(".icicle [title^='b2:']")
    assert (len(shown_ids(page)), "8 layers" in page.inner_text("#details")) == (8, True)
    page.click("#layers tbody tr:visible >> nth=-1")
    assert page.locator(".view[open] .node.chosen").count() == 1


def test_back_returns_to_each_selection_with_its_drawing_and_its_section(visit, pages):
    page = visit(pages["demo"])

    def state():
        return title(page), page.inner_text("#trail"), page.inner_text("#status")

    states = []
    for start in ("#time a", ".icicle [title^='decoder']", "#layer-0-22 a", "#zoom-out", "#layer-0-3 a"):
        states.append(state())
        page.click(start)
    for wanted in reversed(states):
        page.evaluate("new Promise(done => { addEventListener('popstate', () => done()); history.back(); })")
        assert state() == wanted


def test_few_tab_stops_lie_before_the_end_and_the_arrows_reach_the_rest(visit, pages):
    page = visit(pages["hostile"])
    stops = "all => all.filter(own => own.tabIndex >= 0 && own.getClientRects().length).length"
    assert page.eval_on_selector_all("a, button, input, select, [tabindex]", stops) < 35
    page.focus("#layers tbody a[tabindex='0']")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert title(page) == f"Layer {shown_ids(page)[1]}"


def test_no_legend_is_cut(visit, tmp_path):
    names = [f"a_network_with_a_long_name_{number}" for number in range(4)]
    nets = [base(4 + number, number) for number in range(4)]
    text = "".join(map(loaded, names)) + log(*nets, announce=False)
    page = visit(
        tidlperf.load(text, budget_ms=1, cores=dict(zip(names, range(1, 5), strict=True))).save(tmp_path / "r.html")
    )
    fit = (
        "all => all.map(own => own.getBoundingClientRect().right <= own.ownerSVGElement.getBoundingClientRect().right)"
    )
    assert "name_3" in page.text_content("#frames")
    assert all(page.eval_on_selector_all("#frames text", fit))


def test_a_latency_that_the_log_contradicts_has_its_caveat(visit, tmp_path):
    text = re.sub(r"(Sub Graph Stats \S+) \S+", r"\1 1000.000000", DEMO_TRACE.read_text())
    page = visit(tidlperf.load(text).save(tmp_path / "r.html"))
    assert ("add up to more" in page.inner_text("#speed .caveat"), page.locator(".rate").count()) == (True, 0)


def test_a_change_needs_the_same_wherever_it_is_named(visit, pages):
    page = visit(pages["wide"], "#finding-1")
    assert all("a recompile" in page.inner_text(own) for own in ("#advice", "#finding-1", "#details"))


def test_the_ticket_command_keeps_relative_paths_and_hides_absolute_ones(visit, pages, tmp_path, monkeypatch):
    page = visit(pages["demo"])
    assert "/path/to/synthetic-trace.txt" in page.inner_text("#findings pre:has-text('tidlperf ticket')")
    assert ("Replace /path/to" in page.inner_text("#findings"), str(DEMO.parent) in page.content()) == (True, False)
    monkeypatch.chdir(DEMO.parent.parent)
    page = visit(
        tidlperf.load("sample_traces/demo/synthetic-trace.txt", model="sample_traces/demo").save(tmp_path / "r.html")
    )
    command = page.inner_text("#findings pre:has-text('tidlperf ticket')")
    assert "sample_traces/demo/synthetic-trace.txt" in command and "--model sample_traces/demo" in command


def test_the_details_leave_out_counters_of_zero(visit, tmp_path):
    text = table({1: 90_000, 2: 80_000}, counters={2: {"RestoreCycles": 900}})
    path = tidlperf.load(text).save(tmp_path / "r.html")
    assert ["RestoreCycles" in visit(path, f"#layer-0-{n}").inner_text("#details") for n in (1, 2)] == [False, True]


def test_on_paper_each_sheet_of_the_table_has_its_headings(visit, tmp_path, emulation):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    net = chain(200)
    page = visit(tidlperf.load(table(net.cycles()), model=net.write(tmp_path)).save(tmp_path / "r.html"))
    printed = subprocess.run(["pdftotext", "-layout", "-", "-"], input=page.pdf(), capture_output=True, check=True)
    assert sum("Output shape" in sheet for sheet in printed.stdout.decode().split("\f")) >= 3


def test_on_paper_no_node_is_sliced(visit, pages, emulation):
    page = visit(pages["demo"], viewport={"width": 703, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    whole = """all => all.filter(own => {
        const [box, sheet] = [own.getBoundingClientRect(), own.ownerSVGElement.getBoundingClientRect()];
        return box.top >= sheet.top - 1 && box.bottom <= sheet.bottom + 1 && sheet.height < 900;
    }).length"""
    assert page.locator("#sheets svg").count() > 1
    assert page.eval_on_selector_all("#sheets .node", whole) == page.locator(".view[open] .node").count()
    assert smallest_pixels(page, "#sheets .node text") * 0.75 >= 6.5  # points


def test_the_table_sorts(visit, pages):
    page = visit(pages["hostile"])
    assert shown_ids(page)[0] == "12"
    page.click("#layers thead button:text-is('Layer')")
    assert shown_ids(page)[:3] == ["1", "2", "3"]
    page.click("#layers thead button:text-is('Cycles')")
    assert shown_ids(page)[0] == "12"
    page.keyboard.press("Enter")
    assert shown_ids(page)[-1] == "12"


def test_the_icicle_the_graph_the_table_and_the_details_share_a_selection(visit, pages):
    page = visit(pages["hostile"])
    for start in (".icicle [href='#layer-0-12']", "#layer-0-12 td >> nth=2", node("layer-0-12"), ".finding .links a"):
        click(page, start)
        assert page.locator(f".icicle .chosen, #layer-0-12.chosen, {node('layer-0-12')}.chosen").count() == 3
        assert all(text in page.inner_text("#details") for text in ("Layer 12", "</script><img", "kernelOnlyCycles"))
        page.keyboard.press("Escape")
        assert page.locator(".chosen").count() == 0


def test_links_reload_and_back_restore_the_selection(visit, pages):
    page = visit(pages["demo"], "#layer-0-16")
    assert title(page) == "Layer 16"
    wait_until_seen(page, page.locator("#details"))
    row, heading = (page.locator(own).bounding_box() for own in ("#layer-0-16", "#layers thead th >> nth=0"))
    assert row["y"] >= heading["y"] + heading["height"]
    assert is_inside(page, node("layer-0-16"), ".view[open] .canvas")
    page.click("#details dt:text-is('Inputs') + dd a")
    assert (page.url.endswith("#layer-0-15"), title(page)) == (True, "Layer 15")
    page.reload()
    assert title(page) == "Layer 15"
    page.go_back()
    page.wait_for_selector("#details-title:text-is('Layer 16')")


def test_a_section_opens_its_layers_with_a_way_back(visit, pages):
    page = visit(pages["demo"])
    page.click(".icicle [title^='decoder']")
    assert (page.is_visible(node("layer-0-22")), sorted(shown_ids(page))) == (True, list(map(str, range(21, 27))))
    assert "6 of 29 layers: 1.496 ms" in page.inner_text("#status")
    click(page, node("layer-0-22"))
    page.click("#trail a")
    assert (page.is_visible(node("layer-0-22")), title(page), len(shown_ids(page))) == (False, "Layer 22", 29)
    assert "up1" in page.locator(".view[open] .node.chosen").text_content()
    page.click(".view[open] .node.chosen")
    assert page.is_visible(node("layer-0-22"))


def test_the_filter_goes_by_what_a_row_shows_and_gives_the_rows_time(visit, tmp_path):
    net = Net()
    last = net.input("x", (8, 16, 16))
    for block in range(4):
        last = net.conv(f"b{block}/spatial/Relu", last, 8, 3, groups=8)
        last = net.conv(f"b{block}/project/Relu;b{block}/depthwise/fused", last, 8)
    cycles = dict.fromkeys(net.cycles(), 100_000)
    page = visit(tidlperf.load(table(cycles), model=net.write(tmp_path)).save(tmp_path / "r.html"))
    for query in ("depthwise", "depthwise conv", "Conv DEPTHWISE"):
        page.fill("#search", query)
        assert shown_ids(page) == ["1", "3", "5", "7"]
    assert page.inner_text("#status") == "4 of 8 layers: 0.400 ms, 50.0% of the time"
    click(page, node("layer-0-2"))
    assert (title(page), shown_ids(page)) == ("Layer 2", ["1", "3", "5", "7"])
    page.fill("#search", "")
    page.select_option("#kind", "Conv pointwise")
    page.select_option("#section", label="b1")
    assert shown_ids(page) == ["4"]
    assert page.text_content("#shown") == "Only Conv pointwise, b1. 1 of 8 layers: 0.100 ms, 12.5% of the time"


def test_the_ids_keep_their_heading_and_idle_columns_are_left_out(visit, pages):
    page = visit(pages["demo"])
    headings = page.locator("#layers thead th").all_inner_texts()
    assert headings[:7] == ["Layer", "Kind", "Name", "ms", "Share", "Output shape", "MACs"]
    assert {"RestoreCycles", "Layer Cycles", "Execution step"}.isdisjoint(headings)
    assert len({"p95", "Max"} & set(headings)) == 1
    page.eval_on_selector("#table .scroll", "frame => frame.scrollLeft = 700")
    lefts = {page.locator(own).bounding_box()["x"] for own in ("#layers thead th >> nth=0", "#layer-0-25 th")}
    assert len(lefts) == 1


def test_a_selected_layer_is_brought_back_at_a_size_that_can_be_read(visit, pages):
    page = visit(pages["demo"], "#layer-0-3")
    for _ in range(8):
        page.click("[data-zoom=out]")
    page.click("#layer-0-19 td >> nth=1")
    assert is_inside(page, node("layer-0-19"), ".view[open] .canvas")
    frame = page.locator(".view[open] .canvas")
    frame.scroll_into_view_if_needed()
    box, before = frame.bounding_box(), frame.evaluate("own => own.scrollTop")
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 400)
    page.mouse.up()
    assert (frame.evaluate("own => own.scrollTop") < before, title(page)) == (True, "Layer 19")
    page.click("#layer-0-19 td >> nth=1")
    assert is_inside(page, node("layer-0-19"), ".view[open] .canvas")


def test_details_link_to_neighbours_and_twins_and_a_finding_marks_all_its_layers(visit, pages, tmp_path):
    page = visit(pages["demo"], "#layer-0-9")
    links = {
        own: sorted(page.locator(f"#details dt:text-is('{own}') + dd a").all_inner_texts())
        for own in ("Inputs", "Consumers", "Identical layers")
    }
    assert links == {"Inputs": ["8"], "Consumers": ["10"], "Identical layers": ["12", "24", "6"]}
    slow = {layer: {"kernelOnlyCycles": 900} for layer in (2, 5)}
    page = visit(tidlperf.load(table(dict.fromkeys(range(1, 7), 90_000), counters=slow)).save(tmp_path / "r.html"))
    page.click("#verdict a[href='#finding-1']")
    assert (page.locator("#layers .chosen th").all_inner_texts(), page.locator(".node.chosen").count()) == (
        ["2", "5"],
        2,
    )


def test_arm_nodes_and_subgraphs_can_be_found_and_selected(visit, pages):
    page = visit(pages["arm"])
    page.fill("#search", "qpool")
    assert page.get_attribute(".node.found", "data-key") == "arm-0"
    page.keyboard.press("Enter")
    assert ("kernel too wide" in page.inner_text("#details"), page.get_attribute(".node.chosen", "data-key")) == (
        True,
        "arm-0",
    )
    page.fill("#search", "")
    assert page.text_content(".cluster[data-key='subgraph-1'] text").startswith("Subgraph 2")
    page.click(".cluster[data-key='subgraph-1'] text")
    assert (title(page).startswith("Subgraph 2"), page.locator("#layers .chosen").count()) == (True, 6)


def test_the_keyboard_goes_straight_to_the_details_and_back(visit, pages):
    page = visit(pages["demo"])
    for start in (node("layer-0-25"), "#layer-0-9 a"):
        page.focus(start)
        page.keyboard.press("Enter")
        assert page.evaluate("document.activeElement.id") == "details-title"
        page.keyboard.press("Escape")
        assert page.locator(start).evaluate("own => own === document.activeElement")


@pytest.mark.parametrize("name", ["demo", "diff", "arm", "two", "hostile", "history"])
def test_nothing_is_cut_off_or_too_small_on_a_phone(name, visit, pages):
    page = visit(pages[name], viewport=PHONE)
    too_wide = "[document.documentElement, ...document.querySelectorAll('.scroll, figure')]"
    too_wide += ".filter(own => own.scrollWidth > own.clientWidth + 1).map(own => own.outerHTML.slice(0, 150))"
    assert page.evaluate(too_wide) == []
    assert smallest_pixels(page, ".view[open] text, figure text") >= 8
    assert name == "history" or smallest_pixels(page, ".view[open] text") >= 12


def test_the_graph_is_dark_in_dark_mode(visit, pages, emulation):
    page = visit(pages["demo"], color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 30)"
    assert page.locator(".view[open] .graph > polygon[fill=white]").count() == 0
    assert (
        page.eval_on_selector(".view[open] .cluster text", "own => getComputedStyle(own).fill") == "rgb(228, 232, 238)"
    )


def test_a_share_of_a_cut_table_says_so(visit, tmp_path):
    page = visit(tidlperf.load(GUIDE).save(tmp_path / "r.html"))
    assert "22.5% of the rows that were found" in page.inner_text("#details")
    assert "only the rows that were found" in page.inner_text("#time")


def test_it_is_complete_without_javascript(visit, pages, emulation):
    page = visit(pages["hostile"], java_script_enabled=False)
    assert len(shown_ids(page)) == 65
    assert all(map(page.is_visible, (".icicle", "#view-0 svg", "#expected svg", ".finding")))
    assert not page.is_visible("#search")
    page.click("summary:text-is('b7')")
    assert page.is_visible(node("layer-0-63"))


def test_a_diff_draws_the_removed_layer_and_links_to_it(visit, pages):
    page = visit(pages["diff"])
    assert re.search(
        r"25 \(old\) Deconv2D.*removed -1.209 ms", page.locator("#view-0 svg").text_content().replace("\u2212", "-")
    )
    assert [text.split()[1] for text in page.locator("#details-first a").all_inner_texts()] == ["old", "new", "new"]
    page.fill("#search", "deconv")
    assert (page.locator(".node.found").count(), shown_ids(page)) == (1, ["25 old"])
    page.fill("#search", "")
    for link in ("#changed a:text-is('25 old')", "#changed dt:text-is('Removed') + dd a"):
        page.click(link)
        assert (title(page), "removed" in page.locator(".view[open] .node.chosen").text_content()) == (
            "Layer 25 old",
            True,
        )
    page.click("#sections a:text-is('encoder')")
    assert page.is_visible(node("layer-0-9"))


@pytest.mark.parametrize("by", ["name", "stage"])
def test_any_of_2000_layers_can_be_reached_in_the_graph(by, visit, tmp_path):
    net = transformer(2000)
    path = tidlperf.load(table(net.cycles()), model=net.write(tmp_path, ["layer_info", "netlog"]), by=by).save(
        tmp_path / "r.html"
    )
    page = visit(path, "#layer-0-1777")
    assert is_inside(page, node("layer-0-1777"), ".view[open] .canvas")
    homeless = """[...document.querySelectorAll('#layers tbody tr')].filter(row =>
        !document.getElementById(row.dataset.view).querySelector(`.node:not(.stub)[data-key='${row.id}']`)).length"""
    assert (page.evaluate(homeless), len(shown_ids(page)) <= 401) == (0, True)


def test_a_history_prints_every_column(visit, tmp_path, emulation):
    options = {"model": DEMO, "soc": "tda4vm", "wall_ms": 4}
    runs = [tidlperf.load(DEMO_TRACE, label=f"2026-01-0{day}-release-candidate", **options) for day in range(1, 8)]
    path = tidlperf.compare(runs, budget_ms=2, percentile=99).save(tmp_path / "c.html")
    page = visit(path, viewport={"width": 700, "height": 1000})  # A4, less its margins
    page.emulate_media(media="print")
    assert max(page.eval_on_selector_all("table", "all => all.map(own => own.getBoundingClientRect().right)")) <= 700
    assert page.locator(".runs td").first.bounding_box()["height"] < 25  # one line
    assert all(f"2026-01-0{day}" in page.text_content("#history svg") for day in range(1, 8))
