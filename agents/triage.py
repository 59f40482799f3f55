"""A ticket classifier: the queue whose words a ticket uses most, with the subject counting double."""

import re

from vf_eval_pipeline import tool

WORDS = {
    "billing": r"charge|invoice|refund|payment|card|vat|receipt",
    "shipping": r"parcel|deliver|track|courier|ship|address|arriv",
    "account": r"password|sign.?in|log.?in|locked|email|account",
    "product": r"lamp|bulb|switch|flicker|broken|warranty|shade",
}


@tool
def classify_ticket(subject: str, body: str) -> dict:
    text = f"{subject} {subject} {body}".lower()
    votes = {queue: len(re.findall(rf"\b(?:{words})", text)) for queue, words in WORDS.items()}
    queue = max(votes, key=lambda name: votes[name])
    return {"queue": queue if votes[queue] else "general"}
