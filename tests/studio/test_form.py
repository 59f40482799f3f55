"""The form, signing in and read-only pages, in a browser."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from support import Folder
from support.browser import chromium_page
from support.eval_files import eval_files
from support.studio import AGENT, TOKEN, key_settings, studio

pytestmark = [pytest.mark.browser, pytest.mark.server]

SOURCE = '''from vf_eval_pipeline import datasets, eval_agent, judges, metrics

evaluation = eval_agent(
    target="agent:geo",
    description="Two\\nlines",
    tags=["a,b"],
    dataset=datasets.inline([
        {"input": "France", "reference": "Paris"},  # Easy.
        {"input": "Spain", "reference": "Seville"},  # Disputed.
        {"input": 1.0, "reference": "007", "metadata": {"big": 1180591620717411303424}},
    ]),
    metrics=[
        metrics.answer.contains("""one
two""").soft(min=0.5),
        metrics.ops.latency(1000.0),
    ],
)
'''


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("form") / "project")
    folder.write("agents/geo.py", AGENT)
    with studio(folder.root) as api:
        yield folder, api


class Editor:
    """The form of eval:e. It answers every question with `agrees`, and notes it."""

    def __init__(self, page, folder, api):
        self.page, self.folder, self.api = page, folder, api
        self.path = folder.root / "evals/e.eval.py"
        self.questions, self.agrees = [], False
        page.on("dialog", self._answer)

    def _answer(self, dialog):
        self.questions.append(dialog.message or dialog.type)
        dialog.accept() if self.agrees else dialog.dismiss()

    def open(self, source=SOURCE):
        self.folder.write("evals/e.eval.py", "").write_bytes(source if isinstance(source, bytes) else source.encode())
        self.page.goto(f"{self.api.site}/edit/e?token={TOKEN}")
        self.page.locator("#editor").wait_for()

    def box(self, key, row=0):
        return self.page.locator(f"[data-key={key}]").nth(row)

    def press(self, name, row=0):
        self.page.get_by_role("button", name=name, exact=True).nth(row).click()

    def save(self, button="Save"):
        self.press(button)
        self.page.wait_for_url("**/evals/*")
        return self.path.read_bytes().decode()

    def problem(self):
        self.page.locator("#problem").wait_for()
        return self.page.inner_text("#problem")

    def edit_source(self, old, new):
        self.press("Edit the source")
        box = self.page.get_by_label("Source")
        box.wait_for()
        box.fill(box.input_value().replace(old, new))


@pytest.fixture
def editor(served):
    folder, api = served
    for path in folder.root.glob("evals/*.py"):
        path.unlink()
    with chromium_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.set_default_timeout(30_000)
        yield Editor(page, folder, api)
        assert errors == []


def test_an_edit_goes_along_between_the_form_and_the_source(editor):
    editor.open(SOURCE.replace("\n", "\r\n"))
    editor.box("reference", 1).fill("Madrid")
    editor.edit_source("# Easy.", "# Plain.")
    expected = SOURCE.replace("Seville", "Madrid").replace("# Easy.", "# Plain.").replace("\n", "\r\n")
    assert editor.save() == expected

    editor.open()
    editor.edit_source("Seville", "Madrid")
    editor.press("Edit in the form")
    editor.box("reference", 0).fill("Lyon")
    assert editor.box("reference", 1).input_value() == "Madrid"
    assert editor.save() == SOURCE.replace("Seville", "Madrid").replace("Paris", "Lyon")
    assert editor.questions == []


@pytest.mark.parametrize(("typed", "said"), [("str(1)", "set by code"), ("(", "Line ")])
def test_source_that_the_form_cannot_show_stays_in_its_box(editor, typed, said):
    editor.open()
    editor.edit_source('"Seville"', typed)
    editor.press("Edit in the form")
    assert said in editor.problem() and f'"reference": {typed}' in editor.page.get_by_label("Source").input_value()


def test_nothing_typed_is_given_up_without_a_question(editor):
    editor.open()
    editor.box("reference").fill("Lyon")
    editor.page.get_by_role("link", name="Runs").click(no_wait_after=True)
    editor.page.get_by_label("A file").check()
    editor.page.get_by_label("Path in the project").fill("rows.jsonl")
    editor.press("Save")
    assert editor.questions[0] == "beforeunload" and "will be removed" in editor.questions[1]
    editor.page.get_by_label("Examples here").check()
    for name in ("answer.regex", "answer.contains"):
        editor.box("name").select_option(name)
    assert editor.save() == SOURCE.replace("Paris", "Lyon")


@pytest.mark.parametrize(
    ("choice", "mine", "theirs"),
    [("Keep both changes", True, True), ("Keep only mine", True, False), ("Discard mine", False, True)],
)
def test_a_conflict_asks_what_to_keep(editor, choice, mine, theirs):
    editor.open()
    editor.box("reference").fill("Lyon")
    editor.path.write_text(SOURCE.replace("a,b", "theirs"))
    editor.press("Save")
    assert "theirs" in editor.page.inner_text("#conflict mark")
    if not mine:
        editor.press(choice)
    saved = editor.save(choice if mine else "Save")
    assert ("Lyon" in saved, "theirs" in saved) == (mine, theirs)


def test_two_changes_to_one_field_cannot_both_be_kept(editor):
    editor.open()
    editor.box("reference").fill("Lyon")
    editor.path.write_text(SOURCE.replace("Seville", "Madrid"))
    editor.press("Save")
    editor.page.get_by_role("button", name="Keep only mine").wait_for()
    assert editor.page.get_by_role("button", name="Keep both changes").count() == 0


def test_a_number_or_a_tag_changes_alone_and_a_long_text_has_a_large_box(editor):
    editor.open()
    text = editor.page.get_by_label("text", exact=True).bounding_box()
    assert text["height"] > 50 and text["width"] > 800
    editor.page.get_by_label("max ms").fill("250")
    editor.press("Add a tag")
    editor.box("tag", 1).fill("c, d")
    assert editor.save() == SOURCE.replace("1000.0", "250").replace('"a,b"', '"a,b", "c, d"')


def test_comments_stay_with_their_example(editor):
    editor.open()
    editor.press("Remove this example")
    editor.box("input").fill("Peru")
    editor.box("reference").fill("Lima")
    expected = SOURCE.replace('        {"input": "France", "reference": "Paris"},  # Easy.\n', "")
    assert editor.save() == expected.replace("Spain", "Peru").replace("Seville", "Lima")


def test_a_value_has_the_type_that_its_menu_shows(editor):
    editor.open()
    menus = editor.page.locator(".typed:has([data-key=reference]) select")
    for row in range(3):
        editor.box("reference", row).fill("4")
    menus.nth(1).select_option("text")
    editor.box("input", 2).fill("two")
    editor.press("Save")
    assert "not a number" in editor.box("input", 2).evaluate("box => box.validationMessage")
    editor.box("input", 2).fill("2.50")
    assert [menu.input_value() for menu in menus.all()] == ["number", "text", "number"]
    expected = SOURCE.replace('"Paris"', "4").replace("Seville", "4").replace('"007"', "4").replace(": 1.0", ": 2.5")
    assert editor.save() == expected


def test_a_file_keeps_its_format_and_options_when_its_path_changes(editor):
    for name in ("a.txt", "b.txt"):
        editor.folder.write(name, "q;r\nFrance;Paris\n")
    head = SOURCE[: SOURCE.index("datasets.inline")]
    editor.open(source := head + """datasets.csv("a.txt", delimiter=';', input='q'))\n""")
    editor.page.get_by_label("Path in the project").fill("c.txt")
    editor.press("Save")
    assert 'There is no dataset "c.txt"' in editor.problem()
    editor.page.get_by_label("Path in the project").fill("b.txt")
    assert editor.save() == source.replace("a.txt", "b.txt")


def test_options_that_the_form_has_no_word_of_are_shown_and_sent_back(editor):
    def add_options(route):
        if route.request.method == "PATCH":
            sent.append(route.request.post_data_json)
            return route.fulfill(status=400, json={"detail": "Seen."})
        document = editor.api.get("/evals/e").json()
        document["metrics"][0]["config"]["farOff"] = [1]
        document["metrics"][0]["threshold"]["nearBy"] = 0.1
        return route.fulfill(json=document)

    sent = []
    editor.page.route("**/projects/*/evals/*", add_options)
    editor.open()
    editor.page.get_by_label("near by").fill("0.2")
    editor.press("Save")
    editor.problem()
    metric = sent[0]["metrics"][0]
    assert (metric["config"], metric["threshold"]) == ({"text": "one\ntwo", "farOff": [1]}, {"min": 0.5, "nearBy": 0.2})


def test_deleting_says_that_other_code_stays_and_keeps_it(editor):
    editor.open(SOURCE + "LIMIT = 3\n")
    editor.agrees = True
    editor.press("Delete")
    editor.page.wait_for_url(f"{editor.api.site}/")
    assert "evals/_e.py" in editor.questions[0] and "LIMIT = 3" in editor.path.with_name("_e.py").read_text()


@pytest.mark.parametrize(("address", "button"), [("/edit/e", "Save and run"), ("/evals/e", "Run")])
def test_clicking_again_starts_no_second_run(editor, address, button):
    def start(route):
        started.append(route.request.url)
        route.fulfill(status=202, json={"run_id": "slow"})

    started = []
    editor.open()
    editor.page.goto(editor.api.site + address)
    editor.page.route("**/evals/*/runs", start)
    # An answer without content leaves the browser where it is, as a page does while the next one loads.
    editor.page.route("**/runs/slow", lambda route: route.fulfill(status=204))
    target = editor.page.get_by_role("button", name=button, exact=True)
    with editor.page.expect_response("**/runs/slow"):
        target.dblclick()
    target.dispatch_event("click")
    editor.page.wait_for_timeout(500)
    assert len(started) == 1


def test_a_read_only_key_signs_in_sees_that_it_only_reads_and_can_be_removed(editor):
    page, site = editor.page, editor.api.site
    editor.folder.write("evals/e.eval.py", SOURCE)
    editor.folder.write("pyproject.toml", key_settings(reader="read"))
    page.goto(f"{site}/edit/e")
    page.get_by_label("API key or token").fill("reader")
    editor.press("Sign in")
    page.locator("#editor").wait_for()
    assert "Read-only" in page.inner_text("nav") and "Read-only" in page.inner_text("main")
    for switch in ("View the source", "View the form"):
        boxes = page.locator("#editor :is(input, select, textarea):visible").all()
        assert boxes and not any(box.is_editable() for box in boxes)
        assert page.locator("main button:visible").all_inner_texts() == [switch]
        editor.press(switch)
    assert page.goto(f"{site}/new").status == 403 and "may not change evals" in page.inner_text("main")
    editor.folder.write("pyproject.toml", "")
    assert page.goto(site).status == 401


def test_an_edit_outlasts_its_session(editor):
    editor.open()
    editor.box("reference").fill("Lyon")
    editor.page.context.clear_cookies()
    editor.press("Save")
    assert "signed out" in editor.problem()
    with editor.page.expect_popup() as opened:
        editor.page.get_by_role("link", name="Sign in again").click()
    opened.value.get_by_label("API key or token").fill(TOKEN)
    opened.value.get_by_role("button", name="Sign in").click()
    opened.value.get_by_role("link", name="New eval").wait_for()
    assert "Lyon" in editor.save()


@settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(eval_files(), st.data())
def test_any_file_is_saved_as_it_was_and_one_edit_changes_one_value(editor, file, data):
    editor.open(file.data())
    assert editor.save().encode() == file.data()

    keys = ("input", "min", "tags")
    value = data.draw(st.sampled_from([each for each in file.values if each.path[-1] in keys or each.path[0] in keys]))
    row = next(part for part in value.path if isinstance(part, int))
    key, new = (
        ("min", 0.125) if value.path[-1] == "min" else ("tag" if value.path[0] == "tags" else "input", "new, text")
    )
    editor.open(file.data())
    editor.box(key, row).fill(str(new))
    file.assert_only_changed(editor.save().encode(), value, new)


def test_a_gate_has_a_box_for_how_far_its_mean_may_fall(editor):
    editor.open()
    assert not editor.box("maxDrop").is_visible(), "a soft metric has none"
    assert not editor.box("maxDrop", 1).is_visible(), "nor has a gate on time or money"
    editor.box("severity").select_option("gate")
    editor.box("maxDrop").fill("0.1")
    gated = editor.save()
    assert gated == SOURCE.replace(".soft(min=0.5)", ".gate(min=0.5, max_drop=0.1)")

    editor.open(gated)
    assert editor.box("maxDrop").input_value() == "0.1"
    editor.box("severity").select_option("soft")
    assert editor.save() == SOURCE


@pytest.mark.parametrize("gates", [".gate(min=0.5).gate(max_drop=0.1)", ".gate(max_drop=0.1).gate(min=0.5)"])
def test_gates_that_add_up_are_edited_as_source(editor, gates):
    editor.open(SOURCE.replace(".soft(min=0.5)", gates))
    assert "The form cannot show this eval." in editor.page.inner_text("#why")


def test_save_and_run_still_runs_after_a_conflict(editor):
    editor.open()
    editor.box("reference").fill("Lyon")
    editor.path.write_text(SOURCE.replace("a,b", "theirs"))
    editor.press("Save and run")
    editor.press("Keep both changes")
    editor.page.wait_for_url("**/runs/*")
    editor.page.locator(".tiles").wait_for()


def test_a_file_that_was_broken_meanwhile_is_a_conflict_too(editor):
    editor.open()
    editor.box("reference").fill("Lyon")
    editor.path.write_text(SOURCE + "def (")
    editor.press("Save")
    assert editor.save("Keep only mine") == SOURCE.replace("Paris", "Lyon")
