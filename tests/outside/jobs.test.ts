// Whole jobs on a real site: an agent on the official client does them, and an editor reviews in Chromium.

import assert from "node:assert/strict";
import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import type { Page } from "playwright-core";

import { call, connectAgent, type Result } from "./support/agent.ts";
import { openPage, press, screenshot } from "./support/browser.ts";
import { Install, realSite, run, scratch, until } from "./support/process.ts";

type Tools = (name: string, args?: Record<string, unknown>) => Promise<Result>;

interface Newsroom {
  install: Install;
  url: string;
  editor: Page;
  agent: Tools;
  connect: (name: string) => Promise<Tools>;
  /** A published page from the site's API. */
  live: (path: string) => Promise<Result>;
}

const HUGO = realSite("hugo-docs/content");

async function newsroom(t: TestContext, importing = [HUGO], install = new Install(t)): Promise<Newsroom> {
  install.run(["import", ...importing]);
  install.addUser("editor@example.com", "editor");
  const { url } = await install.serve();
  const editor = await openPage(t);
  const connect = async (name: string, email?: string): Promise<Tools> => {
    const { client } = await connectAgent(t, url, editor, { name, email });
    return (tool, args) => call(client, tool, args);
  };
  const live = async (path: string): Promise<Result> => (await editor.request.get(`${url}/api/pages${path}`)).json();
  return { install, url, editor, connect, live, agent: await connect("Docs agent", "editor@example.com") };
}

async function says(page: Page, text: string | RegExp): Promise<void> {
  await page.getByText(text).first().waitFor();
}

async function shows(page: Page, image: string): Promise<void> {
  await until(`${image} to load`, () => page.locator(image).first().evaluate((loading: HTMLImageElement) => loading.naturalWidth));
}

async function publish(editor: Page, staged: Result, picture?: string): Promise<void> {
  await editor.goto(staged.review_url);
  if (picture !== undefined) await screenshot(editor, picture, false);
  await press(editor, "Publish");
  await says(editor, /^Published \d+ change/);
}

async function replace(agent: Tools, path: string, old: string, text: string): Promise<Result> {
  const { revision } = await agent("get_page", { path });
  return agent("edit_page", { path, revision, replace: [{ field: "body", old, new: text }] });
}

test("a word is renamed on hundreds of pages, published with one click, and reverted", async (t) => {
  const { install, editor, agent, live } = await newsroom(t);
  const job = { find: "Hugo", replace: "Victor", whole_word: true };
  const counted = await agent("replace_text", { ...job, dry_run: true });
  await agent("start_changes", { title: "Rename Hugo to Victor", note: "Whole words only, so URLs and commands keep their names." });
  const staged = await agent("replace_text", job);
  assert.deepEqual([staged.pages, staged.matches], [counted.pages, counted.matches]);
  assert.ok(Math.abs(staged.matches - 1190) < 30 && Math.abs(staged.pages - 360) < 15, `${staged.matches} in ${staged.pages}`);
  assert.match((await live("/installation/linux")).fields.description, /Install Hugo/);

  await editor.goto(staged.review_url);
  assert.equal(await editor.locator("[name=item]:checked").count(), staged.pages);
  await publish(editor, staged, "job-rename");
  assert.match((await live("/installation/linux")).fields.description, /Install Victor/);
  assert.equal((await agent("replace_text", { ...job, dry_run: true })).matches, 0);

  await press(editor, "Revert");
  await says(editor, "Reverted.");
  const exported = join(install.dir, "exported");
  install.run(["export", exported]);
  run("diff", ["-r", HUGO, exported]);
});

test("a section is translated, and an English edit shows which translation is outdated", async (t) => {
  const { editor, agent, live } = await newsroom(t);
  const section = { under: "/about", language: "de" };
  const english = (await live("/about/features")).fields;
  let staged: Result;
  for (const { path, revision, title } of (await agent("find_pages", { ...section, translation: "missing" })).pages) {
    staged = await agent("edit_page", { path, revision, language: "de", set: { title: `${title} auf Deutsch`, body: "Dieser Text ist übersetzt.\n" } });
  }
  await publish(editor, staged, "job-translate");
  assert.deepEqual((await live("/about/features")).fields, english);
  assert.equal((await live("/about/features?language=de")).fields.title, "Features auf Deutsch");
  assert.equal((await agent("find_pages", { ...section, translation: "missing" })).total, 0);

  await publish(editor, await replace(agent, "/about/features", "## Framework", "## The framework"));
  const outdated = await agent("find_pages", { language: "de", translation: "outdated" });
  assert.deepEqual(outdated.pages.map((page: Result) => page.path), ["/about/features"]);
});

test("every image that lacks alt text gets some", async (t) => {
  const kirby = [realSite("kirby-starterkit/content")];
  for (const [name, importing] of Object.entries({ hugo: [HUGO], kirby })) {
    const { editor, agent, connect } = await newsroom(t, importing);
    const lacking = { images_only: true, empty_field: "alt", limit: 100 };
    const { files, total } = await agent("find_files", lacking);
    assert.ok(total > 0 && files.length === total);
    await agent("view_image", { path: files[0].path });
    let staged: Result;
    for (const { path, revision } of files) {
      staged = await agent("edit_file", { path, revision, set: { alt: `The picture ${path.split("/").pop()}` } });
    }
    await editor.goto(staged.review_url);
    await shows(editor, "img.thumb");
    await publish(editor, staged, `job-alt-${name}`);
    assert.equal((await (await connect("Checker"))("find_files", lacking)).total, 0);
  }
});

test("a section moves while a second agent edits in it", async (t) => {
  const { url, editor, agent, connect, live } = await newsroom(t);
  const second = await connect("Second agent");
  const linking = (await agent("find_pages", { links_to: "/configuration/markup" })).total;
  const moved = await agent("move_page", { path: "/configuration", to: "/reference/settings" });
  const edited = await replace(second, "/configuration/markup", "## Default handler", "## The default handler");
  await editor.goto(moved.review_url);
  assert.equal(await editor.getByText("Broken link").count(), 0);
  await publish(editor, moved, "job-move");
  await publish(editor, edited);

  assert.match((await live("/reference/settings/markup")).fields.body, /## The default handler/);
  assert.ok(linking > 10);
  assert.equal((await agent("find_pages", { links_to: "/reference/settings/markup" })).total, linking);
  for (const find of ["](/configuration/", "]: /configuration/"]) {
    assert.equal((await agent("replace_text", { find, replace: "", skip_code: true, dry_run: true })).matches, 0);
  }
  const redirected = await editor.request.get(`${url}/api/pages/configuration/markup`);
  assert.equal((await redirected.json()).path, "/reference/settings/markup");
});

test("an article with a picture is discussed, corrected and published on schedule", async (t) => {
  const { url, editor, agent, live } = await newsroom(t);
  const path = "/news/faster-builds";
  await agent("start_changes", { title: "Announce faster builds" });
  const body = "Builds are now twice as fast.\n\n![The logo](cover.png)\n\nSee [how to install](/installation/).\n";
  await agent("create_page", { path, fields: { title: "Faster builds", body } });
  const staged = await agent("upload_file", { path: `${path}/cover.png`, fields: { alt: "The logo" } });
  assert.equal((await fetch(staged.upload_url, { method: "PUT", body: readFileSync(join(HUGO, "featured.png")) })).status, 201);

  await editor.goto(staged.review_url);
  await editor.fill("[name=text]", "Twice is too bold. What did we measure?");
  await press(editor, "Comment");
  const { comments } = await agent("get_changes", { change_set: staged.change_set });
  assert.match(comments[0].text, /too bold/);
  await replace(agent, path, "twice as fast", "a third faster");
  await agent("add_comment", { text: "A third. I have corrected it." });

  await editor.goto(staged.review_url);
  await press(editor, "Preview");
  await shows(editor, ".prose img");
  await screenshot(editor, "job-preview");
  await editor.goBack();
  await editor.getByText("Publish later").click();
  // The form's picker stops at minutes, which would be a long wait.
  await editor.locator("[name=at]").evaluate((input) => input.setAttribute("step", "1"));
  await editor.fill("[name=at]", new Date(Date.now() + 6000).toISOString().slice(0, 19).replace(/:00$/, ":01"));
  await press(editor, "Schedule");
  await says(editor, /approved the ticked changes for .* UTC/);
  assert.equal((await editor.request.get(`${url}/api/pages${path}`)).status(), 404);
  await screenshot(editor, "job-scheduled");
  assert.match(await until("the scheduled publish", async () => (await live(path)).fields.body), /a third faster/);
});


test("a moved section is reverted to the same bytes", async (t) => {
  const { install, editor, agent } = await newsroom(t);
  await publish(editor, await agent("move_page", { path: "/content-management", to: "/authoring" }));
  await press(editor, "Revert");
  await says(editor, "Reverted.");
  const exported = join(install.dir, "exported");
  install.run(["export", exported]);
  run("diff", ["-r", HUGO, exported]);
});

test("a Jekyll root with default settings builds the approved work, and no database or position", async (t) => {
  const install = new Install(t, { DATABASE_URL: "", MANDATE_SYNC_DIR: "." });
  const root = install.dir;
  mkdirSync(join(root, "_posts"));
  writeFileSync(join(root, "_config.yml"), "title: Bakery\n");
  writeFileSync(join(root, "_posts/2020-01-02-hours.md"), "---\ntitle: Hours\n---\nWe open at nine.\n");
  run("git", ["init", "--quiet"], { cwd: root });
  const photo = join(scratch(t), "shop.png");
  cpSync(join(HUGO, "featured.png"), photo);
  run("exiftool", ["-GPSLatitude=48.8577", "-XMP:GPSLongitude=2.295", "-EXIF:Artist=Bakery", photo]);

  const { editor, agent } = await newsroom(t, ["."], install);
  assert.equal((await agent("find_files")).total, 0);
  await agent("replace_text", { find: "nine", replace: "ten" });
  const staged = await agent("upload_file", { path: "/shop.png" });
  assert.equal((await fetch(staged.upload_url, { method: "PUT", body: readFileSync(photo) })).status, 201);
  await publish(editor, staged);
  const read = (name: string): string => readFileSync(join(root, name), "utf8");
  await until("the files to be written", () => read("shop.png") && read("_posts/2020-01-02-hours.md").includes("ten"));

  const output = scratch(t);
  run("jekyll", ["build", "--disable-disk-cache", "--destination", output], { cwd: root });
  assert.deepEqual(readdirSync(output).sort(), ["2020", "shop.png"]);
  assert.match(readFileSync(join(output, "2020/01/02/hours.html"), "utf8"), /We open at ten/);
  assert.equal(run("exiftool", ["-s3", "-a", "-GPS*", "-EXIF:Artist", "-Warning", join(output, "shop.png")]).trim(), "Bakery");
  assert.equal(run("git", ["status", "--porcelain"], { cwd: root }), "?? _config.yml\n?? _posts/\n?? shop.png\n");
});
