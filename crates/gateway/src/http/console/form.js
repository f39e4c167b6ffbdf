// A form for a skill's input schema. It writes the input as text, so that numbers pass through unchanged.

import { element, request, span } from "./page.js";

/** A browser without `rawJSON` would round large numbers, so there the text stays as it is. */
function indented(text) {
  const exact = (_, value, { source }) => (typeof value === "number" ? JSON.rawJSON(source) : value);
  try {
    return JSON.stringify(JSON.parse(text, exact), null, 2);
  } catch {
    return text;
  }
}

function checked(name, text) {
  try {
    JSON.parse(text);
    return text.trim();
  } catch (error) {
    throw new Error(`${name} is not JSON: ${error.message}`, { cause: error });
  }
}

/** `json` gives the member's text, or nothing if the field is left out. */
function field(name, schema, isRequired) {
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  const isText = schema.type === "string" && !choices;
  const placeholder = schema.default === undefined ? undefined : isText ? schema.default : JSON.stringify(schema.default);
  const option = (choice) => element("option", { value: JSON.stringify(choice) }, typeof choice === "string" ? choice : JSON.stringify(choice));
  const isShort = ["integer", "number"].includes(schema.type) || Boolean(schema.format);
  const control = choices
    ? element("select", { name }, element("option", { value: "" }), choices.map(option))
    : element(isShort ? "input" : "textarea", { name, placeholder, rows: isText ? 1 : 3, spellcheck: "false" });
  const kind = [schema.format ?? (isText || isShort || choices ? schema.type : `${schema.type ?? "anything"} as JSON`), isRequired && "required"];
  const about = span("faint", ` ${kind.filter(Boolean).join(", ")}${schema.description ? `. ${schema.description}` : ""}`);
  const json = () => {
    if (isText) return (control.value || isRequired) && JSON.stringify(control.value);
    return control.value.trim() && checked(name, control.value);
  };
  return { name, json, node: element("label", {}, element("strong", {}, name), about, control) };
}

export function callForm({ name, version, inputSchema }) {
  const { properties = {}, required = [] } = inputSchema;
  const fields = Object.entries(properties).map(([key, schema]) => field(key, Object(schema), required.includes(key)));
  const members = () => fields.map((it) => [JSON.stringify(it.name), it.json()]).filter(([, text]) => text);
  const fromFields = () => `{${members().map((member) => member.join(": ")).join(", ")}}`;

  const whole = element("textarea", { rows: 6, spellcheck: "false" }, "{}");
  const asJson = element("label", { hidden: fields.length > 0 }, "Input as JSON", whole);
  const asFields = element("div", {}, fields.map((it) => it.node));
  const run = element("button", {}, "Run");
  const edit = element("button", { type: "button", hidden: !fields.length }, "Edit as JSON");
  const [status, reply] = [element("h3", { id: "status", role: "status" }), element("pre", { id: "reply", hidden: true })];
  const report = (className, text, body = "") => {
    status.replaceChildren(span(className, text));
    Object.assign(reply, { textContent: body, hidden: !body });
  };

  edit.addEventListener("click", () => {
    try {
      whole.value = indented(fromFields());
      [asJson.hidden, asFields.hidden, edit.hidden] = [false, true, true];
    } catch (error) {
      report("failed", error.message);
    }
  });
  const form = element("form", {}, asFields, asJson, run, edit, status, reply);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    run.disabled = true;
    try {
      const body = asJson.hidden ? fromFields() : checked("The input", whole.value);
      report("faint", "Running…");
      const path = `/v1/skills/${encodeURIComponent(`${name}@${version}`)}/invoke`;
      const response = await request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body });
      report(response.ok ? "ok" : "failed", response.ok ? "Succeeded" : `Failed with ${response.status}`, indented(await response.text()));
    } catch (error) {
      report("failed", error.message);
    }
    run.disabled = false;
  });
  return form;
}
