import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import REPOSITORY
from vf_eval_pipeline.store.tables import TABLES

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_snippets_run_in_a_new_project(page, project):
    project.cli("init")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-P", REPOSITORY / "tests" / "support" / "snippets.py", page]
    ran = subprocess.run(command, env={**os.environ, "PATH": path}, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout[-3000:] + ran.stderr[-3000:]


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_column_is_described():
    text = (REPOSITORY / "docs" / "query.md").read_text("utf-8")
    assert [name for table in TABLES for name in table.schema.names if f"`{name}`" not in text] == []
