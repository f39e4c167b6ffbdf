// Holds the skill until a debugger has attached. As a program of its own, it is the bridge that brings the debugger in,
// which must go on while the skill is paused.
"use strict";

const net = require("node:net");

/**
 * @param {number} port
 * @param {number} relayPort
 */
function bridge(port, relayPort) {
  const outer = net.connect({ port: relayPort, host: "127.0.0.1", noDelay: true });
  outer.on("error", () => outer.destroy());
  outer.once("data", (first) => {
    const inner = net.connect({ port, host: "127.0.0.1", noDelay: true });
    inner.on("error", () => outer.destroy());
    outer.on("close", () => inner.end());
    inner.write(first.subarray(1));
    outer.pipe(inner).pipe(outer);
    bridge(port, relayPort);
  });
}

const ports = process.env.SKILLCELL_DEBUGGER?.split(" ");
delete process.env.SKILLCELL_DEBUGGER;
if (require.main === module) {
  bridge(Number(process.argv[2]), Number(process.argv[3]));
} else if (ports) {
  const inspector = require("node:inspector");
  inspector.open(Number(ports[0]), "127.0.0.1");
  require("node:child_process").spawn(process.execPath, [__filename, ...ports], { stdio: "ignore", env: {} }).unref();
  inspector.waitForDebugger();
}
