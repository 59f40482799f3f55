"""Langfuse, Braintrust and LangSmith, against stand-ins."""

import json
import re
from itertools import count

import pytest
import yaml

from support import public_data
from support.platforms import Braintrust, Langfuse, LangSmith, conforms
from support.scoring import declared
from support.stub import LOST, Stub
from vf_eval_pipeline import Store, metrics, platforms, run_eval
from vf_eval_pipeline.core.threads import run_sync


@pytest.fixture(params=[Langfuse, Braintrust, LangSmith])
def service(request):
    with Stub(request.param()) as stub:
        stub.kept = stub.answer
        yield stub


def exported(service, examples=1, **options):
    definition = declared(metrics.answer.contains("Paris"), examples=examples, repetitions=3)
    return run_eval(definition, platform=service.kept.exporter(service.url), **options)


def once(service, mishap):
    """The first write meets the mishap."""
    left = [mishap]
    service.answer = lambda r: left.pop()(r) if left and r.path.endswith(service.kept.writes) else service.kept(r)


def test_each_repetition_is_a_row_and_sending_again_adds_none(service, project):
    report = exported(service, examples=400)
    [result] = report.exports
    assert result.ok and result.receipt.url and len(service.kept.rows) == 1200
    again = service.kept.exporter(service.url)
    stored = Store(project.store).report(report.run_id)
    run_sync(again.export(platforms.ExportContext().redaction.report(stored), platforms.ExportContext()))
    assert len(service.kept.rows) == 1200


def test_a_429_is_waited_out(service):
    once(service, lambda request: (429, {}, {"retry-after": "0"}))
    assert exported(service).exports[0].ok and len(service.kept.rows) == 3


def test_a_lost_reply_duplicates_nothing(service):
    once(service, lambda request: (service.kept(request), LOST)[1])
    assert exported(service).exports[0].ok and len(service.kept.rows) == 3


def test_a_rejected_batch_is_a_failed_export_and_the_run_stands(service):
    once(service, lambda request: (400, {"message": "bad row"}, {}))
    report = exported(service)
    assert report.passed and not report.exports[0].ok and "bad row" in report.exports[0].error


@pytest.mark.parametrize(
    ("kind", "name"), [(Langfuse, "langfuse-openapi.yml"), (Braintrust, "braintrust-openapi.json")]
)
def test_bodies_follow_the_vendors_spec(kind, name):
    pytest.importorskip("openapi_schema_validator")
    text = public_data(f"services/specs/{name}").read_text()
    spec = json.loads(text) if name.endswith("json") else yaml.load(text, yaml.CSafeLoader)
    with Stub(kind()) as service:
        service.kept = service.answer
        assert exported(service, export_context={"redaction": {"include_inputs": True}}).exports[0].ok
    posts = [request for request in service.seen if request.method == "POST"]
    assert len(posts) >= 2
    for request in posts:
        for body in request.body if isinstance(request.body, list) else [request.body]:
            conforms(spec, "post", re.sub("/[0-9a-f-]{36}/", "/{experiment_id}/", request.path), body)


def test_langfuse_gets_the_attribute_names_that_its_own_sdk_sends():
    captured = public_data("services/captures/langfuse-sdk-5.4.0-experiment.json").read_text()
    with Stub(Langfuse()) as service:
        service.kept = service.answer
        exported(service, examples=[{"input": "q", "reference": "a"}])
    sent = {name for row in service.kept.rows.values() for name in row}
    sent.remove("langfuse.experiment.dataset.id")  # The SDK sends this only for a hosted dataset.
    assert len(sent) >= 10 and [name for name in sent if f'"{name}' not in captured] == []


@pytest.mark.parametrize("requests_taken", [0, 1, 2, 99])
def test_langfuse_gets_each_score_once_when_an_export_is_repeated_on_a_later_day(project, requests_taken):
    def breaking_off(request):
        if request.path == "/api/public/scores" and next(counter) >= requests_taken:
            return 403, {}, {}
        return service.kept(request)

    with Stub(breaking_off) as service:
        service.kept, counter = Langfuse(), count()
        report = exported(service, examples=200)
        assert report.exports[0].ok == (requests_taken == 99)
        service.answer, service.kept.day = service.kept, 1
        run_sync(Langfuse.exporter(service.url).export(report, platforms.ExportContext()))
    assert len(service.kept.scores) == len({name for name, _ in service.kept.scores}) == 200 * 3 * 2 + 1


def test_a_langfuse_that_cannot_list_scores_still_gets_them():
    with Stub(lambda request: (404, {}, {}) if "/v3/" in request.path else service.kept(request)) as service:
        service.kept = Langfuse()
        assert exported(service).exports[0].ok and len(service.kept.scores) == 7
