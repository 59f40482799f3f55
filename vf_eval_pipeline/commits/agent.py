"""A commit's agent as a target of this process."""

import asyncio
import itertools
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec

from vf_eval_pipeline.commits.files import IF_IGNORED, OldFiles
from vf_eval_pipeline.commits.repository import Repository, outside
from vf_eval_pipeline.commits.wire import Answer, Asked, Call, Cancel, Load
from vf_eval_pipeline.core.definition import EvalDefinition
from vf_eval_pipeline.core.errors import EvalError, StopRun
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.run import Dependencies
from vf_eval_pipeline.core.threads import in_background
from vf_eval_pipeline.fingerprint.places import OURS, is_users
from vf_eval_pipeline.net.faults import HttpError
from vf_eval_pipeline.project import Project
from vf_eval_pipeline.store.executions import result_of
from vf_eval_pipeline.targets.base import Target
from vf_eval_pipeline.targets.context import Context

_PARTING_S = 2


class CannotLoad(StopRun):
    """A commit's eval or agent does not load, or would not be that commit's alone."""


class Commit(ExitStack):
    """A commit in a checkout of its own, with a process that runs its agents. Closing it removes both."""

    def __init__(self, project: Project, repository: Repository, sha: str) -> None:
        super().__init__()
        self.sha, self._project, self._repository = sha, project, repository
        self._waiting: dict[int, Future[Answer]] = {}
        self._numbers, self._lock, self._ended = itertools.count(), threading.Lock(), False
        with ExitStack() as undo:
            self.files = OldFiles(project, repository, sha, undo.enter_context(repository.worktree(sha)))
            self._start()
            undo.callback(self._stop)
            self.push(undo.pop_all())

    def _start(self) -> None:
        files, own = self.files, self._project.own_variables()
        here = folder if (folder := files.then(Path.cwd().resolve())).is_dir() else files.top
        variables = {name: value for name, value in outside().items() if name not in own}
        search_path = [str(files.then(path)) if is_users(f"{(path := Path(e).resolve())}/") else e for e in sys.path]
        command = [sys.executable, "-P", "-c", _WORKER, self._repository.top, files.top, files.root, *search_path]
        self._process = subprocess.Popen(
            list(map(str, command)),
            cwd=here,
            env=variables | {"PWD": str(here), "PYTHONDONTWRITEBYTECODE": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for this process to handle.
        )
        in_background(self._listen)

    def _stop(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_PARTING_S)
        self._process.kill()
        self._process.wait()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        try:
            with self._process.stdout as lines:
                for line in lines:
                    self._settle(msgspec.json.decode(line, type=Answer))
        finally:
            with self._lock:
                self._ended = True
            for number in list(self._waiting):
                self._settle(Answer(number, problem=_ENDED))

    def _settle(self, answer: Answer) -> None:
        if future := self._waiting.pop(answer.number, None):
            with suppress(InvalidStateError):  # The call has timed out.
                future.set_result(answer)

    def ask(self, question: Callable[[int], Asked]) -> Future[Answer]:
        future: Future[Answer] = Future()
        with self._lock:
            self._waiting[number := next(self._numbers)] = future
            ended = self._ended
        future.add_done_callback(lambda _: self._tell(Cancel(number)) if future.cancelled() else None)
        self._settle(Answer(number, problem=_ENDED)) if ended else self._tell(question(number))
        return future

    def _tell(self, question: Asked) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # `_listen` finds that the process has ended.
            self._process.stdin.write(encode(question) + b"\n")
            self._process.stdin.flush()

    def agent(self, definition: EvalDefinition, model: str | None, max_output_tokens: int | None) -> "OldAgent | None":
        """None if the commit has no such eval, under its id or in the file that it was in then."""
        file = self.files.then(self._project.root / (definition.source_path or ""))
        asked = (definition.eval_id, str(file), definition.export_name, model, max_output_tokens)
        answer = self.ask(lambda number: Load(number, *asked)).result()
        self.check(answer)
        agent = OldAgent(self, definition.eval_id, answer) if answer.label else None
        if agent:
            agent.require_its_files()
        return agent

    def check(self, answer: Answer) -> None:
        if problem := answer.problem or self.files.foreign(_by_name(answer.used)):
            advice = f" {IF_IGNORED}" * ("FileNotFoundError" in problem)
            said = problem.replace(f"{self.files.top}/", "")
            raise CannotLoad(f"The agent of {self.sha[:7]} cannot be loaded. {said}{advice}")


def _by_name(used: Iterable[tuple[str, str, str]]) -> Dependencies:
    return {(kind, name): digest for kind, name, digest in used}


_ENDED = "Its process has ended."
# This package is found where this process found it, though the search path is about to change.
_WORKER = f"""
import sys
sys.path.insert(0, {str(Path(OURS).parent)!r})
import vf_eval_pipeline
del sys.path[0]
from vf_eval_pipeline.commits.worker import main
main()
"""


class OldAgent(Target):
    """Its calls pass through this process's scheduler, budget and journal, like any target's."""

    def __init__(self, commit: Commit, eval_id: str, loaded: Answer) -> None:
        self.commit, self._eval_id, self._settings = commit, eval_id, loaded.settings
        self.label, self.default_model = loaded.label or "", loaded.model
        self.used = _by_name(loaded.used)
        self.on_use: Callable[[str, str, str], None] = lambda *_: None

    def settings(self) -> dict[str, Any]:
        return self._settings

    def require_its_files(self) -> None:
        """Asked between calls, since one that is under way may be about to write the file that it did not find."""
        if problem := self.commit.files.lacking(self.used):
            raise EvalError(f"The agent of {self.commit.sha[:7]} cannot be trusted. {problem}")

    async def invoke(self, example: Example, ctx: Context) -> Any:
        commit = self.commit
        answer = await asyncio.wrap_future(commit.ask(lambda n: Call(n, self._eval_id, example, ctx.repetition)))
        commit.check(answer)
        self.used |= _by_name(answer.used)
        for entry in answer.used:
            self.on_use(*entry)
        record = answer.record
        assert record is not None
        if answer.stops:
            raise StopRun(record.error)
        if answer.status or answer.unreachable:
            raise HttpError(record.error or "", status=answer.status, sent=not answer.unreachable)
        ctx.tool_input = record.execution_input
        return result_of(record)
