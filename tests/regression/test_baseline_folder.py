"""Baselines for a suite, as a folder."""

import json

from support.counting import calls, counting

GATE = ["run", "--baseline", "baselines", "--write-baseline", "baselines", "--fail-on", "regression"]


def files(project):
    return {path.name.partition("-")[0]: path.read_bytes() for path in (project.root / "baselines").iterdir()}


def test_a_folder_gates_a_suite_and_only_a_changed_result_changes_its_file(project, tmp_path):
    counting(project, 10, name="one"), counting(project, 10, name="two")
    project.cli("run", "--write-baseline", "baselines", code=1)
    saved = files(project)
    project.cli(*GATE, env={"VF_EVAL_STORE": tmp_path / "a"})
    assert files(project) == saved and set(saved) == {"one", "two"}
    project.write("broken.txt", "e2")
    assert "e2 broke" in project.cli("run", "one", *GATE[1:], env={"VF_EVAL_STORE": tmp_path / "b"}, code=1)
    assert files(project) == saved
    project.write("broken.txt", ""), counting(project, 10, name="two", failing=0), counting(project, 3, name="young")
    project.cli(*GATE, env={"VF_EVAL_STORE": tmp_path / "c"})
    assert {name for name, text in files(project).items() if text != saved.get(name)} == {"two", "young"}


def test_a_wrong_folder_or_a_file_is_refused_for_a_suite_before_any_call(project):
    counting(project, 3)
    assert "no baselines" in project.cli("run", "--baseline", "baselins/", code=2)
    assert "one eval" in project.cli("run", "--baseline", "base.json", code=2)
    assert "one eval" in project.cli("run", "--write-baseline", "base.json", code=2)
    assert not calls(project)


def test_a_final_slash_makes_a_folder_for_one_eval(project):
    counting(project, 3)
    project.cli("run", "count", "--write-baseline", "baselines/")
    assert set(files(project)) == {"count"}


def test_a_filtered_run_does_not_replace_a_whole_one(project):
    counting(project, 3)
    project.cli("run", "--write-baseline", "baselines")
    saved = files(project)
    assert "was not written" in project.cli("run", "--limit", 1, "--write-baseline", "baselines")
    assert files(project) == saved


def test_a_file_whose_history_is_damaged_is_replaced(project):
    counting(project, 3)
    project.cli("run", "count", "--write-baseline", "base.json")
    file = project.root / "base.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"history": {"format": 1, "ids": 7}}))
    project.cli("run", "count", "--write-baseline", "base.json")
    assert json.loads(file.read_text())["history"]["ids"] == ["e0", "e1", "e2"]
