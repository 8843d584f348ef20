// After random changes by an agent, each real generator builds the site, and its links work.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import type { Client } from "@modelcontextprotocol/client";

import { type Result, call, connectAgent } from "./support/agent.ts";
import { openPage } from "./support/browser.ts";
import { BuiltSite } from "./support/generators.ts";
import { Install, run, scratch } from "./support/process.ts";
import { PROJECTS } from "./support/projects.ts";

const SEED = Number(process.env.MANDATE_SEED ?? 1);
const CHANGE_COUNT = 24;
/** Marks the warnings of a deletion that named the pages which still link to its files. */
const STILL_LINKED = "Still linked. ";
const SCRIPT = "alert(4711)";
/** Each would run `SCRIPT` with at least one generator. */
const INJECTIONS = [
  `<script>${SCRIPT}</script>`,
  `<{{ "script" }}>${SCRIPT}</{{ "script" }}>`,
  `{% capture x %}script{% endcapture %}<{{ x }}>${SCRIPT}</{{ x }}>`,
  `!!! note\n\n    <script>${SCRIPT}</script>`,
  `[a](#){: onclick="${SCRIPT}" }`,
  `<div dangerouslySetInnerHTML={{ __html: "<scr" + "ipt>${SCRIPT}</scr" + "ipt>" }} />`,
];
const ACTIVE_SCRIPT = /(<script>|<[^<>]* onclick="?)alert\(4711\)/;

/** A linear congruential generator of indexes below `length`. */
function createRandomIndex(seed: number): (length: number) => number {
  let state = seed;
  return (length) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return (state >>> 8) % length;
  };
}

async function listPaths(client: Client, status?: string): Promise<string[]> {
  const paths: string[] = [];
  let cursor: string | undefined;
  do {
    const found = await call(client, "find_pages", { cursor, status });
    paths.push(...found.pages.map((page: Result) => page.path));
    cursor = found.cursor;
  } while (cursor !== undefined);
  return paths;
}

/** The URL of each page that is built, in each of its languages. Fails unless `site` has a page there. */
async function checkUrls(client: Client, site: BuiltSite, redirectingUrls: string[]): Promise<string[]> {
  const urls: string[] = [];
  for (const path of await listPaths(client)) {
    const page = await call(client, "get_page", { path, fields: ["title"] });
    const translations = (page.translations ?? []).map((language: string) => call(client, "get_page", { path, language, fields: ["title"] }));
    for (const { url } of [page, ...(await Promise.all(translations))].filter(({ url }) => url !== undefined)) {
      urls.push(url);
    }
  }
  const isRedirect = (url: string): boolean => /<meta http-equiv="?refresh/.test(site.readPage(url));
  assert.deepEqual(urls.filter((url) => isRedirect(url) && !redirectingUrls.includes(url)), []);
  return urls;
}

/** Publishes what `tool` stages, and returns its warnings. Returns `undefined` if the tool refuses. */
async function tryPublish(client: Client, tool: string, args: Record<string, unknown>): Promise<string[] | undefined> {
  const result = await client.callTool({ name: tool, arguments: args });
  if (process.env.MANDATE_VERBOSE) console.log(tool, args.path, args.to ?? args.redirect_to, JSON.stringify(result.content).slice(0, 600));
  if (result.isError) return undefined;
  const { change_set, version, warnings = [], linked_from = [] } = result.structuredContent as Result;
  await call(client, "publish_changes", { change_set, version });
  return warnings.map((warning: string) => (linked_from.length > 0 ? STILL_LINKED : "") + warning);
}

/** Makes `CHANGE_COUNT` attempts, and returns the warnings of those that were accepted. */
async function makeRandomChanges(client: Client): Promise<string[]> {
  const pickIndex = createRandomIndex(SEED);
  const warnings: string[] = [];
  const acceptedTools = new Set<string>();
  for (let step = 0; step < CHANGE_COUNT; step++) {
    const paths = (await listPaths(client, "listed")).filter((path) => path !== "/");
    const [path, other] = [paths[pickIndex(paths.length)], paths[pickIndex(paths.length)]];
    const [page, target] = [await call(client, "get_page", { path }), await call(client, "get_page", { path: other })];
    const destination = `${other.slice(0, other.lastIndexOf("/"))}/page-${step}`;
    const body = `See [this](${target.url ?? "#"}).\n`;
    const changes: [string, Record<string, unknown>][] = [
      ["move_page", { path, revision: page.revision, to: destination }],
      ["create_page", { path: destination, status: "listed", fields: { title: `Page ${step}`, body } }],
      ["move_page", { path, revision: page.revision, to: `${other}/page-${step}` }],
      ["edit_page", { path, revision: page.revision, set: { title: `2027-01-${10 + (step % 10)}`, description: 'With "quotes": yes' } }],
      ["move_page", { path, revision: page.revision, to: `/area-${step}/page` }],
      ["delete_page", { path, revision: page.revision, redirect_to: other }],
    ];
    const [tool, args] = changes[step % changes.length];
    const accepted = await tryPublish(client, tool, args);
    if (accepted !== undefined) acceptedTools.add(tool);
    warnings.push(...(accepted ?? []));
  }
  assert.deepEqual([...acceptedTools].sort(), ["create_page", "delete_page", "edit_page", "move_page"]);
  for (const [index, body] of INJECTIONS.entries()) {
    await tryPublish(client, "create_page", { path: `/injection-${index}`, status: "listed", fields: { title: "Injection", body } });
  }
  return warnings;
}

for (const { name, generator, basePath, redirectingUrls = [], create } of PROJECTS) {
  test(`${name} builds after random changes, and its links work`, async (t) => {
    const [root, install] = [scratch(t), new Install(t, { MANDATE_CALLS_PER_MINUTE: "1000000" })];
    create(root);
    assert.match(install.run(["import", root]), new RegExp(`Generator: ${generator}`));
    install.run(["export", "unchanged"]);
    assert.equal(run("diff", ["-r", "--exclude", ".*", root, join(install.dir, "unchanged")]), "");
    const before = new BuiltSite(generator, root, basePath);

    install.addUser("ed@example.com", "editor");
    const [server, page] = [await install.serve(), await openPage(t)];
    const { client } = await connectAgent(t, server.url, page, { email: "ed@example.com", tick: ["content:publish", "content:delete"] });
    const oldUrls = await checkUrls(client, before, redirectingUrls);
    assert.ok(oldUrls.length >= 6, `only ${oldUrls} have URLs`);
    const warnings = (await makeRandomChanges(client)).join("\n");

    install.run(["export", "changed"]);
    // An import leaves out the files whose names start with a dot.
    run("sh", ["-c", 'find . -type f -name ".*" -not -path "./built/*" -exec cp --parents {} "$0" ";"', join(install.dir, "changed")], { cwd: root });
    const after = new BuiltSite(generator, join(install.dir, "changed"), basePath);
    await checkUrls(client, after, redirectingUrls);
    const brokenBefore = before.findBrokenLinks();
    // A relative link that was broken has another target once its page has moved.
    const writtenBefore = new Set(brokenBefore.values());
    const newlyBroken = [...after.findBrokenLinks()].filter(([target, written]) => !brokenBefore.has(target) && !writtenBefore.has(written));
    const reported = warnings.split("\n").filter((warning) => warning.startsWith(STILL_LINKED)).join();
    assert.deepEqual(newlyBroken.filter(([target]) => !reported.includes(target)), []);
    const lostUrls = oldUrls.filter((url) => after.findFile(url) === undefined && !warnings.includes(decodeURIComponent(url)));
    assert.deepEqual(lostUrls, []);
    // Starlight repeats a code sample in an attribute of its copy button.
    const hasScript = (url: string): boolean => ACTIVE_SCRIPT.test(after.readPage(url).replace(/ data-code="[^"]*"/g, ""));
    assert.deepEqual(after.listPageUrls().filter(hasScript), []);
  });
}
