// Requests, and making elements. Strings only ever become text nodes.
/* global document */

export const session = { token: "" };

export const byId = (id) => document.getElementById(id);

export function request(path, options = {}) {
  const authorization = session.token ? { Authorization: `Bearer ${session.token}` } : {};
  return fetch(path, { ...options, headers: { ...authorization, ...options.headers } });
}

export async function read(path) {
  const response = await request(path);
  const body = await response.json().catch(() => ({}));
  if (response.ok) return body;
  throw Object.assign(new Error(body.error?.message ?? `the gateway answered ${response.status}`), { status: response.status });
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

export const element = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const span = (className, text) => element("span", { class: className }, text);

/** `columns` has a function for each heading, which gives a row's cell. */
export function table(columns, rows, whenEmpty) {
  if (!rows.length) return element("p", { class: "faint" }, whenEmpty);
  const headings = Object.keys(columns).map((heading) => element("th", {}, heading));
  const cells = (row) => Object.values(columns).map((cell) => element("td", {}, cell(row)));
  return element("table", {}, element("tr", {}, headings), rows.map((row) => element("tr", {}, cells(row))));
}

/** Leaves the node alone if nothing changed, and so a selection in it. */
export function show(id, content) {
  if (!byId(id).firstChild?.isEqualNode(content)) byId(id).replaceChildren(content);
}

export const matches = (filter, ...texts) => texts.join(" ").toLowerCase().includes(filter.value.trim().toLowerCase());
