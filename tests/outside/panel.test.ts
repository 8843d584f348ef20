// Chromium goes through the review side of the Panel: each page empty, full and in error.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Locator, Page } from "playwright-core";

import { call, connectAgent } from "./support/agent.ts";
import { inspect, openPage, press, signIn } from "./support/browser.ts";
import { example, Install, PASSWORD, ROOT, start, until } from "./support/process.ts";

const EMAIL = "editor@example.com";

async function follow(page: Page, link: string): Promise<void> {
  await page.getByRole("link", { name: link, exact: true }).first().click();
  await page.waitForLoadState();
}

/** Inspects the page once it says `text`. */
async function see(page: Page, name: string, text: string): Promise<void> {
  await page.getByText(text).first().waitFor();
  await inspect(page, name);
}

/** Tabs to `target`, which must show that it has the focus, and presses `key`. */
async function byKeyboard(page: Page, target: Locator, key = "Enter"): Promise<void> {
  await target.waitFor();
  for (let tabs = 0; !(await target.evaluate((element) => element.matches(":focus-visible"))); tabs++) {
    assert.ok(tabs < 40, `Tab does not reach ${target}`);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press(key);
}

test("a newcomer publishes the sample by keyboard, and looks around", async (t) => {
  const { url, stdout } = await new Install(t).serve();
  const page = await openPage(t);
  await page.goto(await until("the link", () => /http:\S+/.exec(stdout())?.[0]));
  await page.fill("[name=email]", EMAIL);
  await page.fill("[name=password]", PASSWORD);
  await page.check("[name=samples]");
  await press(page, "Create admin");

  await page.goto(`${url}/panel/changes`);
  await byKeyboard(page, page.getByRole("link", { name: "Announce the summer hours" }));
  await see(page, "sample", "usually");
  await byKeyboard(page, page.getByRole("button", { name: "Publish", exact: true }));
  await page.getByRole("button", { name: "Revert" }).waitFor();
  await see(page, "published", "Published 3 changes");
  await page.goto(`${url}/visit`);
  await see(page, "site", "until 16:00");

  await page.goto(`${url}/panel/changes`);
  await see(page, "inbox-empty", "Nothing is waiting");
  await follow(page, "Pages");
  await see(page, "tree", "Our bread");
  await page.fill("[name=q]", "sourdough");
  await press(page, "Search");
  await see(page, "search", "2 pages found");
  await follow(page, "Our bread");
  await page.getByText("Add a field").click();
  await page.fill("[name=new_name]", "not a name");
  await page.fill("[name=new_value]", "Kept");
  await press(page, "Save");
  await see(page, "editor-error", "a new field's name");
  assert.equal(await page.inputValue("[name=new_value]"), "Kept");
  await follow(page, "History");
  await see(page, "history", "Sample pages");
  await follow(page, "Audit");
  await see(page, "audit", "changes.publish");
});

test("an editor reviews, settles and schedules agents' work, and sees what sync holds", async (t) => {
  const install = new Install(t);
  const folder = join(install.dir, "content");
  mkdirSync(folder);
  const write = (name: string, title: string, body: string): void => writeFileSync(join(folder, `${name}.md`), `---\ntitle: ${title}\n---\n${body}\n`);
  write("hours", "Opening hours", "We open at nine, and close when the shelves are empty.");
  write("menu", "Menu", "See [our hours](/hours).");
  install.addUser(EMAIL, "editor");
  const { url } = await install.serve({ MANDATE_SYNC_DIR: folder });
  const page = await openPage(t);
  const { client } = await connectAgent(t, url, page, { name: "Claude Code", email: EMAIL, tick: ["content:publish"] });
  const { revision } = await until("the import", () => call(client, "get_page", { path: "/hours" }));
  const openAt = async (hour: string): Promise<{ review_url: string; change_set: string; version: number }> => {
    const { change_set } = await call(client, "start_changes", { title: `Open at ${hour}` });
    return call(client, "edit_page", { change_set, path: "/hours", revision, replace: [{ field: "body", old: "nine", new: hour }] });
  };
  const late = await openAt("ten");
  const early = await openAt("eight");
  await call(client, "publish_changes", { change_set: early.change_set, version: early.version });

  const { change_set } = await call(client, "start_changes", { title: "Reorganise the menu", note: "The menu moves into the shop." });
  await call(client, "move_page", { change_set, path: "/menu", to: "/shop/menu" });
  await call(client, "create_page", { change_set, path: "/shop", fields: { title: "Shop", body: `[Order](/order) at https://example.com/${"long".repeat(30)}` } });
  const staged = await call(client, "upload_file", { change_set, path: "/shop/front.png", fields: { alt: "The shop front" } });
  await page.goto(staged.upload_url);
  await see(page, "upload", "This link works once");
  await page.setInputFiles("[name=file]", { name: "front.png", mimeType: "image/png", buffer: readFileSync(join(ROOT, "examples/conformance/pixel.png")) });
  await press(page, "Upload");
  await see(page, "uploaded", "has arrived");

  await page.goto(staged.review_url);
  await page.fill("[name=text]", "Where does the order link lead?");
  await press(page, "Comment");
  await page.getByText("Publish later").click();
  await see(page, "review", "Broken link");
  await page.fill("[name=at]", "2099-06-01T09:00");
  await page.fill("[name=time_zone]", "Europe/Berlin");
  await press(page, "Schedule");
  await see(page, "scheduled", "09:00 CEST");
  await press(page, "Preview");
  await see(page, "preview", "Leave out");
  await follow(page, "Changes");
  await see(page, "inbox", "Conflict");

  await page.goto(late.review_url);
  await follow(page, "Settle the conflict");
  await page.getByLabel("In this change set").check();
  await see(page, "conflict", "On the site now");
  await press(page, "Settle");
  await page.getByText("Conflict settled").waitFor();

  write("menu", "Menu", "<<<<<<< HEAD\nRye\n=======\nSpelt\n>>>>>>> main");
  await until("the hold", async () => (await page.goto(`${url}/panel/folder`)) && page.getByText("Unfinished merge").count());
  await inspect(page, "folder");
});

test("a shop's manager approves a held refund", async (t) => {
  const { url } = await start(t, example("shop"), [], { SHOP_PASSWORD: PASSWORD });
  const page = await openPage(t);
  await page.goto(`${url}/panel/changes`);
  await signIn(page, "manager@shop.example");
  await see(page, "held-empty", "Nothing is waiting");
  const { client } = await connectAgent(t, url, page, { name: "Claude", tick: ["orders:refund"] });
  await call(client, "place_order", { sku: "kettle", quantity: 2 });
  await call(client, "refund_order", { id: 1, reason: "It leaks at the handle." });

  await page.goto(`${url}/panel/changes`);
  await see(page, "held-inbox", "Waiting for approval");
  await follow(page, "Refund order 1: 2 × kettle");
  await see(page, "held", "It leaks");
  await press(page, "Approve");
  await see(page, "held-done", "Order 1 is refunded");
});
