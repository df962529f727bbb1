#!/usr/bin/env node
// Stands between Codex's ACP bridge and Codex, as CODEX_PATH, where something else is the sandbox and the workflow has
// approval rules. The bridge has no mode in which Codex asks about each command and uses no sandbox of its own.
const { spawn } = require("node:child_process");
const { readFileSync, realpathSync } = require("node:fs");
const { createRequire } = require("node:module");
const { createInterface } = require("node:readline");

const ASKING = { approvalPolicy: "untrusted", sandboxPolicy: { type: "externalSandbox", networkAccess: "enabled" } };

// The one that the bridge would have started.
function codex() {
  if (process.env.LORENZ_CODEX_PATH) return [process.env.LORENZ_CODEX_PATH];
  try {
    const words = readFileSync(`/proc/${process.ppid}/cmdline`, "utf8").split("\0");
    const bridge = realpathSync(words.slice(1).find((word) => !word.startsWith("-")));
    return [process.execPath, createRequire(bridge).resolve("@openai/codex/bin/codex.js")];
  } catch {
    return ["codex"];
  }
}

const [program, ...leading] = codex();
const child = spawn(program, [...leading, ...process.argv.slice(2)], { stdio: ["pipe", "inherit", "inherit"] });
child.on("exit", (status) => process.exit(status ?? 1));
child.stdin.on("error", () => {}); // It has ended, and so will this.

createInterface({ input: process.stdin })
  .on("line", (line) => {
    const message = line.includes('"turn/start"') ? JSON.parse(line) : {};
    if (message.method === "turn/start") line = JSON.stringify({ ...message, params: { ...message.params, ...ASKING } });
    child.stdin.write(`${line}\n`);
  })
  .on("close", () => child.stdin.end());
