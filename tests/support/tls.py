"""A certificate authority that only one test knows."""

import ssl

import trustme

from support.stub import Stub


class Authority:
    """Its files are `trusted`, for whoever checks a peer, and `identity`, a key and certificate for 127.0.0.1."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.trusted, self.identity = str(folder / "authority.pem"), str(folder / "identity.pem")
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.trusted)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.identity)

    def stub(self, answer, *, checks_clients=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.identity)
        if checks_clients:
            context.load_verify_locations(self.trusted)
            context.verify_mode = ssl.CERT_REQUIRED
        server = Stub(answer)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = server.url.replace("http:", "https:")
        return server
