// Totals, plots, rollouts, denials and recent calls.

import { byId, element, matches, read, shape, show, span, table } from "./page.js";

const OUTCOMES = ["ok", "rejected", "denied", "failed"];
const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [600, 150, 52, 8, 130];
const SHORTEST_MS = 5 * 60_000;

const clock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });
const round = (number) => Number(number.toPrecision(3)).toLocaleString();
const duration = (ms) => (ms < 1000 ? `${round(ms)} ms` : `${round(ms / 1000)} s`);

/** `draw` gets the scales, and a step's width. */
function plot({ time, steps, stepSeconds }, highest, label, legend, draw) {
  const stepMs = stepSeconds * 1000;
  const end = Math.ceil(Date.parse(time) / stepMs) * stepMs;
  const start = Math.min(end - SHORTEST_MS, ...steps.map((step) => Date.parse(step.time)));
  const unit = 10 ** Math.floor(Math.log10(highest || 1));
  const top = Math.ceil((highest || 1) / unit / 2) * 2 * unit;
  const x = (at) => LEFT + ((new Date(at) - start) / (end - start)) * (WIDTH - LEFT);
  const y = (value) => BOTTOM - (value / top) * (BOTTOM - TOP);
  const grid = [0, top / 2, top].flatMap((value) => [
    shape("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, label(value)),
  ]);
  const times = Object.entries({ start, middle: (start + end) / 2, end }).map(([anchor, at]) =>
    shape("text", { x: x(at), y: HEIGHT - 4, "text-anchor": anchor }, clock(at)),
  );
  const picture = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": Object.values(legend).join(", ") };
  const keys = Object.entries(legend).map(([series, name]) => span(series, name));
  const marks = draw(x, y, x(start + stepMs) - LEFT);
  return element("div", {}, shape("svg", picture, grid, times, marks), element("div", { class: "legend" }, keys));
}

function latency(activity) {
  const steps = activity.steps.filter((step) => step.p50Ms !== null);
  const legend = { p50Ms: "median", p95Ms: "95th percentile" };
  return plot(activity, Math.max(0, ...steps.map((step) => step.p95Ms)), duration, legend, (x, y, width) =>
    Object.keys(legend).flatMap((series) => {
      const points = steps.map((step) => ({ cx: x(step.time) + width / 2, cy: y(step[series]), step }));
      // A step without calls breaks the line.
      const move = ({ cx, cy }, index) => `${cx - points[index - 1]?.cx < 1.5 * width ? "L" : "M"}${cx} ${cy}`;
      const dot = ({ cx, cy, step }) =>
        shape("circle", { class: series, cx, cy, r: 2 }, shape("title", {}, `${clock(step.time)}: ${duration(step[series])}`));
      return [shape("path", { class: series, d: points.map(move).join("") }), ...points.map(dot)];
    }),
  );
}

const total = (step) => OUTCOMES.reduce((sum, outcome) => sum + step[outcome], 0);

function errors(activity) {
  const legend = Object.fromEntries(OUTCOMES.map((outcome) => [outcome, outcome]));
  return plot(activity, Math.max(0, ...activity.steps.map(total)), round, legend, (x, y, width) =>
    activity.steps.flatMap((step) => {
      let below = 0;
      return OUTCOMES.toReversed().filter((outcome) => step[outcome]).map((outcome) => {
        const count = step[outcome];
        const box = { x: x(step.time), width: width * 0.85, y: y((below += count)), height: y(0) - y(count) };
        return shape("rect", { class: outcome, ...box }, shape("title", {}, `${clock(step.time)}: ${count} ${outcome}`));
      });
    }),
  );
}

function totals(steps) {
  const tile = (name, className, count) => {
    const sum = steps.reduce((sum, step) => sum + count(step), 0);
    return element("div", { class: "card" }, element("strong", { class: sum > 0 && className }, sum.toLocaleString()), span("faint", name));
  };
  const failures = OUTCOMES.slice(1).map((outcome) => tile(outcome, outcome, (step) => step[outcome]));
  return [tile("calls in the last hour", false, total), ...failures];
}

const skillOf = ({ skill, version }) =>
  version ? [element("a", { href: `#skills/${encodeURIComponent(skill)}` }, skill), span("faint", ` ${version}`)] : skill;

const CALL = {
  Time: (call) => clock(call.time),
  Skill: skillOf,
  Caller: (call) => call.caller,
  Outcome: (call) => span(call.outcome === "OK" ? "ok" : "failed", call.outcome),
};

function reasons({ policy = [], violations = [] }) {
  const rules = policy.map(({ rule, subject }) => (subject ? `${rule}: ${subject}` : rule));
  return [...rules, ...violations.map(({ kind, target }) => `sandbox: ${kind} ${target}`)].map((text) => element("div", {}, text));
}

const ROUTE = {
  Skill: skillOf,
  Weight: (route) => [`${route.weight} `, route.canary && span("tag denied", "canary"), route.rolledBack && span("tag failed", "rolled back")],
  Health: ({ health }) => span({ ok: "ok", failing: "failed" }[health] ?? "faint", health),
  Breaker: ({ breaker }) => span({ closed: "ok", open: "failed" }[breaker] ?? "denied", breaker),
  Calls: (route) => route.calls,
  Errors: (route) => route.errors,
  Endpoint: (route) => route.endpoint,
};

async function showRoutes() {
  const { routes, problem } = await read("/v1/routes");
  byId("rollouts").hidden = !routes.length && !problem;
  show("routes", element("div", {}, problem && element("p", { class: "failed" }, problem), table(ROUTE, routes, "")));
}

export async function showActivity() {
  const [activity] = await Promise.all([read("/v1/activity"), showRoutes()]);
  byId("overview").hidden = !activity.steps;
  if (activity.steps) {
    byId("totals").replaceChildren(...totals(activity.steps));
    show("latency", latency(activity));
    show("errors", errors(activity));
  }
  show("denials", table({ ...CALL, Reason: reasons }, activity.denials, "Nothing was denied."));
  const columns = { ...CALL, Took: (call) => duration(call.durationMs), Call: (call) => span("id", call.callId) };
  const isWanted = (call) => matches(byId("call-filter"), call.skill, call.caller, call.outcome, call.callId, call.traceId);
  show("calls", table(columns, activity.calls.filter(isWanted), "No calls."));
}
