// The real sites go in and come out unchanged, and the real Hugo builds what sync wrote.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { call, connectAgent } from "./support/agent.ts";
import { openPage, press, screenshot } from "./support/browser.ts";
import { Install, realSite, run, scratch, until } from "./support/process.ts";

const SITES = [
  { name: "hugo-docs/content", counts: "992 pages and 58 files", generator: "hugo" },
  { name: "rust-blog/content", counts: "754 pages and 0 files", generator: "zola" },
  { name: "redux/docs", counts: "86 pages and 0 files", generator: "docusaurus" },
  { name: "starlight/src/content/docs", counts: "37 pages and 0 files", generator: "astro" },
  { name: "kirby-starterkit/content", counts: "32 pages and 62 files", blueprints: "kirby-starterkit/site/blueprints" },
];

for (const { name, counts, blueprints, generator } of SITES) {
  test(`${name} round-trips byte for byte`, (t) => {
    const [install, content] = [new Install(t), realSite(name)];
    const options = blueprints === undefined ? ["--generator", generator] : ["--blueprints", realSite(blueprints)];
    assert.ok(install.run(["import", content, ...options]).includes(counts));
    assert.match(install.run(["import", content]), /0 new, 0 changed, 0 removed/);
    install.run(["export", "out"]);
    assert.equal(run("diff", ["-r", content, join(install.dir, "out")]), "");
  });
}

test("Hugo builds an agent's published edit", async (t) => {
  const root = scratch(t);
  const write = (name: string, text: string): void => {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  };
  const read = (name: string): string => readFileSync(join(root, name), "utf8");
  write("config.toml", 'baseURL = "https://example.com/"\n');
  write("layouts/_default/single.html", '<h1>{{ .Title }}</h1>{{ .Date.Format "2006" }}{{ .Content }}');
  write("layouts/_default/list.html", "{{ range .Pages }}<li>{{ .Title }}</li>{{ end }}");
  write("content/posts/_index.md", "---\ntitle: Posts\n---\n");
  write("content/posts/trip/index.md", "---\ntitle: Trip\n---\n");
  write("content/posts/hours.md", '+++\ntitle = "Hours" # short\ndate = 2020-03-01\n+++\nWe close at two.\n');

  const install = new Install(t, { MANDATE_SYNC_DIR: join(root, "content") });
  install.addUser("ed@example.com", "editor");
  const [server, page] = [await install.serve(), await openPage(t)];
  const { client } = await connectAgent(t, server.url, page, { email: "ed@example.com" });
  const { revision } = await call(client, "get_page", { path: "/posts/hours" });
  await call(client, "edit_page", { path: "/posts/hours", revision, replace: [{ field: "body", old: "two", new: "four" }] });
  await call(client, "create_page", { path: "/posts/plan", status: "draft", fields: { title: "Plan" } });
  await call(client, "create_page", { path: "/posts/trip/rome", status: "listed", fields: { title: "Rome" } });
  const fields = { title: 'Rye: "new"', date: "2021-05-01", body: "From *May*.\n" };
  const staged = await call(client, "create_page", { path: "/posts/rye", status: "listed", fields });
  await page.goto(staged.review_url);
  await press(page, "Publish");
  await until("the publish is in the folder", () => read("content/posts/trip/rome.md"));

  run("hugo", ["--source", root]);
  assert.match(read("public/posts/hours/index.html"), /We close at four\./);
  assert.match(read("public/posts/rye/index.html"), /<h1>Rye: &#34;new&#34;<\/h1>2021<p>From <em>May<\/em>/);
  assert.match(read("public/posts/trip/rome/index.html"), /<h1>Rome/);
  assert.doesNotMatch(read("public/posts/index.html"), /Plan/);

  write("content/posts/hours.md", "+++\ntitle = \n+++\n");
  write("content/posts/rye.md", "<<<<<<< HEAD\nRye\n=======\nSpelt\n>>>>>>> main\n");
  await until("the Panel lists both files", async () => (await page.goto(`${server.url}/panel/folder`)) && page.getByText("bad TOML").count());
  await page.getByText("Unfinished merge", { exact: true }).waitFor();
  await screenshot(page, "folder");
});
