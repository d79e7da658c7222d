"""Run the demo, and photograph the top of its report as docs/report.png."""

import os
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from evalstore.demo import run_demo

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(run_demo(Path(folder)).report)
        chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 1180, "height": 900})
        page.goto(report.resolve().as_uri())
        last = page.locator("#measures").bounding_box()
        size = {"width": 1180, "height": last["y"] + last["height"] + 12}
        page.screenshot(path=PICTURE, full_page=True, clip={"x": 0, "y": 0, **size})


if __name__ == "__main__":
    main()
