"""Which proxy a request takes, and which certificates it trusts."""

import os
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from support.tls import Authority
from vf_eval_pipeline.net.transport import proxy_for

PROXY = "http://proxy.example:3128"
BOTH_CLIENTS = """
import ssl, sys, types
from vf_eval_pipeline.core.threads import run_sync
from vf_eval_pipeline.llm.client import http_client
from vf_eval_pipeline.net.http import async_client

url, trusted = sys.argv[1:]
if trusted:  # As if it were installed in the operating system.
    paths = ssl.get_default_verify_paths()._replace(openssl_cafile=trusted)
    ssl.get_default_verify_paths = lambda: paths
for client in (async_client(), http_client()):
    print(run_sync(client.get(url)).status_code)
"""


@pytest.mark.parametrize(
    ("listed", "url", "direct"),
    [
        ("10.0.0.0/8", "https://10.1.2.3", True),
        ("a.example, 10.0.0.0/8", "https://10.1.2.3:8443", True),
        ("10.0.0.0/8", "https://11.1.2.3", False),
        ("llm.example:8443", "https://llm.example:8443", True),
        ("llm.example:8443", "https://llm.example", False),
        ("llm.example:443", "https://llm.example", True),
        ("10.1.2.3:8443", "https://10.1.2.3:8443", True),
        ("fd00::1", "https://[fd00::1]:8443", True),
        ("fd00:0:0:0:0:0:0:1", "https://[fd00::1]", True),
        ("fd00::1", "https://[fd00:0::0001]", True),
        ("[fd00::1]", "https://[fd00::1]", True),
        ("[fd00:0::1]:8443", "https://[fd00::1]:8443", True),
        ("[fd00::1]:8443", "https://[fd00::1]", False),
        ("a.example, fd00::/8", "https://[fd12::1]", True),
        ("fd00::/8,10.0.0.0/8", "https://[2001:db8::1]", False),
        ("fd00::1", "https://[fd00::1:1]", False),
        (".example", "https://llm.example", True),
        ("llm.example", "https://other-llm.example", False),
        ("*", "https://llm.example", True),
        ("", "https://llm.example", False),
        ("", "http://127.0.0.1:5000", True),
    ],
)
def test_no_proxy(monkeypatch, listed, url, direct):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", listed)
    parts = urlsplit(url)
    assert proxy_for.__wrapped__(parts.hostname, parts.port) == (None if direct else PROXY)


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the system's certificates are not in a file.")
@pytest.mark.parametrize("known_to", ["the system", "SSL_CERT_FILE", "nobody"])
def test_exports_and_model_calls_trust_the_same_certificates(tmp_path, known_to):
    authority = Authority(tmp_path)
    env = {name: value for name, value in os.environ.items() if not name.startswith("SSL_CERT_")}
    env |= {known_to: authority.trusted} if known_to == "SSL_CERT_FILE" else {}
    with authority.stub(lambda request: {}) as server:
        command = [sys.executable, "-c", BOTH_CLIENTS, server.url, authority.trusted * (known_to == "the system")]
        ran = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if known_to == "nobody":
        assert ssl.SSLCertVerificationError.__name__ in ran.stderr and not server.seen
    else:
        assert ran.stdout.split() == ["200", "200"], ran.stderr[-2000:]
