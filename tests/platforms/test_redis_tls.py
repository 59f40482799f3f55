"""The Redis URL in docs/cluster.md, against a real Redis that speaks TLS."""

import re

import pytest

from support import REPOSITORY, free_port
from support.services import program, running
from support.tls import Authority

pytestmark = pytest.mark.server
DOCUMENTED = re.search(r"rediss://[^\s\"']+", (REPOSITORY / "docs" / "cluster.md").read_text("utf-8"))[0]
BARE = DOCUMENTED.partition("?")[0]


@pytest.mark.parametrize("written", [DOCUMENTED, BARE])
def test_the_broker_and_the_backend_connect_and_check_the_certificate(tmp_path, monkeypatch, written):
    pytest.importorskip("dagster_celery")
    from vf_eval_pipeline.orchestration.celery import WatchfulCeleryRunLauncher

    authority, port = Authority(tmp_path), free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", 0, "--tls-port", port, "--save", ""]
    command += ["--tls-cert-file", authority.identity, "--tls-key-file", authority.identity]
    command += ["--tls-auth-clients", "no", "--requirepass", "PASSWORD", "--dir", tmp_path]

    def pings(host, *query):
        url = re.sub("@[^/]+", f"@{host}:{port}", written)
        url += "".join(f"{'&' if '?' in url else '?'}{pair}" for pair in query)
        app = WatchfulCeleryRunLauncher("dagster", broker=url, backend=url).celery
        return [lambda: app.connection().channel().client.ping(), lambda: app.backend.client.ping()]

    with running(command, tmp_path / "log", port):
        for ping in pings("127.0.0.1"):
            with pytest.raises(Exception, match="CERTIFICATE_VERIFY_FAILED"):
                ping()
        assert all(ping() for ping in pings("127.0.0.1", f"ssl_ca_certs={authority.trusted}"))
        monkeypatch.setenv("SSL_CERT_FILE", authority.trusted)
        assert all(ping() for ping in pings("127.0.0.1"))
        for ping in pings("localhost"):
            with pytest.raises(Exception, match="Hostname mismatch"):
                ping()
