import os
import re
import signal

import pytest
from hypothesis import settings

from support import Folder
from support.scoring import ChatServer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test may reach a real service through the developer's own settings, and no library may phone home.
_OUTSIDE = re.compile(
    r"(VF_EVAL_(?!TEST_)|VERYFRONT_|TENANT_|AG_UI_|MLFLOW_|LANG(FUSE|SMITH|CHAIN)_|BRAINTRUST_|OPENAI_|ANTHROPIC_"
    r"|OTEL_|DAGSTER_|GITHUB_|AWS_(?!CA_BUNDLE))"
)
for name in list(filter(_OUTSIDE.match, os.environ)):
    del os.environ[name]
os.environ.update(
    DO_NOT_TRACK="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    LANGSMITH_CONFIG_FILE=os.devnull,
    DAGSTER_DISABLE_TELEMETRY="1",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    AWS_EC2_METADATA_DISABLED="true",
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test works in an empty project of its own."""
    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Folder(root)


@pytest.fixture
def server(monkeypatch):
    """Stands in for OpenAI and Anthropic."""
    with ChatServer() as chat:
        monkeypatch.setenv("OPENAI_BASE_URL", chat.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", chat.url.removesuffix("/v1"))
        yield chat
