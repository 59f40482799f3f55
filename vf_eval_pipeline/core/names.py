"""Names that an eval has outside its file."""

import re
from hashlib import blake2b

from anyascii import anyascii


def safe_name(name: str) -> str:
    """A file name that is readable, cannot leave its folder, and is shared with no other name."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name.removeprefix("eval:")).strip("-")[:60]
    return f"{readable or 'x'}-{blake2b(name.encode('utf-8', 'replace'), digest_size=5).hexdigest()}"


def slug(eval_id: str) -> str:
    """An eval's name in Dagster, which allows only ASCII letters, digits and `_`. Other scripts are transliterated."""
    return re.sub(r"[^A-Za-z0-9]", "_", anyascii(eval_id.removeprefix("eval:")))


def job_name(eval_slug: str) -> str:
    return f"eval_{eval_slug}"
