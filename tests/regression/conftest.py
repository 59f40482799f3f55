import runpy
from types import SimpleNamespace

import pytest

from support import REPOSITORY


@pytest.fixture(scope="session")
def nights():
    """The simulation that `docs/regressions.md` takes its figures from."""
    return SimpleNamespace(**runpy.run_path(str(REPOSITORY / "benchmarks" / "nights.py")))
