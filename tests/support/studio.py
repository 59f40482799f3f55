import os
from contextlib import contextmanager

import httpx

from support import COMMAND, free_port
from support.services import running

TOKEN = "studio-token-for-tests"


@contextmanager
def studio(root, **env):
    """A client with every capability, whose base URL is the project's in the eval API."""
    port, env = free_port(), {**os.environ, "VF_EVAL_STUDIO_TOKEN": TOKEN, **env}
    with running([*COMMAND, "studio", "--port", port], root.parent / "studio.log", port, cwd=root, env=env):
        site = f"http://127.0.0.1:{port}"
        headers = {"authorization": f"Bearer {TOKEN}"}
        with httpx.Client(base_url=f"{site}/projects/{root.name}", headers=headers, timeout=60) as client:
            client.site = site
            yield client
