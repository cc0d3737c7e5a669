"""Photograph a workspace's report and MLflow's first page. Needs `chromium` on the PATH.

python -m benchmarks.screenshot WORKSPACE [FOLDER]
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from orchestrator.jobs import read_jobs
from orchestrator.report.command import write_report
from orchestrator.workspace import Workspace

IMAGES = Path(__file__).parent.parent / "docs" / "images"
WIDTH, MARGIN = 1240, 14


def report(browser: Browser, workspace: Workspace, picture: Path) -> None:
    """Shows the latest study, or else the latest job, down to its first full-width chart."""
    job = min(read_jobs(workspace.store), key=lambda job: job.kind != "study")
    page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5)
    with tempfile.TemporaryDirectory() as folder:
        [file] = write_report(workspace, Path(folder, "report.html"), jobs=[job.key])
        page.goto(file.as_uri())
    foot = page.locator(".card.wide:has(svg), summary").first.evaluate(
        "card => card.getBoundingClientRect().bottom"
    )
    height = foot + MARGIN
    page.screenshot(
        path=picture, full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height}
    )


def mlflow(browser: Browser, workspace: Workspace, picture: Path) -> None:
    """Shows the address that `ui` prints, once MLflow's assistant is closed."""
    command = [str(Path(sys.executable).with_name("everlearn")), "ui", "--no-browser"]
    command += ["--workspace", str(workspace.folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            page = browser.new_page(viewport={"width": 1560, "height": 800})
            page.goto(server.stdout.readline().split()[-1])
            page.get_by_role("columnheader", name="dev/score").first.wait_for()
            page.get_by_role("button", name="Close").last.click()
            page.wait_for_timeout(3000)
            page.screenshot(path=picture)
        finally:
            server.terminate()


def main(workspace: str, folder: str | Path = IMAGES) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for take in report, mlflow:
            take(browser, Workspace(Path(workspace)), Path(folder, f"{take.__name__}.png"))


if __name__ == "__main__":
    main(*sys.argv[1:])
