import pytest

from support.studio import AGENT, studio, studio_in_process


@pytest.fixture
def api(project):
    project.write("agents/geo.py", AGENT)
    with studio(project.root, VF_EVAL_STUDIO_JWT_SECRET="j" * 32) as client:
        yield client


@pytest.fixture
def client(project):
    project.write("agents/geo.py", AGENT)
    with studio_in_process(project.root) as client:
        yield client
