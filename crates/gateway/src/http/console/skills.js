// The catalogue, and one skill's permissions and form.

import { callForm } from "./form.js";
import { byId, element, matches, read, show, span } from "./page.js";

let skills = [];
let chosen = null;

function tags({ sideEffects, permissions, requiresAuth, deprecated }) {
  const effects = sideEffects === true ? ["side effects"] : (sideEffects || []).filter((effect) => effect !== "none");
  return [
    ...effects.map((effect) => span("tag denied", effect)),
    ...permissions.map((scope) => span("tag", `scope ${scope}`)),
    requiresAuth && span("tag", "needs a token"),
    deprecated && span("tag failed", "deprecated"),
  ];
}

export function showCatalogue() {
  const item = (skill) => {
    const link = { href: `#skills/${skill.name}`, "aria-current": skill.name === chosen && "page" };
    const summary = element("p", { class: "faint" }, skill.description);
    return element("li", {}, element("a", link, element("strong", {}, skill.name), span("faint", ` ${skill.version}`), summary, tags(skill)));
  };
  const wanted = skills.filter((skill) => matches(byId("skill-filter"), skill.name, skill.description, ...skill.tags));
  byId("catalogue").replaceChildren(...wanted.map(item));
}

async function permissions(name) {
  try {
    const { asks, unapproved, added } = await read(`/v1/skills/${name}/permissions`);
    const items = [
      ...asks.map((text) => element("li", {}, text)),
      ...added.map((flag) => element("li", {}, "granted besides: ", element("code", {}, flag))),
    ];
    const waiting = `Not approved yet: ${unapproved.join("; ")}. “skillcell grant” on the server approves it.`;
    return [
      items.length ? element("ul", {}, items) : element("p", {}, "It asks for nothing beyond its own folder."),
      unapproved.length ? element("p", { class: "denied" }, waiting) : "",
    ];
  } catch (error) {
    return [element("p", { class: "faint" }, error.message)];
  }
}

export async function showSkills(name) {
  ({ skills } = await read("/v1/skills"));
  chosen = name;
  showCatalogue();
  const skill = skills.find((skill) => skill.name === name);
  if (!skill) return show("skill", element("p", { class: "faint" }, name ? `No skill is called ${name}.` : "Choose a skill."));
  const asked = element("div", { id: "permissions" });
  byId("skill").replaceChildren(
    element("h2", {}, `${skill.name} ${skill.version}`, element("span", {}, tags(skill))),
    element("p", { class: "description" }, skill.description),
    typeof skill.deprecated === "string" ? element("p", { class: "failed" }, `Deprecated: ${skill.deprecated}`) : "",
    element("h3", {}, "Permissions"),
    asked,
    element("h3", {}, "Try it"),
    callForm(skill),
  );
  asked.append(...(await permissions(name)));
}
