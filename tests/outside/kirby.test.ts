// Mandate beside Kirby's Starterkit, while the test repeats the file operations of Kirby's Panel.

import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { call, connectAgent } from "./support/agent.ts";
import { openPage, press } from "./support/browser.ts";
import { writeFiles } from "./support/generators.ts";
import { Install, MANDATE, realSite, run, scratch, start, until } from "./support/process.ts";

/** PHP's `password_hash` of `PASSWORD`. */
const PASSWORD_HASH = "$2y$04$GunkQnkATe2B9gRQ/PzrEuEpEMcu.xYUnSHCob0s0VKhTKdw7HIPK";
const SAVED = "content/3_about/about.txt";
const UNSAVED = "content/3_about/_changes/about.txt";
const LOCK_FIELD = "\n\n----\n\nLock: colleague";

test("an agent and a colleague in Kirby's Panel edit one page, and both edits stay", async (t) => {
  const [original, root] = [realSite("kirby-starterkit"), scratch(t)];
  cpSync(original, root, { recursive: true });
  for (const id of ["owner", "colleague"]) {
    writeFiles(root, {
      [`site/accounts/${id}/index.php`]: `<?php\n\nreturn [\n    'email' => '${id}@example.com',\n    'role' => 'admin'\n];`,
      [`site/accounts/${id}/.htpasswd`]: PASSWORD_HASH,
    });
  }
  const read = (name: string): string => readFileSync(join(root, name), "utf8");
  const originalText = read(SAVED);
  const install = new Install(t, { MANDATE_KIRBY_ACCOUNTS_DIR: "site/accounts" });
  const [server, page] = [await start(t, MANDATE, ["serve", "."], install.env, root), await openPage(t)];
  const { client } = await connectAgent(t, server.url, page, { email: "owner@example.com" });

  // Autosave.
  writeFiles(root, { [UNSAVED]: originalText.replace("Gotham City", "Metropolis") + LOCK_FIELD });
  const { revision } = await until("the lock", async () => {
    const about = await call(client, "get_page", { path: "/about" });
    return JSON.stringify(about.unsaved_changes).includes("colleague@example.com") && about;
  });
  const staged = await call(client, "edit_page", { path: "/about", revision, set: { phone: "+49 1234 0000" } });
  await page.goto(staged.review_url);
  await press(page, "Publish");
  await page.getByText("is editing").first().waitFor();
  assert.equal(read(SAVED), originalText);

  // The lock expires.
  const lastAutosave = new Date(Date.now() - 11 * 60_000);
  utimesSync(join(root, UNSAVED), lastAutosave, lastAutosave);
  await until("the lock's end", async () => (await page.goto(staged.review_url)) && !(await page.getByText("is editing").count()));
  await press(page, "Publish");
  await until("the publish in both versions", () => [SAVED, UNSAVED].every((name) => read(name).includes("1234 0000")));

  // Save.
  writeFiles(root, { [SAVED]: read(UNSAVED).replace(LOCK_FIELD, "") });
  rmSync(join(root, UNSAVED, ".."), { recursive: true });
  await until("the saved text", async () => (await call(client, "get_page", { path: "/about" })).fields.address.includes("Metropolis"));
  assert.equal(read(SAVED), originalText.replace("Gotham City", "Metropolis").replace("1234 5678", "1234 0000"));
  run("diff", ["-r", "--exclude=about.txt", join(original, "content"), join(root, "content")]);
});
