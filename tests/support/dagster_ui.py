"""Dagster's real webserver and daemon, driven through GraphQL as its own pages do."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import Request, urlopen

from support import COMMAND, free_port, wait_for
from support.services import running

REPOSITORY = {"repositoryLocationName": "evals", "repositoryName": "__repository__"}
STAGES = ("dataset", "executions", "scores", "summary", "comparison", "exports")
_ENDED = ("SUCCESS", "FAILURE", "CANCELED")


class Dagster:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def ask(self, query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        with urlopen(Request(f"{self.url}/graphql", body, {"content-type": "application/json"}), timeout=120) as reply:
            answer = json.load(reply)
        assert "errors" not in answer, answer["errors"]
        return next(iter(answer["data"].values()))

    def change(self, mutation, kind, argument, value, fields=""):
        """Makes a mutation with one argument, and checks that it went through."""
        problem = "... on PythonError { message }"
        query = f"mutation($v: {kind}!) {{ {mutation}({argument}: $v) {{ __typename {problem} {fields} }} }}"
        result = self.ask(query, v=value)
        assert not result["__typename"].endswith(("Error", "Invalid")), result
        return result

    def launch(self, job, tags=None, config=None, **options):
        run = {
            "selector": {**REPOSITORY, "jobName": job},
            "runConfigData": {"resources": {"options": {"config": options}}, **(config or {})},
            "executionMetadata": {"tags": [{"key": key, "value": value} for key, value in (tags or {}).items()]},
        }
        fields = "... on LaunchRunSuccess { run { id } } ... on RunConfigValidationInvalid { errors { message } }"
        return self.change("launchRun", "ExecutionParams", "executionParams", run, fields)["run"]["id"]

    def backfill(self, name, partitions, **options):
        """What **Launch backfill** sends from an eval's job. Gives the backfill's id."""
        backfill = {
            "selector": {"partitionSetName": f"eval_{name}_partition_set", "repositorySelector": REPOSITORY},
            "assetSelection": [{"path": [name, stage]} for stage in STAGES],
            "partitionNames": partitions,
            "runConfigData": {"resources": {"options": {"config": options}}},
        }
        fields = "... on LaunchBackfillSuccess { backfillId }"
        launched = self.change("launchPartitionBackfill", "LaunchBackfillParams", "backfillParams", backfill, fields)
        return launched["backfillId"]

    def backfilled(self, backfill_id):
        """Waits for the runs of a backfill, and gives their statuses."""
        query = """query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill
            { numCancelable runs { id } } } }"""
        submitted = lambda: (b := self.ask(query, id=backfill_id))["numCancelable"] == 0 and b["runs"]  # noqa: E731
        return [self.ended(run["id"]) for run in wait_for(submitted, "the backfill's runs", every=1)]

    def asset(self, *key, fields):
        query = f"""query($k: [String!]!) {{ assetNodeOrError(assetKey: {{path: $k}}) {{ ... on AssetNode
            {{ {fields} }} }} }}"""
        return self.ask(query, k=list(key))

    def checks(self, name):
        """The status of each of an eval's checks, as the pages show it."""
        fields = """assetChecksOrError { ... on AssetChecks { checks { name
            run: executionForLatestMaterialization { status } } } }"""
        found = (self.asset(name, stage, fields=fields)["assetChecksOrError"] for stage in ("summary", "comparison"))
        return {check["name"]: check["run"] and check["run"]["status"] for each in found for check in each["checks"]}

    def errors(self, run_id):
        query = """query($id: ID!) { logsForRun(runId: $id) { ... on EventConnection { events
            { ... on ExecutionStepFailureEvent { error { message } } } } } }"""
        return [event["error"]["message"] for event in self.ask(query, id=run_id)["events"] if event]

    def runs(self, **tags):
        """Oldest first, each with its tags as a dict. `share="1/2"` keeps those with that `vf-eval/share` tag."""
        found = self.ask("{ runsOrError { ... on Runs { results { id jobName status tags { key value } } } } }")
        runs = [{**run, "tags": {t["key"]: t["value"] for t in run["tags"]}} for run in reversed(found["results"])]
        return [run for run in runs if all(run["tags"].get(f"vf-eval/{k}") == v for k, v in tags.items())]

    def ended(self, run_id):
        """Waits for a run, and gives its status."""

        def status():
            return next((r["status"] for r in self.runs() if r["id"] == run_id and r["status"] in _ENDED), None)

        return wait_for(status, f"the run {run_id}", 240, every=0.5)

    def materializations(self, *key):
        """Newest first, as (partition, metadata)."""
        entries = """metadataEntries { label ... on TextMetadataEntry { v: text } ... on FloatMetadataEntry
            { f: floatValue } ... on IntMetadataEntry { i: intValue } }"""
        events = self.asset(*key, fields=f"assetMaterializations {{ partition {entries} }}")["assetMaterializations"]
        return [
            (event["partition"], {e.pop("label"): next(iter(e.values()), None) for e in event["metadataEntries"]})
            for event in events
        ]

    def ready(self):
        with suppress(OSError):
            return self.ask("{ repositoriesOrError { ... on RepositoryConnection { nodes { name } } } }").get("nodes")


@contextmanager
def dagster_ui(root, env=None):
    """`vf-eval ui` in a project that has the `workspace.yaml` of `vf-eval init`."""
    port = free_port()
    environment = {**os.environ, **(env or {})}
    with running([*COMMAND, "ui", "--port", port], root.parent / "ui.log", port, cwd=root, env=environment) as process:
        dagster = Dagster(port)
        wait_for(dagster.ready, "the code location", every=0.5)
        try:
            yield dagster
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)  # As Ctrl-C does.
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
