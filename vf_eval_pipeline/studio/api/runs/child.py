"""`vf-eval run` for Studio: the order comes on standard input, and progress goes out as lines of JSON."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

from vf_eval_pipeline.core.errors import EvalError, describe, resume_hint
from vf_eval_pipeline.core.jsonio import Wire, decode, encode
from vf_eval_pipeline.core.secrets import remember_environment
from vf_eval_pipeline.core.threads import run_sync
from vf_eval_pipeline.runner.api import request_from
from vf_eval_pipeline.runner.evaluate import evaluate
from vf_eval_pipeline.stages.launch import Progress


async def _run(order: Wire, progress: Progress, channel: int) -> None:
    async def report() -> None:
        while True:
            _tell(channel, progress={"stage": progress.stage, "done": progress.done, "total": progress.total})
            await asyncio.sleep(0.25)

    request = request_from(order["options"], "studio")
    request = replace(request, run=replace(request.run, run_id=order["run_id"]))
    definition = request.project.find(order["eval_id"])
    reporting = asyncio.create_task(report())
    try:
        await evaluate(definition, request, progress)
    finally:
        reporting.cancel()


def _tell(channel: int, **message: Any) -> None:
    with suppress(OSError):  # The run goes on if Studio is gone.
        os.write(channel, encode(message) + b"\n")


def main() -> int:
    channel, progress = os.dup(1), Progress()
    os.dup2(2, 1)  # What a target prints goes to Studio's terminal.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    remember_environment(os.environ)
    try:
        run_sync(_run(decode(sys.stdin.buffer.read()), progress, channel))
    except KeyboardInterrupt:
        hint = resume_hint(progress.run.eval_id, progress.run.run_id) if progress.run else ""
        _tell(channel, error=f"The run was stopped. {hint}".strip())
    except EvalError as error:
        _tell(channel, error=describe(error))
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main())
