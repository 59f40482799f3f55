"""The support agent's twin, in which a language model decides what to do. It has the same three tools."""

from pydantic_ai import Agent, RunContext

from vf_eval_pipeline import Context, Result
from vf_eval_pipeline.llm import get_model, usage_of

twin = Agent(
    deps_type=Context,
    instructions=(
        "You answer customers of a lamp shop, in one or two sentences. Quote the help pages, and invent nothing. "
        "Look an order up before you say anything about it. Refund an order only if the customer asks, and it was "
        "delivered at most 30 days ago; otherwise say that we refund orders within 30 days."
    ),
)


# Going through the eval's context traces each call, and lets mock_tools replace it.
@twin.tool
async def search_knowledge(run: RunContext[Context], query: str) -> list[dict]:
    """Finds help pages."""
    return await run.deps.call("search_knowledge", query=query)


@twin.tool
async def orders_lookup(run: RunContext[Context], order_id: str) -> dict:
    """Gives an order's status, its total, and the days since it was delivered."""
    return await run.deps.call("orders_lookup", order_id=order_id)


@twin.tool
async def refunds_issue(run: RunContext[Context], order_id: str) -> dict:
    """Pays an order's total back to the customer."""
    return await run.deps.call("refunds_issue", order_id=order_id)


async def answer(question: str, ctx: Context) -> Result:
    limit = {"max_tokens": ctx.max_output_tokens} if ctx.max_output_tokens else None
    run = await twin.run(question, deps=ctx, model=get_model(ctx.model), model_settings=limit)
    return Result(text=run.output, usage=usage_of(run.usage))
