// Mandate outside its checkout: installed from git and from its packages, and as a dependency.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { call, connectAgent } from "./support/agent.ts";
import { openPage, press } from "./support/browser.ts";
import { defer, MANDATE, PASSWORD, realSite, ROOT, run, scratch, start, until } from "./support/process.ts";

// Unoptimised, and in one target folder, so that the dependencies are built once.
const env = { CARGO_TARGET_DIR: join(process.env.CARGO_TARGET_DIR ?? join(ROOT, "target"), "installs"), CARGO_PROFILE_DEV_DEBUG: "false" };
const VERSION = /^version = "(.*)"/m.exec(readFileSync(join(ROOT, "Cargo.toml"), "utf8"))?.[1];

/** Unpacks what `cargo package` builds, and gives the flags that take the macros from there too. */
function unpack(dir: string): { library: string; patch: string[] } {
  run("cargo", ["package", "--workspace", "--no-verify", "--allow-dirty"], { cwd: ROOT, env });
  for (const name of ["mandate-mcp", "mandate-macros"]) run("tar", ["xzf", join(env.CARGO_TARGET_DIR, `package/${name}-${VERSION}.crate`)], { cwd: dir });
  const macros = join(dir, `mandate-macros-${VERSION}`);
  return { library: join(dir, `mandate-mcp-${VERSION}`), patch: ["--config", `patch.crates-io.mandate-macros.path="${macros}"`] };
}

/** From the first start to a published edit of a real site and a revoked agent, in an empty folder. */
async function mainJob(t: TestContext, mandate: string): Promise<void> {
  const home = scratch(t);
  const [server, page] = [await start(t, mandate, ["serve"], { HOME: home }, home), await openPage(t)];
  await page.goto(await until("the first admin's link", () => /http\S+/.exec(server.stdout())?.[0]));
  await page.fill("[name=email]", "admin@example.com");
  await page.fill("[name=password]", PASSWORD);
  await press(page, "Create admin");
  await page.goto(`${server.url}/panel/changes`);
  assert.match(await page.innerText("main"), /sample/i);
  assert.match(run(mandate, ["import", realSite("hugo-docs/content")], { cwd: home }), /992 pages/);

  const visitor = await openPage(t);
  const { client, credentials } = await connectAgent(t, server.url, visitor, { email: "admin@example.com", name: "Copy editor" });
  assert.match(JSON.stringify(await client.readResource({ uri: "mandate://docs/reviewing" })), /# Reviewing/);
  const [{ path }] = (await call(client, "find_pages", { query: "quick start", under: "/getting-started" })).pages;
  const { revision, fields } = await call(client, "get_page", { path });
  const old = "In this tutorial you will:";
  const { review_url } = await call(client, "edit_page", { path, revision, replace: [{ field: "body", old, new: "In this guide you will:" }] });
  const live = async (): Promise<string> => (await (await page.request.get(`${server.url}/api/pages${path}`)).json()).fields.body;
  assert.equal(await live(), fields.body);

  await page.goto(review_url);
  assert.deepEqual([await page.innerText("del"), await page.innerText("ins")], ["tutorial", "guide"]);
  assert.match(await page.innerText("main"), /Copy editor[^]*admin@example\.com|admin@example\.com[^]*Copy editor/);
  await press(page, "Publish");
  assert.equal(await live(), fields.body.replace(old, "In this guide you will:"));

  await page.goto(`${server.url}/panel/agents`);
  await press(page, "Revoke");
  const headers = { authorization: `Bearer ${credentials.tokens()?.access_token}` };
  assert.equal((await fetch(`${server.url}/mcp`, { method: "POST", headers })).status, 401);

  const local = new Client({ name: "outside-test", version: "1" });
  await local.connect(new StdioClientTransport({ command: mandate, args: ["stdio", "--user", "admin@example.com"], cwd: home }));
  defer(t, () => local.close());
  assert.equal((await call(local, "get_page", { path })).fields.body, await live());
}

test("the program does its main job as it was built", (t) => mainJob(t, MANDATE));

test("installed with cargo install --git, it does its main job", async (t) => {
  const root = scratch(t);
  run("cargo", ["install", "--debug", "--locked", "--root", root, "--git", pathToFileURL(ROOT).href, "mandate-mcp"], { cwd: root, env });
  await mainJob(t, join(root, "bin/mandate"));
});

test("installed from its packages, which are then deleted, it does its main job", async (t) => {
  const [root, sources] = [scratch(t), scratch(t)];
  const { library, patch } = unpack(sources);
  run("cargo", ["install", "--debug", "--root", root, "--path", library, ...patch], { cwd: root, env });
  rmSync(library, { recursive: true });
  await mainJob(t, join(root, "bin/mandate"));
});

test("a new crate builds the README's tool with no database code, and is told how to correct a bad one", (t) => {
  const dir = scratch(t);
  const [{ library, patch }, cwd] = [unpack(dir), join(dir, "host")];
  mkdirSync(join(cwd, "src"), { recursive: true });
  copyFileSync(join(ROOT, "Cargo.lock"), join(cwd, "Cargo.lock"));
  const dependency = `mandate-mcp = { path = "${library}", default-features = false }`;
  writeFileSync(join(cwd, "Cargo.toml"), `[package]\nname = "host"\nedition = "2024"\n[dependencies]\nactix-web = { version = "4", default-features = false }\n${dependency}\n`);
  const tool = /```rust\n([^]*?)```/.exec(readFileSync(join(ROOT, "README.md"), "utf8"))?.[1];
  const serve = `mandate::Mandate::builder("host", "1").build()?.serve_stdio(Caller::new("1", "Ada", ["orders:read"])).await`;
  const write = (more: string): void =>
    writeFileSync(join(cwd, "src/main.rs"), `${tool}\n${more}\nfn main() -> Result<()> { actix_web::rt::System::new().block_on(async { ${serve} }) }`);

  write("");
  const input = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "order_status", arguments: { order: 1 } } });
  assert.equal(JSON.parse(run("cargo", ["run", "--quiet", ...patch], { cwd, env, input })).result.content[0].text, "Shipped to Ada.");
  assert.doesNotMatch(run("cargo", ["tree", ...patch], { cwd, env }), /diesel|sqlite|askama|openidconnect|reqwest/);

  for (const [mistake, advice] of [
    ["struct Pool;\n/// Bad.\n#[tool] async fn bad(pool: Pool) {}", "for app state write `State<Pool>`"],
    ["/// Bad.\n#[tool] async fn bad() -> std::fs::File { todo!() }", "a tool returns `String`, `Json<T>`"],
    ["/// Bad.\n#[tool] async fn bad((a, b): (u8, u8)) {}", "an argument needs a name"],
    ["/// Bad.\n#[tool] async fn bad(a: u8, all: mandate::Valid<()>) {}", "move the others into `T`"],
  ] as const) {
    write(mistake);
    const { status, stderr } = spawnSync("cargo", ["build", ...patch], { cwd, env: { ...process.env, ...env }, encoding: "utf8" });
    assert.ok(status !== 0 && stderr.includes(advice), stderr);
  }
});
