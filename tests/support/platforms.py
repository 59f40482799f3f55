"""Stand-ins for the hosted platforms. They keep what they are sent by id, as the services do."""

from uuid import NAMESPACE_URL, uuid5

from vf_eval_pipeline import platforms


class Langfuse:
    writes = "/api/public/otel/v1/traces"

    def __init__(self):
        self.rows, self.scores, self.day = {}, {}, 0

    @staticmethod
    def exporter(url):
        return platforms.Langfuse(host=url, public_key="pk-lf-1", secret_key="sk-lf-123456789")

    def __call__(self, request):
        if request.path == "/api/public/projects":
            return {"data": [{"id": "p1"}]}
        if request.path == "/api/public/scores":
            # The server stamps each score itself, and one replaces another only within a day.
            self.scores |= {(score["id"], self.day): score for score in request.body}
            return {}
        if request.path == "/api/public/v3/scores":
            asked = request.query["id"].split(",")
            found = [name for name in asked if any((name, day) in self.scores for day in range(self.day + 1))]
            return {"data": [{"id": name} for name in found[: int(request.query.get("limit", 50))]], "meta": {}}
        assert request.path == self.writes
        for span in request.body["resourceSpans"][0]["scopeSpans"][0]["spans"]:
            said = {pair["key"]: pair["value"]["stringValue"] for pair in span["attributes"]}
            self.rows[said["langfuse.experiment.id"], said["langfuse.experiment.item.id"]] = said
        return {}


class Braintrust:
    writes = "/insert"

    def __init__(self):
        self.rows, self.made = {}, {}

    @staticmethod
    def exporter(url):
        return platforms.Braintrust("shop", api_url=url, api_key="sk-bt-123456789")

    def __call__(self, request):
        if request.path.endswith(self.writes):
            events = request.body["events"]
            self.rows |= {(request.path, row["id"]): row for row in events}
            return {"row_ids": [row["id"] for row in events]}
        if request.method == "GET":
            return {"name": "team"}
        key = str(uuid5(NAMESPACE_URL, request.path + request.body["name"]))
        return self.made.setdefault(key, {"id": key, "org_id": "o", **request.body})


class LangSmith:
    writes = "/api/v1/datasets/upload-experiment"

    def __init__(self):
        self.rows, self.made = {}, []

    @staticmethod
    def exporter(url):
        return platforms.LangSmith(endpoint=url, api_key="lsv2-123456789")

    def __call__(self, request):
        if request.method == "GET":
            return [found for found in self.made if found["name"] == request.query["name"]]
        body = request.body
        assert (
            request.path == self.writes
            and {"experiment_start_time", "experiment_end_time", "dataset_name"} <= body.keys()
        )
        assert all({"row_id", "inputs", "start_time", "end_time"} <= row.keys() for row in body["results"])
        self.made.append({"id": f"s{len(self.made)}", "name": body["experiment_name"], "tenant_id": "t"})
        self.rows |= {(len(self.made), row["row_id"]): row for row in body["results"]}
        return {"dataset": {"id": "d"}, "experiment": self.made[-1]}


def conforms(spec, method, path, body):
    """Checks a request's body against an OpenAPI document."""
    from openapi_schema_validator import OAS30Validator

    schema = spec["paths"][path][method]["requestBody"]["content"]["application/json"]["schema"]
    OAS30Validator({**schema, "components": spec["components"]}).validate(body)
