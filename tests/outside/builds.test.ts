// The real generators build each change set, Chromium previews it, and git delivers it beside a colleague's commit.

import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import type { Client } from "@modelcontextprotocol/client";

import { call, connectAgent, type Result } from "./support/agent.ts";
import { inspect, openPage, press } from "./support/browser.ts";
import { CONDA_PROGRAMS, type Files, writeFiles } from "./support/generators.ts";
import { Install, MANDATE, run, scratch, start, until } from "./support/process.ts";

const EMAIL = "ed@example.com";
const SCRIPT = "<script>document.title = 'script ran'</script>";

const SAMPLES: { name: string; contentDirectory: string; breakingText: string; logPattern: RegExp; files: Files }[] = [
  {
    name: "Hugo",
    contentDirectory: "content",
    breakingText: '{{< price "ten" >}}',
    logPattern: /hours\.md.*unable to cast "ten"/,
    files: {
      "hugo.toml": 'baseURL = "https://example.com/base/"\n',
      "layouts/all.html": `<title>{{ .Title }}</title><link rel="stylesheet" href="{{ "site.css" | absURL }}">${SCRIPT}
<h1>{{ .Title }}</h1>{{ .Content }}<footer>{{ now.UnixNano }}</footer>`,
      "layouts/_shortcodes/price.html": "{{ float (.Get 0) }}",
      "content/menu.md": '---\ntitle: Menu\n---\n\nTea is {{< price "3" >}}.\n',
      "static/site.css": "h1 { letter-spacing: 3px }",
      "content/hours.md": '---\ntitle: Hours\n---\n\nWe close at two. [Our team]({{< ref "team.md" >}})\n',
      "content/team.md": "---\ntitle: Team\n---\n\nWe are three.\n",
    },
  },
  {
    name: "MkDocs",
    contentDirectory: "docs",
    breakingText: "TODO",
    logPattern: /hours\.md is unfinished/,
    files: {
      "mkdocs.yml": `site_name: Shop
site_url: https://example.com/base/
theme: { name: material, font: false }
extra_css: [site.css]
hooks: [check.py]
`,
      "check.py": 'def on_page_markdown(text, page, **_):\n    assert "TODO" not in text, f"{page.file.src_uri} is unfinished"\n',
      "docs/site.css": "h1 { letter-spacing: 3px !important }",
      "docs/index.md": "# Home\n",
      "docs/hours.md": `# Hours\n\nWe close at two. [Our team](team.md)\n\n${SCRIPT}\n`,
      "docs/team.md": "# Team\n\nWe are three.\n",
    },
  },
];

function runGit(directory: string, ...args: string[]): string {
  return run("git", ["-c", "user.name=Colleague", "-c", "user.email=colleague@example.com", ...args], { cwd: directory }).trim();
}

/** A bare repository with `files`, and a clone each for Mandate and a colleague. */
function createRepositories(t: TestContext, files: Files): { origin: string; project: string; colleague: string } {
  const parent = scratch(t);
  const [origin, project, colleague] = ["origin.git", "project", "colleague"].map((name) => join(parent, name));
  runGit(parent, "init", "--bare", "--initial-branch=main", origin);
  runGit(parent, "clone", origin, project);
  writeFiles(project, files);
  runGit(project, "add", ".");
  runGit(project, "commit", "--message=Start");
  runGit(project, "push", "--set-upstream", "origin", "HEAD:main");
  runGit(parent, "clone", origin, colleague);
  return { origin, project, colleague };
}

async function replaceInHours(client: Client, old: string, replacement: string): Promise<Result> {
  const { revision } = await call(client, "get_page", { path: "/hours" });
  return call(client, "edit_page", { path: "/hours", revision, replace: [{ field: "body", old, new: replacement }] });
}

for (const { name, contentDirectory, breakingText, logPattern, files } of SAMPLES) {
  test(`${name}: an agent repairs its build, and an editor previews and publishes a commit`, async (t) => {
    const { origin, project, colleague } = createRepositories(t, files);
    const install = new Install(t, { PATH: `${CONDA_PROGRAMS}:${process.env.PATH}` });
    install.addUser(EMAIL, "editor");
    install.addUser("admin@example.com", "admin");
    const firstRun = await start(t, MANDATE, ["serve", "."], install.env, project);
    const settings = await until("the suggested settings", () => firstRun.stdout().match(/MANDATE_\w+=.+/g));
    await firstRun.stop();
    writeFiles(project, { ".env": settings.join("\n") });
    const server = await start(t, MANDATE, ["serve", "."], install.env, project);
    assert.match(run(MANDATE, ["check"], { cwd: project, env: { ...install.env, MANDATE_LISTEN: new URL(server.url).host } }), /branch main/);

    const page = await openPage(t);
    const { client } = await connectAgent(t, server.url, page, { email: EMAIL });
    await call(client, "start_changes", { title: "Close later" });
    const staged = await replaceInHours(client, "two.", `four. ${breakingText}`);
    const failed = (await call(client, "check_changes")).build;
    assert.equal(failed.state, "failed");
    assert.match(failed.log, logPattern);
    await page.goto(staged.review_url);
    await inspect(page, `build-failed-${name}`);

    await replaceInHours(client, ` ${breakingText}`, "");
    const passed = (await call(client, "check_changes")).build;
    assert.deepEqual([passed.state, passed.changed_urls, passed.broken_links], ["passed", ["/base/hours/"], []]);
    await page.goto(staged.review_url);
    await inspect(page, `build-passed-${name}`);
    const [preview] = await Promise.all([page.context().waitForEvent("page"), page.getByRole("link", { name: "Preview" }).click()]);
    await preview.getByText("We close at four.").waitFor();
    await preview.waitForLoadState();
    assert.match(await preview.title(), /^Hours/);
    assert.equal(await preview.locator("h1").evaluate((heading) => getComputedStyle(heading).letterSpacing), "3px");
    await preview.getByRole("link", { name: "Our team" }).click();
    await preview.getByText("We are three.").waitFor();
    assert.ok(preview.url().startsWith(server.url), preview.url());

    writeFiles(colleague, { [`${contentDirectory}/team.md`]: "---\ntitle: Team\n---\n\nWe are four.\n" });
    runGit(colleague, "commit", "--all", "--message=Count the team");
    runGit(colleague, "push");
    await press(page, "Publish");
    await until("the push", async () => (await page.goto(staged.review_url)) && page.getByText("Pushed", { exact: true }).count(), 60);
    assert.equal(runGit(origin, "log", "--format=%ae %s"), `${EMAIL} Close later\ncolleague@example.com Count the team\ncolleague@example.com Start`);
    assert.equal(runGit(origin, "show", "--format=", "--name-only"), `${contentDirectory}/hours.md`);
    assert.equal(runGit(origin, "log", "-1", "--format=%(trailers:key=Change-set,valueonly)"), staged.change_set);
    await until("the colleague's text", async () => (await call(client, "get_page", { path: "/team" })).fields.body.includes("four"));
  });
}

test("after kill -9 in any of git's hooks, there is exactly one commit", async (t) => {
  const { origin, project } = createRepositories(t, SAMPLES[0].files);
  const install = new Install(t, { MANDATE_SYNC_DIR: project, MANDATE_GIT_MODE: "push" });
  install.addUser(EMAIL, "editor");
  let server = await install.serve();
  const page = await openPage(t);
  const { client } = await connectAgent(t, server.url, page, { email: EMAIL });
  const subjects = ["Start"];
  let closingTime = "two";
  for (const hookName of ["pre-commit", "commit-msg", "post-commit", "pre-push"]) {
    const hook = `.git/hooks/${hookName}`;
    writeFiles(project, { [hook]: `#!/bin/sh\nrm "$0"\nkill -9 ${server.process.pid}\n` });
    chmodSync(join(project, hook), 0o755);
    await call(client, "start_changes", { title: hookName });
    const staged = await replaceInHours(client, closingTime, hookName);
    closingTime = hookName;
    await page.goto(staged.review_url);
    await page.getByRole("button", { name: "Publish", exact: true }).click({ noWaitAfter: true });
    await until(`${hookName} to kill the server`, () => server.process.signalCode);

    server = await install.serve({ MANDATE_LISTEN: new URL(server.url).host });
    await until("the push", async () => (await page.goto(staged.review_url)) && page.getByText("Pushed", { exact: true }).count(), 60);
    subjects.unshift(hookName);
    assert.equal(runGit(origin, "log", "--format=%s"), subjects.join("\n"));
    assert.equal(runGit(project, "status", "--porcelain"), "");
  }
});
