import os
from contextlib import contextmanager
from hashlib import sha256

import httpx

from support import COMMAND, free_port
from support.services import running

TOKEN = "studio-token-for-tests"
AGENT = """
from vf_eval_pipeline import agent

@agent
def geo(country):
    return {"France": "Paris", "Australia": "Canberra"}.get(country, "I do not know.")
"""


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


@contextmanager
def studio_in_process(root):
    """The same without a server, for tests that start no run and need no browser."""
    from fastapi.testclient import TestClient

    from vf_eval_pipeline.studio.app import create_app

    site, headers = "http://127.0.0.1", {"authorization": f"Bearer {TOKEN}"}
    with TestClient(create_app(root, token=TOKEN), f"{site}/projects/{root.name}", headers=headers) as client:
        client.site = site
        yield client


def key_settings(**keys):
    """The text of a pyproject.toml in which each name is an API key, with capabilities such as "read write"."""
    return "".join(
        f'[[tool.vf-eval.studio.keys]]\nname = "{key}"\nsha256 = "{sha256(key.encode()).hexdigest()}"\n'
        f"capabilities = {[f'project.evals.{name}' for name in may.split()]}\n"
        for key, may in keys.items()
    )
