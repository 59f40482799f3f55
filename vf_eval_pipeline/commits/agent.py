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

from vf_eval_pipeline.commits.repository import Repository, outside
from vf_eval_pipeline.commits.wire import Answer, Asked, Call, Cancel, Load
from vf_eval_pipeline.core.errors import StopRun
from vf_eval_pipeline.core.jsonio import encode
from vf_eval_pipeline.core.record import Example
from vf_eval_pipeline.core.run import Dependencies
from vf_eval_pipeline.core.threads import in_background
from vf_eval_pipeline.fingerprint.dependencies import files_of
from vf_eval_pipeline.fingerprint.places import OURS, file_state, is_users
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
            self._top = undo.enter_context(repository.worktree(sha))
            self._root = self._moved(project.root)
            self._share_keys()
            self._start()
            undo.callback(self._stop)
            self.push(undo.pop_all())

    def _moved(self, path: Path) -> Path:
        top = self._repository.top
        return self._top / path.relative_to(top) if path.is_relative_to(top) else path

    def _start(self) -> None:
        here = self._moved(Path.cwd().resolve())
        here = here if here.is_dir() else self._top
        own = self._project.own_variables()
        variables = {name: value for name, value in outside().items() if name not in own}
        search_path = [str(Path(entry).absolute()) for entry in sys.path]
        command = [sys.executable, "-P", "-c", _WORKER, self._repository.top, self._top, self._root, *search_path]
        self._process = subprocess.Popen(
            list(map(str, command)),
            cwd=here,
            env=variables | {"PWD": str(here), "PYTHONDONTWRITEBYTECODE": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for this process to handle.
        )
        self._listening = in_background(self._listen)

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

    def agent(self, eval_id: str, model: str | None, max_output_tokens: int | None) -> "OldAgent | None":
        """None if the commit has no such eval."""
        answer = self.ask(lambda number: Load(number, eval_id, model, max_output_tokens)).result()
        self.check(answer)
        return OldAgent(self, eval_id, answer) if answer.label else None

    def check(self, answer: Answer) -> None:
        if problem := answer.problem or self._foreign(answer.used):
            raise CannotLoad(f"The agent of {self.sha[:7]} cannot be loaded. {problem.replace(f'{self._top}/', '')}")

    def _foreign(self, used: Iterable[tuple[str, str, str]]) -> str | None:
        """The proof that it is the old code: whatever it read in the user's checkout is the same in the commit."""
        repository = self._repository
        for path in files_of({(kind, name): digest for kind, name, digest in used}, self._root):
            in_todays = path.is_relative_to(repository.top) and not repository.ignores(path)
            if in_todays and file_state(str(path)) != file_state(str(self._moved(path))):
                return (
                    f"It reads {path} from today's checkout, and that file has changed. "
                    "Name it by a path that is relative to the code or to the working directory."
                )
        return None

    def share(self, used: Dependencies) -> None:
        """Gives the checkout the files that today's agent reads and git ignores, such as an index."""
        self._link(filter(self._repository.ignores, files_of(used, self._project.root)))

    def _share_keys(self) -> None:
        """As links, so that no key is written anywhere."""
        ignored = (path for path in self._repository.ignored if not str(path).startswith(OURS))
        keys = [p for p in ignored if p.name.startswith(".env") or not (is_users(str(p)) or p.name == "__pycache__")]
        root, own = self._project.root, self._project.root / ".env"
        self._link([*keys, *([] if self._repository.files("HEAD", root / ".env") else [own])])

    def _link(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path.exists() and not (link := self._moved(path)).exists():
                with suppress(OSError):  # The agent then says what it lacks.
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(path)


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
        self.used: Dependencies = {(kind, name): digest for kind, name, digest in loaded.used}
        self.on_use: Callable[[str, str, str], None] = lambda *_: None

    def settings(self) -> dict[str, Any]:
        return self._settings

    async def invoke(self, example: Example, ctx: Context) -> Any:
        commit = self.commit
        answer = await asyncio.wrap_future(commit.ask(lambda n: Call(n, self._eval_id, example, ctx.repetition)))
        commit.check(answer)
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
