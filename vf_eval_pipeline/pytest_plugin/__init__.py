"""`pytest --evals`: each example of each eval as a test.

pytest imports this module in every project that has the package. So it imports nothing of ours, and adds the options
of a run only once it has seen `--evals`.

It has no assertions, and this word tells pytest so: PYTEST_DONT_REWRITE.
"""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("evals", "vf-eval").addoption(
        "--evals",
        action="store_true",
        help="Also run the project's evals, with a test for each example. `--evals --help` lists their options.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    known = early_config.known_args_namespace
    if known.evals:
        from vf_eval_pipeline.pytest_plugin.flags import add_flags

        add_flags(parser.getgroup("evals"))
        known.file_or_dir = parser.parse_known_args(args).file_or_dir  # The flags' values were taken for paths.


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("evals") and not config.getoption("help"):
        from vf_eval_pipeline.pytest_plugin.session import EvalSession

        config.pluginmanager.register(EvalSession(config), "vf-eval-session")
