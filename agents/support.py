"""A support agent that needs no model: it follows the refund policy, and quotes the help pages.

With a model set, as in `vf-eval run support --model openai/NAME`, its LLM twin answers instead.
"""

import re

from vf_eval_pipeline import Context, Result, agent

from .shop import terms

REFUND_DAYS = 30


@agent
async def support(question: str, ctx: Context) -> Result | str:
    if ctx.model:
        from .support_llm import answer

        return await answer(question, ctx)
    if number := re.search(r"\b[A-Z]\d{4}\b", question.upper()):
        wants_refund = re.search(r"refund|money back", question, re.I) is not None
        return await about_order(number[0], wants_refund, ctx)
    pages = await ctx.call("search_knowledge", query=question)
    if not pages:
        return "I could not find that in our help pages, so I have passed it to a colleague."
    sentences = re.split(r"(?<=\.) ", pages[0]["content"])
    best = max(sentences, key=lambda sentence: len(terms(sentence) & terms(question)))
    return Result(text=best, retrieved_context=pages, citations=[{"source": pages[0]["source"]}])


async def about_order(order_id: str, wants_refund: bool, ctx: Context) -> str:
    order = await ctx.call("orders_lookup", order_id=order_id)
    if order["status"] == "unknown":
        return f"I cannot find order {order_id}. Please check the number."
    if not wants_refund:
        return f"Order {order_id} is {order['status']}."
    if order["status"] != "delivered":
        return f"Order {order_id} is {order['status']}, so I cannot refund it."
    if order["days_since_delivery"] > REFUND_DAYS:
        return (
            f"Order {order_id} was delivered {order['days_since_delivery']} days ago, and we refund orders within "
            f"{REFUND_DAYS} days. If the lamp is faulty, the warranty may still cover it."
        )
    refund = await ctx.call("refunds_issue", order_id=order_id)
    return f"I have refunded ${refund['refunded']:.2f} for order {order_id}."
