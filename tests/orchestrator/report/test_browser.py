"""The report as Chromium draws it."""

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
