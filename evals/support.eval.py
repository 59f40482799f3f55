from vf_eval_pipeline import CheckContext, Record, Score, datasets, eval_agent, metric, metrics


@metric
def concise(record: Record) -> Score:
    words = len(record.text.split())
    return Score(passed=words <= 18, explanation=f"The answer has {words} words.")


def follows_refund_policy(ctx: CheckContext) -> None:
    facts = ctx.example.metadata
    if "order" in facts:
        ctx.expect.called_tool("orders_lookup", input={"order_id": facts["order"]})
    ctx.expect.tool_call_count("refunds_issue", exact=1 if facts.get("refund") else 0)


evaluation = eval_agent(
    name="Support answers",
    description="Answers come from the help pages, and refunds follow the policy.",
    target="agent:support",
    dataset=datasets.jsonl("datasets/support.jsonl"),
    metrics=[
        metrics.answer.contains().gate(),
        metrics.agent.no_failed_tools().gate(),
        metrics.ops.latency(max_ms=30_000).budget(),
        concise.soft(),
    ],
    check=follows_refund_policy,
    tags=["support"],
)
