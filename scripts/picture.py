"""Makes the README's picture of the demo's page. It needs playwright, and Chromium on PATH."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import tidlperf

ROOT = Path(__file__).parent.parent
DEMO = ROOT / "sample_traces/demo"


def main():
    report = tidlperf.load(DEMO / "synthetic-trace.txt", model=DEMO, budget_ms=2.5)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1100})
        page.goto(report.save(Path(folder) / "demo.html").as_uri())
        page.screenshot(path=ROOT / "docs/demo.png")


if __name__ == "__main__":
    main()
