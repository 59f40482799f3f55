import pytest

from support import wait_for
from support.cluster import cluster
from support.counting import calls, counting
from support.services import kill_group


@pytest.mark.cluster
@pytest.mark.timeout(600)
def test_two_workers_share_10000_examples_and_one_is_lost_halfway(project):
    counting(project, 10_000, delay=0.1, concurrency=32)
    with cluster(project, workers=2) as (dagster, workers, access):
        dagster.launch("eval_count")
        wait_for(lambda: calls(project).total() >= 5000, "half of the calls", 240, every=0.2)
        assert [run["status"] for share in ("1/2", "2/2") for run in dagster.runs(share=share)] == ["STARTED"] * 2
        kill_group(workers[0])
        wait_for(lambda: dagster.materializations("count", "exports"), "the end", 400, every=2)
        assert len(dagster.materializations("count", "summary")) == 1
        asked = (
            "SELECT count(*) AS n, count(DISTINCT example_id) AS ids, count(*) FILTER (passed) AS passed FROM records"
        )
        said = project.cli("query", asked, "--format", "csv", env=access)
    assert said.split() == ["n,ids,passed", "10000,10000,9000"]
    # The lost worker made 160 calls a second, and uploads them every two seconds.
    assert len(calls(project)) == 10_000 and calls(project).total() <= 10_000 + 5 * 160
