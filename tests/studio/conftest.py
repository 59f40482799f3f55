import pytest

from support.studio import studio

AGENT = """
from vf_eval_pipeline import agent

@agent
def geo(country):
    return {"France": "Paris", "Australia": "Canberra"}.get(country, "I do not know.")
"""


@pytest.fixture
def api(project):
    project.write("agents/geo.py", AGENT)
    with studio(project.root, VF_EVAL_STUDIO_JWT_SECRET="j" * 32) as client:
        yield client
