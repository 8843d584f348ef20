// Real `mandate` processes and examples, each with a folder and a database of its own.

import assert from "node:assert/strict";
import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

export type Env = Record<string, string>;

export const ROOT = resolve(import.meta.dirname, "../../..");
const BUILT = join(process.env.CARGO_TARGET_DIR ?? join(ROOT, "target"), "debug");
export const MANDATE = join(BUILT, "mandate");
export const PYTHON = join(ROOT, "tests/outside/.venv/bin/python");
export const PASSWORD = "correct horse battery staple";

export const example = (name: string): string => join(BUILT, "examples", name);

/** A path among the real sites, which `MANDATE_SITES` or else `../shared/sites` holds. */
export function realSite(path: string): string {
  const found = join(process.env.MANDATE_SITES ?? join(ROOT, "../shared/sites"), path);
  assert.ok(existsSync(found), `${found} is missing; set MANDATE_SITES`);
  return found;
}

const cleanUps = new WeakMap<TestContext, (() => unknown)[]>();

/** Runs `cleanUp` when the test ends, before those that were registered earlier. */
export function defer(t: TestContext, cleanUp: () => unknown): void {
  if (!cleanUps.has(t)) {
    cleanUps.set(t, []);
    t.after(async () => {
      for (const one of cleanUps.get(t)?.reverse() ?? []) await one();
    });
  }
  cleanUps.get(t)?.push(cleanUp);
}

export function scratch(t: TestContext): string {
  const dir = mkdtempSync(join(tmpdir(), "mandate-"));
  defer(t, () => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Polls until `probe` gives something truthy. A probe that throws is tried again. */
export async function until<T>(what: string, probe: () => T | Promise<T>, seconds = 20): Promise<NonNullable<T>> {
  const deadline = Date.now() + seconds * 1000;
  let failure: unknown;
  while (Date.now() < deadline) {
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      failure = error;
    }
    await sleep(25);
  }
  throw new Error(`gave up waiting for ${what}`, { cause: failure });
}

/** Runs a program to its end, and returns what it printed. Fails unless it succeeds. */
export function run(program: string, args: string[], options: { cwd?: string; env?: Env; input?: string } = {}): string {
  const done = spawnSync(program, args, { ...options, env: { ...process.env, ...options.env }, encoding: "utf8", maxBuffer: 1 << 28 });
  assert.equal(done.status, 0, `${program} ${args.join(" ")}: ${done.error ?? ""}${done.stdout}${done.stderr}`);
  return done.stdout;
}

export interface Server {
  url: string;
  process: ChildProcess;
  stdout: () => string;
  stderr: () => string;
  /** Sends `signal`, and gives the exit code. */
  stop: (signal?: NodeJS.Signals) => Promise<number | null>;
}

/** Starts a program that listens on `MANDATE_LISTEN`, and waits until it answers. */
export async function start(t: TestContext, program: string, args: string[], env: Env = {}, cwd = scratch(t)): Promise<Server> {
  const listen = env.MANDATE_LISTEN ?? `127.0.0.1:${await freePort()}`;
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env, MANDATE_LISTEN: listen } });
  const printed = { stdout: "", stderr: "" };
  child.stdout.on("data", (text: Buffer) => (printed.stdout += text));
  child.stderr.on("data", (text: Buffer) => (printed.stderr += text));
  const exited = once(child, "close");
  const stop = async (signal: NodeJS.Signals = "SIGTERM"): Promise<number | null> => {
    child.kill(signal);
    return (await exited)[0] as number | null;
  };
  defer(t, () => stop("SIGKILL"));
  const url = `http://${listen}`;
  // Any answer will do, even the refusal that plain http gets from a server with TLS.
  const answers = (): Promise<unknown> => fetch(`${url}/healthz`).catch((error: Error) => (error.cause as { code?: string }).code !== "ECONNREFUSED");
  await until(`${program} to listen`, async () => child.exitCode !== null || (await answers()), 120);
  assert.equal(child.exitCode, null, printed.stderr);
  return { url, process: child, stdout: () => printed.stdout, stderr: () => printed.stderr, stop };
}

/** A new schema in the PostgreSQL that `MANDATE_TEST_POSTGRES` names, or else a SQLite file in `dir`. */
function database(dir: string): string {
  const [server, schema] = [process.env.MANDATE_TEST_POSTGRES, `test_${randomBytes(8).toString("hex")}`];
  if (server === undefined) return join(dir, "mandate.db");
  run("psql", [server, "--command", `CREATE SCHEMA ${schema}`]);
  return `${server}?options=-csearch_path%3D${schema}`;
}

/** One installation: a folder and a database. */
export class Install {
  readonly t: TestContext;
  readonly dir: string;
  readonly env: Env;

  constructor(t: TestContext, env: Env = {}) {
    this.t = t;
    this.dir = scratch(t);
    this.env = { DATABASE_URL: database(this.dir), ...env };
  }

  /** Runs a `mandate` command, which must succeed. */
  run(args: string[], input?: string): string {
    return run(MANDATE, args, { cwd: this.dir, env: this.env, input });
  }

  /** Adds a user whose password is `PASSWORD`. */
  addUser(email: string, role: string): void {
    this.run(["user", "add", email, "--role", role, "--password-stdin"], PASSWORD);
  }

  serve(env: Env = {}): Promise<Server> {
    return start(this.t, MANDATE, ["serve"], { ...this.env, ...env }, this.dir);
  }
}
