// Signing in, and the choice of view. The token stays in this page.
/* global document, history, location, window */

import { showActivity } from "./activity.js";
import { byId, session } from "./page.js";
import { showCatalogue, showSkills } from "./skills.js";

const REFRESH_MS = 2000;

function reveal(view) {
  for (const id of ["sign-in", "activity", "skills"]) byId(id).hidden = id !== view;
  document.querySelector("nav").hidden = view === "sign-in";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
}

async function render() {
  const { hash } = location;
  const [view, name] = hash.slice(1).split("/");
  try {
    await (view === "skills" ? showSkills(name) : showActivity());
    if (hash === location.hash) reveal(view === "skills" ? view : "activity");
    byId("problem").textContent = "";
  } catch (error) {
    const isSignedOut = error.status === 401;
    byId("problem").textContent = isSignedOut && !session.token ? "" : error.message;
    if (isSignedOut) {
      reveal("sign-in");
      byId("token").focus();
    }
  }
}

function navigate() {
  const given = location.hash.match(/^#token=(.+)/)?.[1];
  if (given) {
    session.token = given;
    history.replaceState(null, "", location.pathname);
  }
  return render();
}

async function refresh() {
  if (!document.hidden && !byId("activity").hidden && !location.hash.startsWith("#skills")) await render();
  setTimeout(refresh, REFRESH_MS);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  session.token = byId("token").value.trim();
  render();
});
byId("call-filter").addEventListener("input", render);
byId("skill-filter").addEventListener("input", showCatalogue);
window.addEventListener("hashchange", navigate);
await navigate();
setTimeout(refresh, REFRESH_MS);
