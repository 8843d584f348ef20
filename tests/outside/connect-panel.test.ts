// Chromium goes from the first admin's link through one-time codes and consent to the Agents view.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";

import { call, callbackUrl, connectAgent } from "./support/agent.ts";
import { inspect, openPage, press, signIn } from "./support/browser.ts";
import { Install, PASSWORD, until } from "./support/process.ts";

const EMAIL = "admin@example.com";

/** What an authenticator app with this base32 key shows, some time steps from now (RFC 6238). */
function totp(key: string, steps: number): string {
  const bits = [...key].map((letter) => "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567".indexOf(letter).toString(2).padStart(5, "0")).join("");
  const counter = Buffer.alloc(8);
  counter.writeBigUInt64BE(BigInt(Math.floor(Date.now() / 30_000) + steps));
  const mac = createHmac("sha1", Buffer.from((bits.match(/.{8}/g) ?? []).map((byte) => parseInt(byte, 2)))).update(counter).digest();
  return `${(mac.readUInt32BE(mac.readUInt8(19) & 15) & 0x7fffffff) % 1e6}`.padStart(6, "0");
}

test("the first admin sets up codes, signs in with one, consents and manages the agent", async (t) => {
  const install = new Install(t);
  const { url, stdout } = await install.serve();
  const page = await openPage(t);
  const violations: string[] = [];
  page.on("console", (message) => void (message.text().includes("Content Security Policy") && violations.push(message.text())));

  await page.goto(await until("the link", () => /http:\S+/.exec(stdout())?.[0]));
  await inspect(page, "setup");
  await page.fill("[name=email]", EMAIL);
  await page.fill("[name=password]", PASSWORD);
  await press(page, "Create admin");
  await page.goto(`${url}/panel/agents`);
  await inspect(page, "agents-empty");

  await page.goto(`${url}/panel/account/codes`);
  await inspect(page, "codes");
  const key = await page.innerText("#key");
  await page.fill("[name=code]", totp(key, 0));
  await page.fill("[name=current]", PASSWORD);
  await press(page, "Turn on codes");
  await inspect(page, "recovery-codes");
  await press(page, "Sign out");

  const redirect_uri = await callbackUrl(t);
  const body = JSON.stringify({ client_name: "Claude", redirect_uris: [redirect_uri] });
  const { client_id } = (await (await fetch(`${url}/oauth/register`, { method: "POST", body })).json()) as { client_id: string };
  const query = { response_type: "code", client_id, scope: "content:publish", code_challenge: "a".repeat(43), code_challenge_method: "S256" };
  await page.goto(`${url}/oauth/authorize?${new URLSearchParams(query)}`);
  await signIn(page, EMAIL, "not the password");
  await inspect(page, "login");
  await signIn(page, EMAIL);
  await inspect(page, "login-code");
  await page.keyboard.type(totp(key, 1));
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Connect Claude Unverified" }).waitFor();
  await inspect(page, "consent");
  await press(page, "Cancel");
  await page.waitForURL(/error=access_denied/);

  await connectAgent(t, url, page, { name: "Cursor" });
  const { client } = await connectAgent(t, url, page, { name: "Claude Code", tick: ["content:publish"] });
  await page.goto(`${url}/panel/agents`);
  await press(page, "Check that agents can reach it");
  await page.getByText("The server answers as it should").waitFor();
  await page.getByText("On the server's machine").click();
  await inspect(page, "agents");
  await page.getByRole("row").filter({ hasText: "Claude Code" }).getByRole("link", { name: "Change permissions" }).click();
  await page.getByLabel("Delete content").check();
  await inspect(page, "permissions");
  await press(page, "Save");
  await call(client, "request_permission", { permission: "content:delete" });

  install.addUser("author@example.com", "author");
  for (const path of ["account", "roles", "roles/edit?name=editor", "users/nobody", "users"]) {
    await page.goto(`${url}/panel/${path}`);
    await inspect(page, path.replace(/\W.*/, "-one"));
  }
  await page.getByRole("link", { name: "author@example.com" }).click();
  await page.getByText("Delete this user").click();
  await inspect(page, "user");
  assert.deepEqual(violations, []);
});
