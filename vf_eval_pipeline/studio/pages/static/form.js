// The editor: one edit, seen as a form or as source, until it is saved. An eval that holds code is edited as source.
import { element, fill, read } from "./boxes.js";
import { origins, prepare, show, showFields, values } from "./fields.js";
import { act, api, attempt, path, run } from "./studio.js";

const $ = (id) => document.getElementById(id);
const form = $("editor");
const source = form.elements.source;
const readOnly = form.classList.contains("read-only");
const BLANK = { repetitions: 1, tags: [], metadata: {}, dataset: { kind: "inline" }, metrics: [undefined] };

let evalId = form.dataset.eval;
let stored; // The document of the file that saving replaces.
let draft; // The document that is shown. Its source has the edits made before the last change of view.
let untouched; // The fields as they read when it was shown.
let inSource = false;

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const textOf = (doc) => doc?.source?.content ?? "";
const fetchStored = () =>
  api("GET", path("evals", evalId)).catch((error) => (error.problem?.source ? error.problem : Promise.reject(error)));
const snapshot = () => ({ values: values(), origins: origins() });

function showDraft(doc, asSource) {
  const reasons = doc.source_only_reasons ?? [];
  draft = doc;
  inSource = asSource || reasons.length > 0;
  if (inSource) fill(source, textOf(doc));
  else showFields(doc);
  untouched = inSource ? undefined : snapshot();
  show($("fields"), !inSource);
  show($("code"), inSource);
  $("why").hidden = !reasons.length;
  $("why").textContent = `The form cannot show this eval. ${reasons.join(" ")}`;
  $("switch").hidden = !evalId || (readOnly && reasons.length > 0);
  $("switch").textContent = readOnly ? `View the ${inSource ? "form" : "source"}` : inSource ? "Edit in the form" : "Edit the source";
  if (stored) $("path").textContent = stored.source_path;
  if (readOnly) {
    for (const input of form.querySelectorAll("input, textarea, select")) input[input.matches("select, [type=radio]") ? "disabled" : "readOnly"] = true;
  }
  form.hidden = false;
}

// Only the fields that changed are sent, so the rest of the file stays as it was written.
function changes() {
  if (inSource) return {};
  const now = snapshot();
  const changed = (name) => !same(now.values[name], untouched.values[name]);
  const only = (fields) => Object.fromEntries(Object.entries(fields).filter(([name]) => changed(name)));
  const fields = only(now.values);
  return Object.keys(fields).length ? { ...fields, origins: only(now.origins) } : {};
}

const baseText = () => (inSource ? read(source) ?? "" : textOf(draft));
const edited = () => Boolean(draft) && (baseText() !== textOf(stored) || !same(changes(), {}));
const preview = (text, fields) => api("POST", "/preview", { source: text, export_name: draft.export_name || stored.export_name, ...fields });

// Whether the fields can be taken as they stand. It shows what is wrong, and asks before examples are given up.
function ready() {
  const { dataset } = changes();
  if (edited() && !form.reportValidity()) return false;
  const written = [...document.querySelectorAll("#examples [data-key=input]")].filter((box) => box.value).length;
  return !(dataset?.path && written) || confirm(`Use ${dataset.path} in place of the examples written here? They will be removed.`);
}

async function switchView() {
  if (!ready()) return;
  const doc = !edited() ? stored : await preview(baseText(), changes());
  if (inSource && doc.source_only_reasons.length) throw new Error(`The form cannot show this eval. ${doc.source_only_reasons.join(" ")}`);
  showDraft(doc, !inSource);
}

async function save() {
  if (!evalId) return api("POST", "/evals", values());
  const fields = changes();
  let body = fields;
  if (inSource) body = { source: baseText() };
  else if (baseText() !== textOf(stored)) body = { source: textOf(await preview(baseText(), fields)) };
  return api("PATCH", path("evals", evalId), { ...body, version: stored.version });
}

// Shows the file as it is now, and asks what to keep. Both changes can be kept if they are to different fields.
async function showConflict(submitter) {
  const theirs = await fetchStored();
  const known = new Set(textOf(stored).split("\n"));
  const lines = textOf(theirs).split("\n").flatMap((line) => [known.has(line) ? line : element("mark", {}, line), "\n"]);
  const panel = $("conflict");
  panel.querySelector("pre").replaceChildren(...lines);

  const apart = () => !inSource && baseText() === textOf(stored) && theirs.edit_mode === "structured"
    && Object.keys(changes()).every((name) => same(theirs[name], stored[name]));
  const choose = (id, action) => {
    $(id).onclick = () => act(async () => {
      await action();
      stored = theirs;
      panel.hidden = true;
      if (id !== "keep-theirs") setTimeout(() => form.requestSubmit(submitter));
    });
  };
  choose("keep-both", async () => {
    if (!apart()) throw new Error("Your edit now touches what the other change did. Keep only one of them.");
    showDraft(await preview(textOf(theirs), changes()));
  });
  choose("keep-mine", () => {});
  choose("keep-theirs", () => showDraft(theirs, inSource));
  $("keep-both").hidden = !apart();
  panel.hidden = false;
  panel.scrollIntoView({ block: "start" });
  panel.querySelector("mark")?.scrollIntoView({ block: "nearest" });
}

form.onsubmit = (event) => {
  event.preventDefault();
  if (readOnly) return;
  act(async () => {
    if (!ready()) return;
    try {
      form.inert = true; // What was typed during the request would not be in it.
      stored = await save();
    } catch (error) {
      if (error.problem?.error === "STALE_VERSION") return showConflict(event.submitter);
      throw error;
    } finally {
      form.inert = false;
    }
    evalId = stored.id;
    history.replaceState(null, "", path("edit", evalId));
    showDraft(stored, inSource);
    return event.submitter?.value === "run" ? run(evalId) : path("evals", evalId);
  });
};
$("switch").onclick = () => act(switchView);
$("delete")?.addEventListener("click", () =>
  act(async () => {
    const file = stored.source_path;
    const aside = file.replace(/([^/]*?)(\.eval)?\.py$/, "_$1.py");
    const question = `Delete ${evalId} from ${file}?\n\nIts runs stay. So does any other code in the file, which may be renamed ${aside} if no eval is left in it.`;
    if (!confirm(question)) return;
    await api("DELETE", `${path("evals", evalId)}?version=${encodeURIComponent(stored.version)}`);
    draft = undefined;
    return "/";
  }));
addEventListener("beforeunload", (event) => edited() && event.preventDefault());

attempt(async () => {
  const [metrics, targets, doc] = await Promise.all([api("GET", "/metrics"), api("GET", "/targets"), evalId && fetchStored()]);
  prepare(metrics.data, targets.data);
  stored = doc || undefined;
  showDraft(stored ?? BLANK);
});
