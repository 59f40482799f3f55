"""`vf-eval run` for Studio: the order comes on standard input, and progress goes out as lines of JSON."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from typing import Any

from vf_eval_pipeline.core.errors import EvalError, describe
from vf_eval_pipeline.core.jsonio import Wire, decode, encode
from vf_eval_pipeline.core.secrets import remember_environment
from vf_eval_pipeline.core.threads import run_sync
from vf_eval_pipeline.engine.command import Command
from vf_eval_pipeline.engine.launch import launch
from vf_eval_pipeline.engine.request import AUTO, Request
from vf_eval_pipeline.project import Project


async def _run(command: Command, order: Wire, channel: int) -> None:
    async def report() -> None:
        while True:
            for progress in command.progress[:1]:
                _tell(
                    channel,
                    progress={name: getattr(progress, name) for name in ("stage", "done", "total", "passed", "failed")},
                )
            await asyncio.sleep(0.25)

    reporting = asyncio.create_task(report())
    try:
        await launch(command, order["eval_id"], run_id=order["run_id"])
    finally:
        reporting.cancel()


def _tell(channel: int, **message: Any) -> None:
    with suppress(OSError):  # The run goes on if Studio is gone.
        os.write(channel, encode(message) + b"\n")


def main() -> int:
    channel, order, command = os.dup(1), decode(sys.stdin.buffer.read()), None
    os.dup2(2, 1)  # What a target prints goes to Studio's terminal.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    remember_environment(os.environ)
    try:
        request, project = Request.of(order["options"], "studio"), Project()
        request = request if request.resume else request.but(baseline=AUTO)  # A resumed run has its own request.
        command = Command(request, project, project.store(), "studio")
        run_sync(_run(command, order, channel))
    except KeyboardInterrupt:
        hint = command.resume_hint() if command else ""
        _tell(channel, error=f"The run was stopped. {hint}".strip())
    except EvalError as error:
        _tell(channel, error=describe(error))
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
