// Headless Chromium, as a person at the Panel.

import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import axe from "axe-core";
import { type BrowserContextOptions, chromium, type Page } from "playwright-core";

import { defer, PASSWORD, run } from "./process.ts";

export async function openPage(t: TestContext, options: BrowserContextOptions = {}): Promise<Page> {
  const executablePath = process.env.CHROMIUM ?? run("which", ["chromium"]).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  defer(t, () => browser.close());
  return (await browser.newContext({ viewport: { width: 1200, height: 800 }, ...options })).newPage();
}

export async function press(page: Page, button: string): Promise<void> {
  await page.getByRole("button", { name: button, exact: true }).first().click();
  await page.waitForLoadState();
}

/** Fills in the sign-in form that `page` shows. */
export async function signIn(page: Page, email: string, password = PASSWORD): Promise<void> {
  await page.fill("[name=email]", email);
  await page.fill("[name=password]", password);
  await press(page, "Sign in");
}

/** Saves a screenshot, if `MANDATE_SCREENSHOTS` names a folder for them. */
export async function screenshot(page: Page, name: string, fullPage = true): Promise<void> {
  const dir = process.env.MANDATE_SCREENSHOTS;
  if (dir === undefined) return;
  mkdirSync(dir, { recursive: true });
  await page.screenshot({ path: join(dir, `${name}.png`), fullPage });
}

/** Checks the page wide and light, and dark on a phone: it fits, and axe-core finds nothing serious. */
export async function inspect(page: Page, name: string): Promise<void> {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [["dark", 375], ["light", 1200]] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    await screenshot(page, `${name}-${colorScheme}`);
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width, `${name} overflows`);
    const { violations } = await page.evaluate<axe.AxeResults>("axe.run({ preload: false })");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(serious.map(({ id, nodes }) => `${name}: ${id} at ${nodes[0]?.html}`), []);
  }
}
