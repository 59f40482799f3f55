// A box is an input that holds one value. One that was not touched gives back exactly the value that it was given.
import { parse } from "./studio.js";

const LONG = 60;
const held = new WeakMap();

export const shown = (value) => (value === undefined ? "" : typeof value === "string" ? value : JSON.stringify(value));
export const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

function typeOf(value) {
  if (value === undefined || typeof value === "string") return "text";
  return typeof value === "number" || JSON.isRawJSON?.(value) ? "number" : "JSON";
}

// What the text would be taken for. Only objects and lists are recognized, unless `scalars` is set.
function guess(text, scalars) {
  try {
    const value = parse(text);
    return /^\s*[[{]/.test(text) || (scalars && /^(true|false)$/.test(text)) ? "JSON"
      : scalars && typeof value === "number" && text === text.trim() ? "number" : "text";
  } catch {
    return "text";
  }
}

// `type` is "text", "number" or "JSON", or the menu that chooses among them.
export function fill(input, value, type = "text") {
  if (value === null && typeof type === "string") input.value = "";
  else input.value = type === "JSON" ? (JSON.stringify(value) ?? "") : shown(value);
  held.set(input, { value, type, text: input.value, chosen: type.value });
  input.classList.toggle("long", input.value.length > LONG || input.value.includes("\n"));
  input.setCustomValidity("");
}

// For a value of any type. A menu beside the box shows the type, and follows the typing until someone sets it.
export function fillTyped(input, value, { scalars }) {
  const menu = element("select", { ariaLabel: "Type", title: "The type of this value" }, ...["text", "number", "JSON"].map((type) => new Option(type)));
  const label = input.closest("label");
  const wrapper = element("div", { className: "typed" });
  label.replaceWith(wrapper);
  wrapper.append(label, menu);
  menu.value = typeOf(value);
  fill(input, value, menu);
  let settled = guess(input.value, scalars) !== menu.value;
  menu.onchange = () => {
    settled = true;
    input.setCustomValidity("");
  };
  input.oninput = () => settled || (menu.value = guess(input.value, scalars));
  return wrapper;
}

// Marks the box as invalid if its text is not of its type.
export function read(input) {
  const { value, type, text, chosen } = held.get(input);
  if (input.value === text && type.value === chosen) return value;
  if (input.value === "") return undefined;
  const wanted = type.value ?? type;
  // A browser turns every line ending into \n.
  if (wanted === "text") return /\r\n/.test(value) && !/(?<!\r)\n/.test(value) ? input.value.replaceAll("\n", "\r\n") : input.value;
  try {
    const typed = parse(input.value);
    if (wanted === "JSON" || typeOf(typed) === "number") return typed;
  } catch {
    if (wanted === "number" && input.value.trim() && Number.isFinite(Number(input.value))) return Number(input.value);
  }
  const advice = type.value ? " For plain text, set its type to text." : "";
  input.setCustomValidity((wanted === "number" ? "This is not a number." : 'This is not JSON, such as {"key": "value"} or ["a", "b"].') + advice);
  return input.value;
}

addEventListener("input", (event) => event.target.setCustomValidity?.(""));
