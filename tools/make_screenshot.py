"""Run the demo, and photograph the top of its report and the app's home page for the manual."""

import os
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from evalstore import Store
from evalstore.demo import run_demo

DOCS = Path(__file__).parents[1] / "docs"


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.chdir(folder)
        report = Path(run_demo(Path()).report)
        chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1180, "height": 760})
        page.goto(report.resolve().as_uri())
        last = page.locator("#measures").bounding_box()
        size = {"width": 1180, "height": last["y"] + last["height"] + 12}
        page.screenshot(path=DOCS / "report.png", full_page=True, clip={"x": 0, "y": 0, **size})
        with Store().serve(port=0, no_open=True) as serving:
            page.goto(serving.url)
            page.wait_for_selector("main:not(:has(#progress))")
            page.screenshot(path=DOCS / "app.png")


if __name__ == "__main__":
    main()
