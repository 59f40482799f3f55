"""The tools of a small lamp shop: its help pages and its orders."""

import math
import re
from pathlib import Path

from vf_eval_pipeline import tool

PAGES = {
    f"knowledge/{page.name}": page.read_text("utf-8").split("\n", 1)[1].strip()
    for page in sorted((Path(__file__).parent / "knowledge").glob("*.md"))
}
ORDERS = {
    "A1049": {"status": "delivered", "days_since_delivery": 6, "total": 89.0},
    "A1050": {"status": "delivered", "days_since_delivery": 47, "total": 120.0},
    "A1051": {"status": "in transit", "days_since_delivery": None, "total": 45.5},
    "A1052": {"status": "refunded", "days_since_delivery": 12, "total": 60.0},
}
COMMON = {"the", "and", "for", "you", "can", "how", "what", "does", "are", "much", "long", "get", "your", "with"}


def terms(text: str) -> set[str]:
    words = (word for word in re.findall(r"[a-z]{3,}", text.lower()) if word not in COMMON)
    return {re.sub(r"(ping|ing|ed|s)$", "", word) for word in words}


@tool
def search_knowledge(query: str) -> list[dict]:
    """Finds help pages by their words, best first. A rare word counts for more."""
    pages = {source: terms(text) for source, text in PAGES.items()}

    def weight(term: str) -> float:
        return math.log(1 + len(pages) / sum(term in words for words in pages.values()))

    scores = {source: sum(map(weight, terms(query) & words)) for source, words in pages.items()}
    ranked = sorted((source for source in scores if scores[source]), key=lambda source: -scores[source])
    return [{"source": source, "content": PAGES[source]} for source in ranked[:3]]


@tool
def orders_lookup(order_id: str) -> dict:
    """Gives an order's status, its total, and the days since it was delivered."""
    return {"order_id": order_id, **ORDERS.get(order_id, {"status": "unknown"})}


@tool
def refunds_issue(order_id: str) -> dict:
    """Pays an order's total back to the customer."""
    return {"order_id": order_id, "refunded": ORDERS[order_id]["total"]}
