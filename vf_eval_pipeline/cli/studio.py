"""`vf-eval studio`."""

import os
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import click

from vf_eval_pipeline.cli import flags
from vf_eval_pipeline.core.errors import EvalError

_EVERY_ADDRESS = ("0.0.0.0", "::")


@click.command("studio")
@click.option("--port", type=click.IntRange(0, 65535), default=4747, show_default=True, help="0 picks a free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other address needs a TLS proxy in front.")
@click.option("--new-key", metavar="NAME", help="Make an API key, print it with its settings, and exit.")
@flags.project
def command(port: int, host: str, new_key: str | None, project: str | None) -> int:
    """Serve Studio and the eval API. VF_EVAL_STUDIO_TOKEN supplies the token; otherwise one is made."""
    import uvicorn

    from vf_eval_pipeline.cli.output import line
    from vf_eval_pipeline.settings import read_settings
    from vf_eval_pipeline.studio.access import TOKEN_VARIABLE, new_token
    from vf_eval_pipeline.studio.app import create_app
    from vf_eval_pipeline.studio.guard import LOOPBACK

    if new_key:
        return _print_key(new_key)
    read_settings(Path(project or "."))  # The token may be in `.env`.
    supplied = os.environ.get(TOKEN_VARIABLE, "").strip()
    token = supplied or new_token()
    named = f"[{host}]" if ":" in host else host
    reached = "127.0.0.1" if host in _EVERY_ADDRESS else named
    app = create_app(project, token=token, hosts=[reached])
    with _listen(host, port) as listener:
        url = f"http://{reached}:{listener.getsockname()[1]}"
        # A supplied token lasts, and this output may be a log.
        line("Studio:   ", (f"{url}/?token={f'${TOKEN_VARIABLE}' if supplied else token}", "bold"))
        line("Eval API: ", f"{url}/projects/{quote(app.state.workspace.reference)}/evals")
        line(("Whoever has the token can run code as you. Ctrl-C stops the server.", "dim"))
        if named not in LOOPBACK:
            line(("Other machines can reach this port, and tokens cross the network unencrypted.", "yellow"))
        # The access log would hold the sign-in link.
        config = uvicorn.Config(app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=3)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    return 0


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise EvalError(f"Cannot listen on {host}:{port}: {cause}. Choose another with --port or --host.") from error
    # Connections inherit it. Without it, each reply on a kept connection waits for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _print_key(name: str) -> int:
    from vf_eval_pipeline.cli.output import line
    from vf_eval_pipeline.core.jsonio import dumps
    from vf_eval_pipeline.studio.access import hashed, new_token
    from vf_eval_pipeline.studio.settings import READ, RUN, WRITE

    key = new_token()
    line("The key, which is stored nowhere: ", (key, "bold"))
    line("\nAdd this to pyproject.toml. The key works for as long as it is there:\n")
    line(f'[[tool.vf-eval.studio.keys]]\nname = {dumps(name)}\nsha256 = "{hashed(key)}"')
    line(f'capabilities = ["{READ}"]  # The others: "{WRITE}", "{RUN}"')
    return 0
