// Connecting with the official clients and the official suite, with Chromium as the user.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash, generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test, type TestContext } from "node:test";
import { UnauthorizedError } from "@modelcontextprotocol/client";
import type { Page } from "playwright-core";

import { call, callbackUrl, connectAgent, consent } from "./support/agent.ts";
import { openPage, press, signIn } from "./support/browser.ts";
import { defer, freePort, Install, PYTHON } from "./support/process.ts";

const EMAIL = "editor@example.com";
const PUBLISH = { permission: "content:publish" };

async function site(t: TestContext): Promise<{ install: Install; url: string; page: Page }> {
  const install = new Install(t);
  install.addUser(EMAIL, "editor");
  return { install, url: (await install.serve()).url, page: await openPage(t) };
}

function addClient(install: Install, redirectUris: string[], more: object = {}): void {
  const file = join(install.dir, "client.json");
  writeFileSync(file, JSON.stringify({ client_id: "added", client_name: "Added", redirect_uris: redirectUris, ...more }));
  install.run(["client", "add", file]);
}

/** Runs a program to its end, and gives its output. `visit` gets each line that is a URL. */
async function attend(t: TestContext, program: string, args: string[], visit: (url: URL) => Promise<unknown>): Promise<string[]> {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "inherit"] });
  defer(t, () => child.kill());
  const exited = once(child, "close");
  const lines = [];
  for await (const line of createInterface(child.stdout)) {
    if (line.startsWith("http://")) await visit(new URL(line));
    else lines.push(line);
  }
  assert.equal((await exited)[0], 0, lines.join("\n"));
  return lines;
}

for (const host of ["127.0.0.1", "localhost"]) {
  test(`the TypeScript client connects to ${host}, refreshes, steps up and is revoked`, async (t) => {
    const { url, page } = await site(t).then((found) => ({ ...found, url: found.url.replace("127.0.0.1", host) }));
    const { client, transport, credentials } = await connectAgent(t, url, page, { email: EMAIL });
    const first = credentials.held.tokens;
    assert.ok(first);

    credentials.held.tokens = { ...first, access_token: "expired" };
    await call(client, "get_site");
    assert.notEqual(credentials.held.tokens.refresh_token, first.refresh_token);

    await assert.rejects(call(client, "request_permission", PUBLISH), UnauthorizedError);
    await transport.finishAuth(await consent(page, credentials.authorizationUrl, { tick: [PUBLISH.permission] }));
    assert.deepEqual(await call(client, "request_permission", PUBLISH), { granted: PUBLISH.permission });

    await page.goto(`${url}/panel/agents`);
    await page.getByRole("row").filter({ hasText: "Publish changes" }).getByRole("button", { name: "Revoke" }).click();
    await page.getByText("The connection has ended").waitFor();
    await assert.rejects(call(client, "get_site"), /connection has ended|Unauthorized/);
  });
}

test("the Python client connects, refreshes and steps up", async (t) => {
  const { url, page } = await site(t);
  const answers = [{ email: EMAIL }, { tick: [PUBLISH.permission] }];
  const script = join(import.meta.dirname, "python_oauth.py");
  const lines = await attend(t, PYTHON, [script, `${url}/mcp`], (link) => consent(page, link, answers.shift() ?? {}));
  assert.deepEqual(JSON.parse(lines.join("")), {
    grants: ["authorization_code", "refresh_token", "authorization_code"],
    result: { granted: PUBLISH.permission },
  });
});

test("the official suite's authorization scenarios pass", async (t) => {
  const { install, url, page } = await site(t);
  addClient(install, ["http://127.0.0.1/callback"]);
  const suite = join(import.meta.dirname, "node_modules/.bin/conformance");
  const args = ["authorization", "--url", url, "--client-id", "added", "--resource", `${url}/mcp`, "--port", `${await freePort()}`];
  const report = (await attend(t, suite, args, (link) => consent(page, link, { email: EMAIL }))).join("\n");
  t.diagnostic(report.slice(report.lastIndexOf("===")));
  assert.match(report, /authorization-server-metadata-endpoint: [1-9]\d* passed, 0 failed/);
  assert.match(report, /authorization-code-grant: [1-9]\d* passed, 0 failed/);
});

test("consent's redirect reaches an app's scheme, directly or by a hop", async (t) => {
  const { install, url, page } = await site(t);
  const app = "cursor://anysphere.cursor-mcp/oauth/callback";
  const hop = await callbackUrl(t, app);
  addClient(install, [app, hop]);
  await page.goto(`${url}/panel/login`);
  await signIn(page, EMAIL);

  for (const redirect_uri of [app, hop]) {
    const tab = await page.context().newPage();
    const query = { response_type: "code", client_id: "added", redirect_uri, code_challenge: "a".repeat(43), code_challenge_method: "S256" };
    await tab.goto(`${url}/oauth/authorize?${new URLSearchParams(query)}`);
    const [request] = await Promise.all([tab.waitForRequest((request) => request.url().startsWith(app)), press(tab, "Connect")]);
    assert.ok(new URL(request.url()).searchParams.get("code"));
  }
});

test("a client authenticates with an RS256 assertion", async (t) => {
  const { install, url, page } = await site(t);
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const jwks = { keys: [{ ...publicKey.export({ format: "jwk" }), kid: "1", use: "sig", alg: "RS256" }] };
  addClient(install, [await callbackUrl(t)], { token_endpoint_auth_method: "private_key_jwt", jwks });
  const code_verifier = randomUUID() + randomUUID();
  const code_challenge = createHash("sha256").update(code_verifier).digest("base64url");
  const query = new URLSearchParams({ response_type: "code", client_id: "added", code_challenge, code_challenge_method: "S256" });
  const code = (await consent(page, new URL(`${url}/oauth/authorize?${query}`), { email: EMAIL })).get("code") ?? "";

  const claims = { iss: "added", sub: "added", aud: url, jti: randomUUID(), exp: Math.floor(Date.now() / 1000) + 60 };
  const signed = [{ alg: "RS256", kid: "1" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  const redeem = async (signature: Buffer): Promise<number> => {
    const client_assertion = `${signed}.${signature.toString("base64url")}`;
    const client_assertion_type = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
    const body = new URLSearchParams({ grant_type: "authorization_code", code, code_verifier, client_assertion, client_assertion_type });
    return (await fetch(`${url}/oauth/token`, { method: "POST", body })).status;
  };
  assert.equal(await redeem(sign("sha256", Buffer.from("something else"), privateKey)), 401);
  assert.equal(await redeem(sign("sha256", Buffer.from(signed), privateKey)), 200);
});
