"""Spans carry OpenTelemetry's attributes for generative AI."""

import time

import pytest

from support.scoring import declared
from vf_eval_pipeline import Result, datasets, eval_tool, run_eval

names = pytest.importorskip("opentelemetry.semconv._incubating.attributes.gen_ai_attributes")


@pytest.fixture
def spans(monkeypatch):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    kept, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(kept))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    return kept.get_finished_spans


def conventional(span):
    return {name: value for name, value in span.attributes.items() if not name.startswith("vf_eval.")}


@pytest.mark.parametrize(("model", "provider"), [("openai/m", "openai"), ("bedrock:m", "aws.bedrock")])
def test_an_agent_has_its_name_model_and_tokens_and_no_content(spans, model, provider):
    async def support(question, ctx):
        return Result(text=ctx.model, usage={"input_tokens": 30, "output_tokens": 5, "cache_read_input_tokens": 20})

    run_eval(declared(target=support), model=model)
    [span] = spans()
    assert conventional(span) == {
        names.GEN_AI_OPERATION_NAME: names.GenAiOperationNameValues.INVOKE_AGENT.value,
        names.GEN_AI_AGENT_NAME: "support",
        names.GEN_AI_PROVIDER_NAME: provider,
        names.GEN_AI_REQUEST_MODEL: "m",
        names.GEN_AI_USAGE_INPUT_TOKENS: 50,  # With the cached ones, which this shape counts apart.
        names.GEN_AI_USAGE_OUTPUT_TOKENS: 5,
        names.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: 20,
    }


def test_a_tool_is_named_as_one(spans):
    def double(n):
        return 2 * n

    run_eval(eval_tool(target=double, dataset=datasets.inline([{"input": 1}])))
    assert [conventional(span) for span in spans()] == [
        {names.GEN_AI_OPERATION_NAME: "execute_tool", names.GEN_AI_TOOL_NAME: "double"}
    ]


def test_every_way_to_fail_ends_one_span_as_an_error(spans):
    def target(question):
        if question == "question 0":
            raise ValueError("private words")
        if question == "question 1":
            time.sleep(1)
        return Result(error="private words") if question == "question 2" else b"\xff"

    run_eval(declared(target=target, examples=4, timeout_s=0.3))
    assert [span.status.is_ok for span in spans()] == [False] * 4
    assert {span.attributes["vf_eval.example_id"]: span.attributes["error.type"] for span in spans()}[
        "q0"
    ] == "ValueError"
    assert not any("private" in span.to_json() for span in spans())
