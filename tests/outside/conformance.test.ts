// The official conformance suite, against the `conformance` example.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { example, scratch, start } from "./support/process.ts";

const SUITE = join(import.meta.dirname, "node_modules/.bin/conformance");

for (const [revision, required, unscored] of [["2026-07-28", 37, 13], ["2025-11-25", 30, 3]] as const) {
  test(`every scenario of ${revision} passes, scored or not`, async (t) => {
    const server = await start(t, example("conformance"), []);
    const args = ["server", "--url", `${server.url}/mcp`, "--requirements", revision];
    const { stdout } = await promisify(execFile)(SUITE, args, { cwd: scratch(t) });

    const scenarios = new Set([...stdout.matchAll(/^✓ (\S+): \d+ passed, 0 failed/gm)].map((line) => line[1]));
    assert.equal(scenarios.size, required + unscored, stdout);
    assert.match(stdout, /Total: \d+ passed, 0 failed/);
    assert.match(stdout, new RegExp(`${unscored} scenario\\(s\\) run, 0 failing`));
  });
}
