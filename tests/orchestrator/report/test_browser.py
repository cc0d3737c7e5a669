"""The report and MLflow's UI, as Chromium draws them."""

from tests.orchestrator.harness import DIAL, free_port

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


def test_mlflow_opens_on_scores_and_a_matrix_is_three_clicks_away(page, command, config, spawn):
    file = config(method=DIAL, tasks="travel,home", search={"skill": {"low": 0.3, "high": 0.9}})
    sizes = ["--trials=3", "--orders=1", "--final-streams=0", "--confirm-orders=1", "--no-prune"]
    name = "<b>a</b> *sweep* www.example.invalid"
    result = command("sweep", file, *sizes, "--name", name, "--no-ray", "--json")
    ranked = [f"trial {t['number']}" for t in sorted(result["trials"], key=lambda t: -t["value"])]
    ui = spawn("ui", "--port", free_port())
    ui.until(lambda: "Ctrl-C" in ui.out.read_text(), "the UI's start")
    page.set_default_timeout(120_000)

    def rows():
        page.get_by_role("link", name=ranked[0], exact=True).wait_for()
        links = page.locator(".ag-pinned-left-cols-container").get_by_role("link").all()
        return [link.inner_text() for link in sorted(links, key=lambda a: a.bounding_box()["y"])]

    page.goto(address := ui.out.read_text().split()[3])
    *listed, stream = rows()
    assert listed == [name, *ranked]
    cell = page.locator(".ag-row[row-index='0'] [col-id='metrics.`score`']")
    assert float(cell.inner_text()) == result["confirmation"]["methods"]["best"]["mean"]
    assert cell.bounding_box()["x"] < 800

    page.get_by_role("link", name=stream, exact=True).click()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("test_matrix.svg").click()
    page.wait_for_function(
        "[...document.images].some(i => i.src.match(/^(data|blob):/) && i.naturalWidth > 300)"
    )

    page.goto(address)
    page.get_by_role("link", name=name, exact=True).click()
    charts, report = (
        address.partition("#")[0] + page.get_by_role("link", name=text).get_attribute("href")
        for text in ("Charts of the trials", "report.html")
    )
    page.goto(charts)
    page.get_by_text("skill vs. dev/score").first.wait_for()
    assert rows() == ranked
    page.goto(report)
    assert name in page.frame_locator("iframe").locator("h2").inner_text()
