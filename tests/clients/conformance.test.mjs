// Every server scenario of the official conformance suite, in both revisions. Those that it does not score count too.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { EXPECTED_FAILURES } from "./expected-failures.mjs";
import { writeSkill } from "./skills.mjs";
import { World } from "./world.mjs";

const SUITE = join(import.meta.dirname, "node_modules/@modelcontextprotocol/conformance/dist/index.js");
// These checks give the server only 500 to 1,500 ms, which a busy machine can miss. No other gets a second chance.
const HURRIED = [
  "sep-2575-http-server-no-independent-requests-on-stream",
  "sep-2575-server-no-log-without-loglevel",
  "sep-2575-server-sends-subscription-ack",
  "sep-2575-server-tags-subscription-id",
  "sep-2575-server-honors-notification-filter",
  "sep-2575-server-sends-tools-list-changed-on-subscription",
];
const ATTEMPTS = 10;

/** Returns each scenario's checks. The exit status would count the expected failures. */
async function runSuite(world, url, flags) {
  const results = mkdtempSync(join(world.root, "results"));
  const args = [SUITE, "server", "--url", url.href, "--output-dir", results, ...flags];
  await new Promise((resolve) => execFile(process.execPath, args, { maxBuffer: 64 << 20 }, resolve));
  const read = (folder) => JSON.parse(readFileSync(join(results, folder, "checks.json"), "utf8"));
  const scenario = (folder) => folder.match(/^server-(.*)-\d{4}-\d\d-\d\dT/)[1];
  return new Map(readdirSync(results).map((folder) => [scenario(folder), read(folder)]));
}

/** The failures and warnings that are not expected, and the expected ones that did not happen. */
function surprises(scenario, checks, expected) {
  const failed = checks.filter((check) => ["FAILURE", "WARNING"].includes(check.status));
  const excuses = (entry, check) => entry === scenario || entry === `${scenario}:${check.id}`;
  const own = expected.filter((entry) => entry.split(":")[0] === scenario);
  const unexpected = failed.filter((check) => !own.some((entry) => excuses(entry, check)));
  const stale = own.filter((entry) => !failed.some((check) => excuses(entry, check)));
  return unexpected.map((check) => `${check.id}: ${check.errorMessage}`).concat(stale.map((id) => `${id} passes`));
}

for (const [revision, scenarios] of [["2025-11-25", 33], ["2026-07-28", 50]]) {
  test(`conformance to ${revision}`, { timeout: 900_000 }, async (t) => {
    const world = new World();
    const { url, log } = await world.serve(t, "--no-auth");
    let changes = 0;
    log.on("line", (line) => line.includes("change the tools") && writeSkill(world.skills, `added-${changes++}`));

    const expected = Object.values(EXPECTED_FAILURES[revision]).flat();
    const results = await runSuite(world, url, ["--requirements", revision]);
    assert.equal(results.size, scenarios);
    let passed = 0;
    for (let [scenario, checks] of results) {
      const isHurried = (surprise) => HURRIED.includes(surprise.split(":")[0]);
      const mayBeLate = (found) => found.length > 0 && found.every(isHurried);
      for (let attempt = 1; attempt < ATTEMPTS && mayBeLate(surprises(scenario, checks, expected)); attempt++) {
        t.diagnostic(`again, after ${surprises(scenario, checks, expected)}`);
        const flags = ["--scenario", scenario, "--spec-version", revision, "--force"];
        checks = (await runSuite(world, url, flags)).get(scenario);
      }
      assert.deepEqual(surprises(scenario, checks, expected), [], scenario);
      passed += checks.filter((check) => check.status === "SUCCESS").length;
    }
    t.diagnostic(`${passed} checks passed`);
  });
}

for (const revision of ["2025-11-25", "2026-07-28"]) {
  test(`the skills extension in ${revision}`, async (t) => {
    const world = new World();
    world.write("skills/guide/SKILL.md", "---\nname: guide\ndescription: Flags: --all\nmetadata:\n  a: 1\n---\nRead on.\n");
    world.write("skills/guide/references/more notes.md", "More.\n");
    world.write("skills/other/SKILL.md", "---\nname: Other_Name\ndescription: Another.\n---\n");
    const { url } = await world.serve(t, "--no-auth");
    for (const scenario of ["enumeration", "manifest", "directory"].map((name) => `sep-2640-skills-${name}`)) {
      const flags = ["--scenario", scenario, "--spec-version", revision, "--force"];
      const checks = (await runSuite(world, url, flags)).get(scenario);
      // The earlier revision has no caching hints.
      const applies = (check) => revision === "2026-07-28" || !check.id.endsWith("cache-attributes");
      const open = checks.filter((check) => applies(check) && check.status !== "SUCCESS");
      assert.deepEqual(open.map((check) => `${check.id}: ${check.errorMessage}`), []);
      assert.ok(checks.length >= 5);
      t.diagnostic(`${scenario}: ${checks.filter(applies).length} checks passed`);
    }
  });
}
