// Starts Node ahead of a call, and runs the script only once the call has come.
// Standard input starts with words: their length in 8 hex digits, and each with a NUL after it. They are the names and
// values of the call's variables, an empty one, and its arguments.
"use strict";

const fs = require("node:fs");

const READY = 4;

/**
 * @param {number} length
 * @returns {string}
 */
function read(length) {
  const bytes = Buffer.alloc(length);
  for (let filled = 0; filled < length; ) {
    filled += fs.readSync(0, bytes, filled, length - filled, null) || process.exit(1);
  }
  return bytes.toString();
}

process.argv.splice(1, 1);
// The streams' modules only. Making the streams would change how their descriptors behave.
if (/process\.std|console\./.test(fs.readFileSync(process.argv[1], "latin1"))) require("node:net");
const { runMain } = require("node:module");
// Exiting by request spares Node taking its heap apart. Only if the script has no part in its end.
const { emit } = process;
process.once("beforeExit", () => {
  if (process.emit === emit && !process.listenerCount("beforeExit") && !process.listenerCount("exit")) process.exit();
});
fs.closeSync(READY);
const words = read(parseInt(read(8), 16)).split("\0");
for (let name; (name = words.shift()); ) process.env[name] = words.shift();
process.argv = process.argv.concat(words.slice(0, -1));
runMain();
