import shutil
from pathlib import Path

import pytest

from orchestrator.report.command import write_report
from orchestrator.workspace import Workspace
from tests.orchestrator.simulated import grid, save, search
from trainers.store.storage import Store


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "workspace"))


@pytest.fixture(scope="session")
def filled(tmp_path_factory):
    """A sweep, and then a study of nine tasks."""
    store = Store(str(tmp_path_factory.mktemp("workspace")))
    confirmation = grid({"best": (88, 0.3), "defaults": (86, 0.4)}, "ABC", orders=2, seeds=2)
    save(store, "sweep", "a sweep", confirmation, search())
    save(store, "study", "a study", grid({"ple": (86, 0.4), "finetune": (80, 3)}))
    return store


@pytest.fixture(scope="session")
def report(filled, tmp_path_factory):
    """The page, beside the tables and the figures."""
    folder = tmp_path_factory.mktemp("report")
    return write_report(Workspace(Path(filled.root)), folder / "report.html", folder)[0]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[only_loopback])
        yield browser.new_page(viewport={"width": 1280, "height": 900})
        browser.close()
