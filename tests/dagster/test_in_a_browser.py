import shutil

import pytest

from support import REPOSITORY, wait_for
from support.browser import chromium_page
from support.dagster_ui import STAGES, dagster_ui


@pytest.mark.browser
def test_a_run_and_a_backfill_by_clicking_and_the_history_after_a_restart(project):
    project.copy_examples()
    for file in ("workspace.yaml", "dagster.yaml"):
        shutil.copy(REPOSITORY / file, project.root)

    def summaries(dagster, stage="exports", name="support"):
        return dagster.materializations(name, stage)

    def materialize(*partitions):
        page.goto(f"{dagster.url}/locations/evals/jobs/eval_support")
        page.get_by_role("button", name="Materialize all").click()
        if partitions:
            page.get_by_text("Select a partition").click()
            for name in partitions:
                page.get_by_role("menuitem", name=name).click()
            page.get_by_text("Launch runs to materialize").click()
        else:
            page.get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Launch backfill").click()

    with dagster_ui(project.root) as dagster, chromium_page(viewport={"width": 1920, "height": 1000}) as page:
        materialize()
        wait_for(lambda: summaries(dagster), "the six assets", every=1)
        assert all(dagster.materializations("support", stage) for stage in STAGES)
        assert len({key for key, _ in dagster.materializations("support", "scores") if key}) == 12

        materialize("express-cost", "ship-abroad")
        wait_for(lambda: summaries(dagster)[1:], "the second summary", every=1)
        page.goto(f"{dagster.url}/assets/support/scores?view=partitions&partition=express-cost")
        page.get_by_text("Express shipping arrives").first.wait_for()

        page.goto(f"{dagster.url}/locations/evals/jobs/all_evals/playground")
        page.get_by_role("button", name="Launch Run").click()
        wait_for(lambda: summaries(dagster, name="triage") and summaries(dagster)[2:], "both evals", every=1)
        assert {dagster.ended(run["id"]) for run in dagster.runs()} == {"SUCCESS"}
    with dagster_ui(project.root) as dagster:
        assert [entries["pass_rate"] for _, entries in summaries(dagster, "summary")] == [1, 1, 1]
