"""The report and MLflow's UI, as Chromium draws them."""

from tests.orchestrator.harness import DIAL, all_runs, answers, free_port

# Labels that are too small, that leave their chart, or that run into another.
UNREADABLE = """() => [...document.querySelectorAll('svg')].flatMap(svg => {
    const frame = svg.getBoundingClientRect();
    const labels = [...svg.querySelectorAll('text')].map(t => [t, t.getBoundingClientRect()]);
    const overlap = (a, b) =>
        Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
        Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
    return labels.filter(([text, box]) =>
        box.height < 11 || box.left < frame.left - 1 || box.right > frame.right + 1 ||
        labels.some(([other, its]) => other !== text && overlap(box, its))
    ).map(([text]) => text.textContent);
})"""


def test_the_report_is_self_contained_and_readable_with_nine_tasks(page, report):
    fetched, complaints = [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(report.as_uri())
    assert (fetched, complaints) == ([report.as_uri()], [])

    matrix = page.locator("details", has_text="Inside finetune").locator(".heat").first
    assert not matrix.is_visible()
    page.get_by_text("Inside finetune").click()
    assert matrix.is_visible() and matrix.locator("td:not(:empty)").count() == 45

    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.evaluate(UNREADABLE) == []
    assert page.locator(".scroll").evaluate_all(
        "all => all.every(box => box.scrollWidth <= box.clientWidth)"
    )
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_mlflow_lists_runs_by_name_and_shows_their_figures(page, command, config, spawn, workspace):
    command("study", config(), "--methods", DIAL, "--orders", 2, "--seeds", 1, "--no-ray")
    runs = {run.info.run_name: run.info for run in all_runs(workspace.client())}
    name, port = next(name for name in runs if name.startswith("study")), free_port()
    spawn("ui", "--port", port).until(lambda: answers(port), "the UI's start")
    address = f"http://127.0.0.1:{port}/#/experiments/{runs[name].experiment_id}/runs"
    page.set_default_timeout(120_000)

    page.goto(f"{address}?workflowType=machine_learning")
    page.get_by_role("gridcell").filter(has_text=name).get_by_role("button").first.click()
    page.get_by_role("link", name=max(runs.keys() - {name})).click()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("test_matrix.svg").click()
    page.wait_for_function(
        "[...document.images].some(i => i.src.match(/^(data|blob):/) && i.naturalWidth > 400)"
    )

    page.goto(f"{address}/{runs[name].run_id}/artifacts/report.html")
    report = page.frame_locator("iframe")
    assert name in report.locator("h2").inner_text()
    report.get_by_role("img", name="Learning curves").wait_for()
