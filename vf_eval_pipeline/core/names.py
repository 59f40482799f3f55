"""Names that an eval has outside its file."""

import re

from anyascii import anyascii


def slug(eval_id: str) -> str:
    """An eval's name in Dagster, which allows only ASCII letters, digits and `_`. Other scripts are transliterated."""
    return re.sub(r"[^A-Za-z0-9]", "_", anyascii(eval_id.removeprefix("eval:")))


def job_name(eval_slug: str) -> str:
    return f"eval_{eval_slug}"
