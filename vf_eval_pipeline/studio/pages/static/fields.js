// The form's fields: showing an eval's document in them, and reading them as a request's body.
import { element, fill, fillTyped, read, shown } from "./boxes.js";

const $ = (id) => document.getElementById(id);
const field = $("editor").elements;
let kinds;

function addRow(list, origin) {
  const row = $(`${list}-row`).content.firstElementChild.cloneNode(true);
  row.querySelector("[data-remove]").onclick = () => row.remove();
  $(list).append(row);
  return Object.assign(row, { origin, box: (key) => row.querySelector(`[data-key=${key}]`) });
}

function addTag(tag, origin = null) {
  const row = addRow("tags", origin);
  fill(row.box("tag"), tag);
  row.read = () => read(row.box("tag"));
  return row;
}

function addExample(example = {}, origin = null) {
  const row = addRow("examples", origin);
  fill(row.box("id"), example.id);
  fillTyped(row.box("input"), example.input, { scalars: false });
  fillTyped(row.box("reference"), example.reference, { scalars: true });
  fill(row.box("metadata"), example.metadata, "JSON");
  row.box("input").required = example.input !== "";
  row.read = () => Object.fromEntries(["id", "input", "reference", "metadata"].map((key) => [key, read(row.box(key))]));
  return row;
}

const snakeCase = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

function optionBox(option, value, caption) {
  const choices = option.type === "boolean" ? [true, false] : option.choices;
  const numeric = ["integer", "number"].includes(option.type);
  const usual = shown(option.default ?? undefined);
  const input = choices ? element("select", {}, new Option(usual ? `default (${usual})` : "default", ""), ...choices.map((choice) => new Option(shown(choice))))
    : element(numeric ? "input" : "textarea", { placeholder: option.required ? "" : usual || "optional", ...(numeric ? { type: "number", step: "any" } : { rows: 1 }) });
  input.required = Boolean(option.required) && value !== "";
  const label = element("label", {}, caption, input);
  if (option.type === "json" && !choices) return { input, node: fillTyped(input, value, { scalars: true }) };
  fill(input, value, numeric ? "number" : option.type === "string" ? "text" : "JSON");
  if (option.name === "rubric") input.classList.add("long");
  return { input, node: label };
}

// Adds a box for each option, and for each value that no option describes. Returns the function that reads them.
function showOptions(place, options, values, prefix = "") {
  const described = options.map(({ name }) => name);
  const others = Object.keys(values).filter((name) => !described.includes(name)).map((name) => ({ name, type: "json" }));
  const readers = [...options, ...others].map((option) => {
    const value = values[option.name];
    if (option.options) {
      const own = option.options.map((each) => ({ ...each, name: snakeCase(each.name) }));
      const readOwn = showOptions(place, own, value ?? {}, `${option.name} `);
      return [option.name, () => (value || JSON.stringify(readOwn()) !== "{}" ? readOwn() : undefined)];
    }
    const { input, node } = optionBox(option, value, prefix + snakeCase(option.name).replaceAll("_", " "));
    place.append(node);
    return [option.name, () => read(input)];
  });
  return () => Object.fromEntries(readers.map(([name, reader]) => [name, reader()]).filter(([, value]) => value !== undefined));
}

function addMetric(metric = { name: "answer.contains", severity: "gate" }, origin = null) {
  const row = addRow("metrics", origin);
  const { min, max, maxDrop, ...furtherBounds } = metric.threshold ?? {};
  const configs = { [metric.name]: metric.config ?? {} }; // What was typed for each kind, should it be chosen again.
  let name, readConfig, readBounds = () => furtherBounds;

  function showKind() {
    const last = name ? (configs[name] = readConfig()) : {};
    name = row.box("name").value;
    const { options, description } = kinds.find((kind) => kind.name === name);
    const carried = Object.entries(last).filter(([key]) => options.some((option) => option.name === key));
    const place = row.querySelector("div.options");
    const bounds = readBounds();
    place.replaceChildren();
    readConfig = showOptions(place, options, configs[name] ?? Object.fromEntries(carried));
    readBounds = showOptions(place, [], bounds);
    row.querySelector("small").textContent = description.replaceAll("`", "");
  }

  row.box("name").append(...kinds.map((kind) => new Option(kind.name)));
  row.box("name").value = metric.name;
  row.box("name").onchange = showKind;
  row.box("severity").value = metric.severity;
  fill(row.box("min"), min, "number");
  fill(row.box("max"), max, "number");
  fill(row.box("maxDrop"), maxDrop, "number");
  // Time and money have thresholds of their own, so there the box is only for a value that the file has already.
  const canDrop = () => row.box("severity").value === "gate" && (maxDrop !== undefined || !row.box("name").value.startsWith("ops."));
  const showDrop = () => (row.box("maxDrop").parentNode.hidden = row.box("maxDrop").disabled = !canDrop());
  row.onchange = showDrop;
  showDrop();
  showKind();
  row.read = () => ({
    name,
    severity: row.box("severity").value,
    threshold: { min: read(row.box("min")), max: read(row.box("max")), maxDrop: canDrop() ? read(row.box("maxDrop")) : undefined, ...readBounds() },
    config: readConfig(),
  });
  return row;
}

const ADD = { tags: addTag, examples: addExample, metrics: addMetric };
const rows = (list) => [...$(list).children].filter((row) => row.read() !== undefined);

export function show(fieldset, wanted) {
  fieldset.hidden = fieldset.disabled = !wanted;
}

function showDataset() {
  show($("inline"), field.kind.value === "inline");
  show($("file"), field.kind.value !== "inline");
}

export function prepare(metricKinds, targets) {
  kinds = metricKinds;
  $("targets").append(...targets.map(({ target }) => new Option(target)));
  for (const radio of field.kind) radio.onchange = showDataset;
  for (const button of document.querySelectorAll("[data-add]")) {
    button.onclick = () => ADD[button.dataset.add]().querySelector("[data-key]").focus();
  }
}

export function showFields(doc) {
  const { dataset } = doc;
  for (const name of ["name", "description", "target"]) fill(field[name], doc[name]);
  fill(field.repetitions, doc.repetitions, "number");
  fill(field.metadata, Object.keys(doc.metadata).length ? doc.metadata : undefined, "JSON");
  field.kind.value = dataset.kind === "inline" ? "inline" : "file";
  field.format.value = dataset.path && !dataset.path.endsWith(`.${dataset.kind}`) ? dataset.kind : "";
  fill(field.path, dataset.path);
  fill(field.options, dataset.options, "JSON");
  for (const list of Object.keys(ADD)) $(list).replaceChildren();
  doc.tags.forEach(addTag);
  doc.metrics.forEach(addMetric);
  if (dataset.examples) dataset.examples.forEach(addExample);
  else addExample();
  showDataset();
}

export function values() {
  const items = (list) => rows(list).map((row) => row.read());
  return {
    name: read(field.name) || null,
    description: read(field.description) ?? null,
    target: read(field.target),
    repetitions: read(field.repetitions),
    tags: items("tags"),
    metadata: read(field.metadata) ?? {},
    dataset: field.kind.value === "inline" ? { examples: items("examples") }
      : { kind: field.format.value || undefined, path: read(field.path), options: read(field.options) },
    metrics: items("metrics"),
  };
}

// Where each row stood when it was shown, so that the comments in the file stay with their own.
export function origins() {
  const places = (list) => rows(list).map((row) => row.origin);
  return { tags: places("tags"), dataset: places("examples"), metrics: places("metrics") };
}
