"""Every error that we raise on purpose. A message says where, what, and what to do next."""

from collections.abc import Iterable, Sequence

from vf_eval_pipeline.core.secrets import mask


class EvalError(Exception):
    """Base of every error that we raise on purpose."""

    code = "EVAL_ERROR"
    exit_code = 1


class UsageError(EvalError):
    """Options that conflict, are incomplete or are out of range."""

    code = "USAGE_ERROR"
    exit_code = 2


class NotFoundError(EvalError):
    """No eval, target, tool or run has that name."""

    code = "NOT_FOUND"


class DefinitionError(EvalError):
    """An eval, a metric or a setting is written in a way that cannot run."""


class DatasetError(EvalError):
    """A dataset cannot be read as examples."""


class StoreError(EvalError):
    """The store or a report file cannot be read or written."""


class UnsafeEndpointError(UsageError, ValueError):
    """An endpoint would carry data over a network unencrypted."""


class IncompleteRunError(EvalError):
    """A summary was refused, because it would miss examples or blend different targets."""

    def __init__(self, message: str, missing: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = missing


class StopRun(EvalError):
    """Raised inside a call when every further call would fail too, or a budget is spent.

    The call leaves no record, so resuming makes it again.
    """


class RunStopped(EvalError):
    """A run ended early. Its finished calls are stored, and resuming continues it."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(f"{cause}\n{hint}")
        self.cause = cause


def resume_hint(eval_id: str | None, run_id: str, launched_by: str = "cli", project: str | None = None) -> str:
    """`eval_id` is None for a suite, and `project` is given if that is not the working directory."""
    from shlex import join

    if launched_by == "dagster":
        return "Finished calls are saved; re-execute this run to continue."
    if launched_by == "python":
        return f"Finished calls are saved. Continue with run_eval(..., resume={run_id!r})."
    words = [*([eval_id.removeprefix("eval:")] if eval_id else []), "--resume", run_id]
    words += ["--project", project] if project else []
    return f"Finished calls are saved. Continue with: vf-eval run {join(words)}"


def describe(error: BaseException) -> str:
    """One bounded text for an exception, without secrets."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    text = str(error)
    if not isinstance(error, EvalError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return mask(text)[:8000]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known name, or lists some."""
    from difflib import get_close_matches

    names = sorted(known)
    if close := get_close_matches(name, names, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Known: {some_of(names)}." if names else "There are none yet."


def some_of(names: Sequence[str], limit: int = 10) -> str:
    shown = ", ".join(names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"
