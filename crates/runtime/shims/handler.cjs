// Calls a skill's exported function with `(input, context)`.
// Standard input holds two lines of JSON: the call, then the input. The reply goes to descriptor 3.
// With `--ahead` it closes descriptor 4 once it waits, and frames the reply. `--resident` does so for call after call.
"use strict";

const fs = require("node:fs");

/** @typedef {[string | number, string | BigIntegers][]} BigIntegers */
/** @typedef {{callId: string, secrets: Record<string, string>, bigIntegers: BigIntegers, cache: object?, isHealthCheck?: true, calls?: [string, number], variables?: [string, string][]}} Call */

const [path, mode] = process.argv.slice(2);
const logger = { debug: logAt("debug"), info: logAt("info"), log: logAt("info"), warn: logAt("warn"), error: logAt("error") };
const typescript = require.cache[`${__dirname}/typescript.cjs`]?.exports;
let calls = 0;
/** @type {[string, string][]} */
let callVariables = [];
const chunk = Buffer.allocUnsafeSlow(64 << 10);

/**
 * @param {string} level
 * @returns {(...values: unknown[]) => void}
 */
function logAt(level) {
  return (...values) => {
    const fields = values.find((value) => value?.constructor === Object);
    const message = require("node:util").format(...values.filter((value) => value !== fields));
    const plain = (/** @type {string} */ _, /** @type {unknown} */ value) =>
      typeof value === "bigint" || value instanceof Error ? String(value) : value;
    try {
      console.error(JSON.stringify({ ...Object(fields), level, message }, plain));
    } catch {
      console.error(JSON.stringify({ level, message }));
    }
  };
}

/** @returns {string[]} the two lines of the next call, which is all that has been sent */
function readLines() {
  /** @type {Buffer[]} */
  const parts = [];
  for (let lines = 0; ; ) {
    const part = chunk.subarray(0, fs.readSync(calls, chunk, 0, chunk.length, null) || process.exit(1));
    for (let at = part.indexOf(10); at >= 0; at = part.indexOf(10, at + 1)) lines++;
    if (lines >= 2) return (parts.length ? Buffer.concat([...parts, part]) : part).toString().split("\n", 2);
    parts.push(Buffer.from(part));
  }
}

/**
 * @param {unknown} parent
 * @param {BigIntegers} places
 */
function putBigIntegers(parent, places) {
  for (const [key, found] of places) {
    if (typeof found === "string") Object(parent)[key] = BigInt(found);
    else putBigIntegers(Object(parent)[key], found);
  }
}

/**
 * @param {string[]} lines
 * @returns {[Call, unknown]}
 */
function parseCall([header, body]) {
  /** @type {Call} */
  const call = JSON.parse(header);
  const input = JSON.parse(body);
  putBigIntegers(input, call.bigIntegers);
  return [call, input];
}

/**
 * @param {boolean} [isHealthCheck]
 * @returns {Promise<Function>}
 */
async function load(isHealthCheck) {
  let loaded;
  try {
    // `require` is much quicker than `import`, where it works.
    loaded = typescript ? (await typescript.importHandler(path)).loaded : require(path);
  } catch (error) {
    if (typescript || !["ERR_REQUIRE_ESM", "ERR_REQUIRE_ASYNC_MODULE"].includes(Object(error).code)) throw error;
    loaded = await import(require("node:url").pathToFileURL(path).href);
  }
  if (isHealthCheck) {
    const owner = [loaded, loaded?.default].find((owner) => typeof owner?.healthCheck === "function");
    return (/** @type {unknown} */ _, /** @type {unknown} */ context) => (owner ? owner.healthCheck(context) : { status: "ok" });
  }
  for (const owner of [loaded, loaded?.default]) {
    const name = ["invoke", "main"].find((name) => typeof owner?.[name] === "function");
    if (name) return owner[name].bind(owner);
    if (typeof owner === "function") return owner;
  }
  throw new TypeError(`${path} exports no function: export \`invoke\`, \`main\` or a default`);
}

/**
 * @param {unknown} thrown
 * @returns {object}
 */
function describe(thrown) {
  console.error(thrown);
  const { code, message = String(thrown), retryable, name, hint } = Object(thrown);
  let { details } = Object(thrown);
  try {
    encode({ details });
  } catch {
    details = undefined;
  }
  const hasCode = typeof code === "string";
  return { code: hasCode ? code : null, message: hasCode || !name ? message : `${name}: ${message}`, retryable, hint: typeof hint === "string" ? hint : null, details };
}

// A BigInt goes out as a marked string, and then loses its quotes.
const MARK = Math.random().toString(36) + Math.random().toString(36);

/**
 * @param {unknown} reply
 * @returns {string}
 */
function encode(reply) {
  let hasBigInts = false;
  const text = JSON.stringify(reply, (key, value) => {
    if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`\`${key}\` is ${value}`);
    if (typeof value !== "bigint") return value;
    hasBigInts = true;
    return `${MARK}${value}${MARK}`;
  });
  return hasBigInts ? text.replaceAll(`"${MARK}`, "").replaceAll(`${MARK}"`, "") : text;
}

/**
 * @param {Map<unknown, unknown>} cache
 * @param {Map<string, string>} before each entry as JSON
 * @returns {unknown[][]}
 */
function changesIn(cache, before) {
  /** @type {unknown[][]} */
  const changes = [...before.keys()].filter((key) => !cache.has(key)).map((key) => [key]);
  for (const [key, value] of cache) {
    try {
      if (typeof key !== "string") throw new TypeError();
      if (encode(value) !== before.get(key)) changes.push([key, value]);
    } catch {
      logger.warn(`context.cache keeps only JSON under text keys, so it drops ${String(key)}`);
      changes.push([String(key)]);
    }
  }
  return changes;
}

/**
 * @param {number} done
 * @param {number} [total]
 * @param {string} [message]
 */
function progress(done, total, message = "") {
  logger.info(message, { progress: done, total });
}

// skillcell answers 16 calls at a time, and lets only so many more wait.
const MAX_OPEN_CALLS = 64;
let openCalls = 0;
/** @type {((value: unknown) => void)[]} */
const waitingCalls = [];

/**
 * @param {Call} call
 * @param {string} skill
 * @param {unknown} input
 * @returns {Promise<unknown>}
 */
async function callSkill({ calls }, skill, input = {}) {
  const failure = (/** @type {{message: string}} */ error) => Object.assign(new Error(error.message), error);
  if (!calls) throw failure(Object({ code: "PERMISSION_DENIED", message: `list \`${skill}\` under \`calls\` in the manifest` }));
  const request = `${skill.replaceAll("\n", " ")}\n${encode(input)}\n`;
  if (++openCalls > MAX_OPEN_CALLS) await new Promise((resolve) => waitingCalls.push(resolve));
  let text = "";
  try {
    const line = require("node:net").connect(calls[1], calls[0]).setEncoding("utf8");
    line.write(request);
    for await (const part of line) text += part;
  } finally {
    openCalls--;
    waitingCalls.shift()?.(null);
  }
  const { result, error } = Object(parseCall(text.split("\n", 2))[1]);
  if (error) throw failure(error);
  return result;
}

/**
 * @param {string[]} lines
 * @param {() => Promise<Function>} findInvoke
 * @returns {Promise<string>}
 */
async function answer(lines, findInvoke) {
  const [call, input] = parseCall(lines);
  // A process that is reused must not keep those of its last call.
  for (const [name] of callVariables) delete process.env[name];
  callVariables = call.variables ?? [];
  for (const [name, value] of callVariables) process.env[name] = value;
  const cache = new Map(Object.entries(call.cache ?? {}));
  const before = new Map([...cache].map(([key, value]) => [key, JSON.stringify(value)]));
  const context = { callId: call.callId, logger, secrets: call.secrets, cache, progress, costUsed: null, call: callSkill.bind(null, call) };
  let reply;
  try {
    reply = { result: (await (await (call.isHealthCheck ? load(true) : findInvoke()))(input, context)) ?? null };
  } catch (thrown) {
    reply = { error: describe(thrown) };
  }
  try {
    if (context.costUsed === null && !cache.size && !before.size) return encode(reply);
    return encode({ ...reply, meta: { costUsed: context.costUsed, cache: changesIn(cache, before) } });
  } catch (error) {
    const message = `the result cannot be written as JSON: ${Object(error).message}`;
    return JSON.stringify({ error: { code: "INVALID_OUTPUT", message } });
  }
}

/**
 * @param {string} text
 * @param {number} status
 */
function send(text, status = 0) {
  const length = Buffer.byteLength(text);
  const header = mode ? `${status} ${length}\n` : "";
  const sent = fs.writeSync(3, header + text);
  if (sent < header.length + length) fs.writeFileSync(3, Buffer.from(header + text).subarray(sent));
}

/** @returns {Promise<never>} */
async function stay() {
  // The skill gets an empty standard input, as in any other call. Touching `process.stdin` would unblock ours.
  calls = fs.openSync("/proc/self/fd/0", "r");
  fs.closeSync(0);
  fs.openSync("/dev/null", "r");
  let isInCall = false;
  process.on("unhandledRejection", (reason) => console.error(reason));
  process.on("uncaughtException", (error) => {
    console.error(error);
    if (isInCall) process.exit(1);
  });
  /** @type {Promise<Function> | undefined} */
  let invoke;
  const findInvoke = () => (invoke ??= load().catch((error) => ((invoke = undefined), Promise.reject(error))));
  fs.closeSync(4);
  for (let turned = 0, waited = Date.now(); ; ) {
    const lines = readLines();
    // What came due meanwhile is no part of this call. Timers run at the start of the loop's next round.
    if (Date.now() - waited > 1) await new Promise((resolve) => setImmediate(setImmediate, resolve));
    isInCall = true;
    const text = await answer(lines, findInvoke);
    isInCall = false;
    send(text);
    // Timers count in milliseconds, so they need no more turns than that.
    if (Date.now() !== turned) await new Promise(setImmediate);
    turned = waited = Date.now();
  }
}

/** @returns {Promise<void>} */
async function main() {
  process.argv = [process.argv[0], path];
  Object.assign(globalThis, { logger });
  // Has V8 compile this file's functions now, rather than during the call.
  if (mode) await answer(['{"bigIntegers":[]}', "{}"], async () => () => ({}));
  if (mode === "--resident") return stay();
  if (mode) fs.closeSync(4);
  const text = await answer(readLines(), load);
  // After the handler's own listeners, since a frame ends the call.
  process.on("exit", () => send(text, Number(process.exitCode ?? 0) & 0xff));
  // A timer or socket that the handler left open must not hold the call up.
  process.exit(0);
}

main();
