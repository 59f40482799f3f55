"""Every writer, given text that means something to it."""

import csv
import io
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support.browser import chromium_page
from support.studio import TOKEN, studio

NASTY = "=1+1 \x1b[31m\x00]]> <script>window.ran=1</script> <img src=x> a|b [red] [x](http://link.invalid) \ud83d"
SOURCE = f"""
from vf_eval_pipeline import Score, datasets, eval_agent, metric, metrics
text = {NASTY!r}
def target(question, ctx):
    return "fine" if ctx.model == "a/good" else text
own = metric(lambda record: Score(passed=record.text == "fine", explanation=text), name="<i>|m")
evaluation = eval_agent(
    name=text,
    target=target,
    dataset=datasets.inline([{{"id": "<b>|[red]", "input": text, "reference": "fine", "metadata": {{"k": text}}}}]),
    metrics=[own, metrics.answer.exact_match()],
)
"""


@pytest.fixture
def said(project):
    project.write("evals/odd.eval.py", SOURCE)
    models = ["--baseline-model", "a/good", "--candidate-model", "a/<i>|[red]"]
    project.start("run", "odd", *models, "--report-dir", "models").communicate()
    project.cli("run", "odd", "--model", "a/good", "--write-baseline", "base.json")
    return project.cli(
        "run", "odd", "--baseline", "base.json", "--by", "k", "--report-dir", "out", "--junit", "j.xml", code=1
    )


def test_terminal_junit_csv_and_markdown(project, said):
    table = project.cli("query", "SELECT output_text FROM records WHERE NOT passed")
    for output in (said, table, project.cli("show", "latest", "<b>|[red]")):
        assert "[red]" in output and "\x1b" not in output and "\x00" not in output
    assert "]]> <script>" in "".join(ElementTree.parse("j.xml").find(".//failure").itertext())
    cells = project.cli("query", "SELECT output_text FROM records WHERE NOT passed", "--format", "csv")
    assert list(csv.reader(io.StringIO(cells)))[1][0].startswith("'=1+1")
    for path in ("out/report.md", "models/comparison.md"):
        html = MarkdownIt().enable("table").render((project.root / path).read_text())
        assert "|[red]" in html and not any(tag in html for tag in ("<script", "<img", "<a ", "<i>", "<b>"))


@pytest.mark.browser
def test_reports_and_studio_pages(project, said):
    *_, before, after = sorted(project.table("runs").run_id)
    with studio(project.root) as api, chromium_page() as page:
        pages = [
            f"/?token={TOKEN}",
            "/evals/odd",
            f"/runs/{after}",
            f"/runs/{after}/examples/0",
            f"/compare?run={before}&run={after}",
        ]
        files = [(project.root / path).as_uri() for path in ("out/report.html", "models/comparison.html")]
        for url in [api.site + path for path in pages] + files:
            page.goto(url)
            assert "[red]" in page.inner_text("body"), url
            assert page.evaluate("window.ran") is None and page.locator("img").count() == 0, url
