// The eval form. An eval that holds code is edited as source.
import { api, attempt, parse, path, run } from "./studio.js";

const $ = (id) => document.getElementById(id);
const form = $("editor");
const field = form.elements;
let evalId = form.dataset.eval;
let kinds, loaded, saved;

const shown = (value) => (value === undefined ? "" : typeof value === "string" ? value : JSON.stringify(value));
const originals = new WeakMap();

function fill(input, value) {
  input.value = shown(value);
  originals.set(input, { text: input.value, value });
}

// What was not touched keeps its type. What was typed is text, unless it is a JSON object or list.
function read(input, json = false) {
  const original = originals.get(input);
  if (original?.text === input.value) return original.value;
  if (input.value === "") return undefined;
  try {
    return json || /^\s*[[{]/.test(input.value) ? parse(input.value) : input.value;
  } catch (error) {
    if (json) throw new Error(`${input.labels[0].firstChild.textContent}: this is not JSON. ${error.message}`);
    return input.value;
  }
}

function addRow(template, list) {
  const row = $(template).content.firstElementChild.cloneNode(true);
  row.querySelector("[data-remove]").onclick = () => row.remove();
  row.field = (key) => row.querySelector(`[data-key=${key}]`);
  $(list).append(row);
  return row;
}

const EXAMPLE = ["id", "input", "reference", "metadata"];

function addExample(example = {}) {
  const row = addRow("example", "examples");
  for (const key of EXAMPLE) fill(row.field(key), example[key]);
  row.field("input").required = example.input !== "";
}

function optionInput(option, value) {
  const choices = option.type === "boolean" ? [true, false] : option.choices;
  const input = document.createElement(choices ? "select" : "input");
  if (choices) input.append(new Option(`default (${shown(option.default)})`, ""), ...choices.map((c) => new Option(c)));
  if (["integer", "number"].includes(option.type)) Object.assign(input, { type: "number", step: "any" });
  if (!choices) input.placeholder = option.name === "judge" ? '{"model": "openai/NAME"}' : option.required ? "" : "optional";
  Object.assign(input, { option, required: option.required });
  fill(input, value);
  const label = document.createElement("label");
  label.append(option.name, input);
  return label;
}

function addMetric(metric = { name: "answer.contains", severity: "gate" }) {
  const row = addRow("metric", "metrics");
  const showOptions = (config = {}) => {
    const kind = kinds.find(({ name }) => name === row.field("name").value);
    row.querySelector("div.options").replaceChildren(...kind.options.map((o) => optionInput(o, config[o.name])));
    row.querySelector("small").textContent = kind.description;
  };
  row.field("name").append(...kinds.map(({ name }) => new Option(name)));
  row.field("name").onchange = () => showOptions();
  row.field("name").value = metric.name;
  row.field("severity").value = metric.severity;
  for (const end of ["min", "max"]) fill(row.field(end), metric.threshold?.[end]);
  showOptions(metric.config);
}

function readOption(input) {
  const { type } = input.option;
  if (type === "string") return input.value || undefined;
  return read(input, type !== "json");
}

function values() {
  const examples = [...$("examples").children].map((row) =>
    Object.fromEntries(EXAMPLE.map((key) => [key, read(row.field(key), key === "metadata")])));
  const kind = field.path.value === loaded?.dataset.path ? loaded.dataset.kind : undefined;
  return {
    name: field.name.value,
    description: field.description.value || null,
    target: field.target.value,
    repetitions: Number(field.repetitions.value),
    tags: field.tags.value.split(",").map((tag) => tag.trim()).filter(Boolean),
    metadata: read(field.metadata, true) ?? {},
    dataset: field.kind.value === "inline" ? { examples } : { kind, path: field.path.value, options: read(field.options, true) },
    metrics: [...$("metrics").children].map((row) => ({
      name: row.field("name").value,
      severity: row.field("severity").value,
      threshold: { min: read(row.field("min"), true), max: read(row.field("max"), true) },
      config: Object.fromEntries([...row.querySelectorAll(".options :is(input, select)")].map((i) => [i.option.name, readOption(i)])),
    })),
  };
}

function showDataset() {
  $("inline").disabled = field.kind.value !== "inline";
  $("file").disabled = field.kind.value === "inline";
}

function showFields() {
  for (const name of ["name", "description", "target", "repetitions"]) field[name].value = loaded[name] ?? "";
  field.tags.value = loaded.tags.join(", ");
  fill(field.metadata, Object.keys(loaded.metadata).length ? loaded.metadata : undefined);
  field.kind.value = loaded.dataset.kind === "inline" ? "inline" : "file";
  field.path.value = loaded.dataset.path ?? "";
  fill(field.options, loaded.dataset.options);
  for (const example of loaded.dataset.examples ?? [{}]) addExample(example);
  for (const metric of loaded.metrics) addMetric(metric);
  saved = values();
}

function showSource(wanted) {
  $("fields").disabled = wanted;
  $("code").disabled = !wanted;
  if ($("switch")) $("switch").textContent = wanted ? "Edit in the form" : "Edit the source";
}

async function save() {
  if (!evalId) return api("POST", "/evals", values());
  // Only what changed is sent, so the rest of the file stays as it was written.
  const changed = $("fields").disabled
    ? { source: field.source.value }
    : Object.fromEntries(Object.entries(values()).filter(([key, value]) => JSON.stringify(value) !== JSON.stringify(saved[key])));
  return api("PATCH", path("evals", evalId), { ...changed, version: loaded.version });
}

form.onsubmit = (event) => {
  event.preventDefault();
  attempt(async () => {
    loaded = await save();
    evalId = loaded.id;
    saved = $("fields").disabled ? saved : values();
    if (event.submitter.value === "run") await run(evalId);
    else location.href = path("evals", evalId);
  });
};
$("add-example").onclick = () => addExample();
$("add-metric").onclick = () => addMetric();
for (const radio of field.kind) radio.onchange = showDataset;
$("switch")?.addEventListener("click", () => showSource($("code").disabled));
$("delete")?.addEventListener("click", () =>
  attempt(async () => {
    if (!confirm(`Delete ${evalId} from ${loaded.source_path}? Its runs stay.`)) return;
    await api("DELETE", `${path("evals", evalId)}?version=${encodeURIComponent(loaded.version)}`);
    location.href = "/";
  }));

attempt(async () => {
  const [metrics, targets] = await Promise.all([api("GET", "/metrics"), api("GET", "/targets")]);
  kinds = metrics.data;
  $("targets").append(...targets.data.map(({ target }) => new Option(target)));
  if (evalId) {
    loaded = await api("GET", path("evals", evalId)).catch((error) => (error.problem?.source ? error.problem : Promise.reject(error)));
    field.source.value = loaded.source.content;
    $("path").textContent = loaded.source_path;
    $("why").textContent = loaded.source_only_reasons.length ? `The form cannot show this eval. ${loaded.source_only_reasons.join(" ")}` : "";
    if (loaded.edit_mode === "structured") showFields();
    $("switch").hidden = loaded.edit_mode !== "structured";
  } else {
    addExample();
    addMetric();
  }
  showDataset();
  showSource(loaded?.edit_mode === "source_only");
  form.hidden = false;
});
