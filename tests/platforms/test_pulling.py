import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import read_jsonl
from support.platforms import Braintrust, Langfuse
from support.stub import Stub
from vf_eval_pipeline import eval_agent, metrics, run_eval, targets
from vf_eval_pipeline.platforms.filters import clauses
from vf_eval_pipeline.platforms.pulled import PullError


def trace(n):
    return {"traceId": f"t{n}", "input": '{"q": 1}', "output": f"a{n}", "metadata": {"n": n, "gold": "a1"}}


def langfuse(request):
    if request.path.endswith("/dataset-items"):
        page = int(request.query["page"])
        items = [{"id": f"i{page}", "input": "q", "expectedOutput": "a"}] * (page != 2)
        return {"data": items, "meta": {"totalPages": 3}}
    pages = {None: ([1, 2], "b"), "b": ([], "c"), "c": ([2, 3, 10], None)}
    numbers, cursor = pages[request.query.get("cursor")]
    return {"data": list(map(trace, numbers)), "meta": {"cursor": cursor}}


@pytest.fixture
def service():
    with Stub(langfuse) as stub:
        yield stub


@pytest.mark.parametrize(
    ("config", "condition", "ids"),
    [
        ({"dataset": "d"}, None, "i1 i3"),
        ({"source": "traces"}, None, "t1 t2 t3 t10"),
        ({"source": "traces", "limit": 2}, "metadata.n > 1 AND output != 'a2'", "t3 t10"),
    ],
)
def test_langfuse_reads_past_an_empty_page(service, config, condition, ids):
    assert [example.id for example in Langfuse.exporter(service.url).pull_traces(config, condition)] == ids.split()


@pytest.mark.parametrize(
    ("config", "condition"),
    [
        *[({}, None), ({"dataset": "d"}, "id = 1"), ({"source": "traces", "dataset": "d"}, None)],
        *[({"source": "traces"}, text) for text in ("id = 1 OR id = 2", "scores.x > 1", "id LIKE a", "id =")],
    ],
)
def test_what_would_be_ignored_is_refused_without_a_request(service, config, condition):
    with pytest.raises(PullError):
        Langfuse.exporter(service.url).pull_traces(config, condition)
    assert not service.seen


def test_pulled_outputs_are_scored_as_they_are(service):
    pulled = Langfuse.exporter(service.url).pull_traces({"source": "traces", "expected_metadata_key": "gold"})
    report = run_eval(eval_agent(target=targets.recorded(), dataset=pulled, metrics=[metrics.answer.exact_match()]))
    assert [record.passed for record in report.records] == [True, False, False, False]
    assert "gold" not in pulled[0].metadata and pulled[0].input == {"q": 1}


@pytest.mark.parametrize(
    ("stored", "reference"),
    [
        ({"gold.city": "Paris", "gold.where.zip": 75001}, {"city": "Paris", "where": {"zip": 75001}}),
        ({"gold.essay": "x" * 300}, {"essay": "x" * 300}),
        ({"gold.a": 1, "gold.a.b": 2}, {"a": 1, "a.b": 2}),
        ({"gold": {"city": "Paris"}}, {"city": "Paris"}),
        ({"gold": "Paris", "attributes.langfuse.trace.metadata.gold": "Paris"}, "Paris"),
        ({"gold.a": 1, "attributes.langfuse.observation.metadata": '{"gold": {"a": 1}}'}, {"a": 1}),
    ],
)
def test_an_answer_key_that_langfuse_flattened_is_rebuilt_and_hidden(service, stored, reference):
    def cut_short(request):
        whole = request.query["expandMetadata"].split(",")
        metadata = {k: v[:200] if isinstance(v, str) and k not in whole else v for k, v in stored.items()}
        return {"data": [{"traceId": "t", "input": "q", "metadata": {**metadata, "golden.tier": "pro"}}]}

    service.answer = cut_short
    [example] = Langfuse.exporter(service.url).pull_traces({"source": "traces", "expected_metadata_key": "gold"})
    assert (example.reference, example.metadata) == (reference, {"golden.tier": "pro"})


def test_the_command_writes_a_dataset_and_overwrites_none(service, project):
    env = {"LANGFUSE_HOST": service.url, "LANGFUSE_PUBLIC_KEY": "pk", "LANGFUSE_SECRET_KEY": "sk-123456789"}
    for code in (0, 2):
        project.cli("pull", "langfuse", "--dataset", "d", "--out", "d.jsonl", env=env, code=code)
    assert [(row["id"], row["reference"]) for row in read_jsonl("d.jsonl")] == [("i1", "a"), ("i3", "a")]


def test_braintrust_follows_its_cursor_through_a_429(service):
    replies = [
        {"objects": [{"id": "p1"}]},
        (200, {"data": [{"id": "a", "input": "q", "output": "x"}]}, {"x-bt-cursor": "one"}),
        (429, {}, {"retry-after": "0"}),
        {"data": [{"id": "b", "input": "q"}], "cursor": "two"},
        {"data": []},
    ]
    service.answer = lambda request: replies.pop(0)
    assert [example.id for example in Braintrust.exporter(service.url).pull_traces()] == ["a", "b"]
    assert service.seen[-1].body["query"].endswith("OFFSET 'two'")


@given(
    st.lists(
        st.sampled_from(["id", "metadata.n", "=", ">", "!", "1e9", "'", '"', "AND", " ", "("]) | st.text(max_size=3)
    )
)
def test_any_filter_is_read_or_refused(parts):
    try:
        found = list(clauses(" ".join(parts)))
    except PullError as error:
        assert "filter" in str(error)
    else:
        assert found and all(isinstance(clause.holds({"id": "1", "metadata": {"n": 2}}), bool) for clause in found)
