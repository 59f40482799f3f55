import pytest

from support.scoring import judge_server


@pytest.fixture
def server(monkeypatch):
    """Every provider's SDK points here, so no test can reach a real one."""
    with judge_server() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
        yield server
