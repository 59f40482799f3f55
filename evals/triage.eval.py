from vf_eval_pipeline import datasets, eval_tool, metrics

evaluation = eval_tool(
    name="Ticket triage",
    description="Each ticket reaches the right queue.",
    target="tool:classify_ticket",
    dataset=datasets.csv(
        "datasets/tickets.csv",
        input=lambda row: {"subject": row["subject"], "body": row["body"]},
        reference=lambda row: {"queue": row["queue"]},
    ),
    metrics=[metrics.answer.json_match().gate(), metrics.agent.called_tool("classify_ticket").gate()],
    tags=["support"],
)
