// Runs the real site generators, and reads what they built.

import assert from "node:assert/strict";
import { cpSync, existsSync, globSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";

import { ROOT, run } from "./process.ts";

export type GeneratorName = "hugo" | "jekyll" | "mkdocs" | "docusaurus" | "astro";
export type Files = Record<string, string | Buffer>;

export const CONDA_PROGRAMS = join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "mandate-ci/generators/bin");
const NODE_MODULES = join(ROOT, "tests/outside/generators/node_modules");
const ORIGIN = "https://example.com";

export function writeFiles(root: string, files: Files): void {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
}

/** Builds a copy of `root` beside the installed packages, since Astro cannot use them through a symbolic link. */
function runNodeGenerator(root: string, output: string, program: string, args: string[]): void {
  const copy = mkdtempSync(join(NODE_MODULES, "../build-"));
  try {
    cpSync(root, copy, { recursive: true });
    const env = { ASTRO_TELEMETRY_DISABLED: "1", NO_UPDATE_NOTIFIER: "1", DOCUSAURUS_NO_PERSISTENT_CACHE: "true" };
    run(join(NODE_MODULES, ".bin", program), args, { cwd: copy, env });
    cpSync(join(copy, "built"), output, { recursive: true });
  } finally {
    rmSync(copy, { recursive: true });
  }
}

const BUILDERS: Record<GeneratorName, (root: string, output: string) => unknown> = {
  hugo: (root, output) => run(join(CONDA_PROGRAMS, "hugo"), ["--destination", output], { cwd: root }),
  jekyll: (root, output) => run("jekyll", ["build", "--strict_front_matter", "--destination", output], { cwd: root }),
  mkdocs: (root, output) => run(join(CONDA_PROGRAMS, "mkdocs"), ["build", "--site-dir", output], { cwd: root }),
  docusaurus: (root, output) => runNodeGenerator(root, output, "docusaurus", ["build", "--no-minify", "--out-dir", "built"]),
  astro: (root, output) => runNodeGenerator(root, output, "astro", ["build", "--outDir", "built"]),
};

/** The output of one build, which is served below `basePath`. */
export class BuiltSite {
  readonly directory: string;
  readonly basePath: string;

  /** Builds the project at `root`, which must succeed. */
  constructor(generator: GeneratorName, root: string, basePath: string) {
    this.directory = join(root, "built");
    this.basePath = basePath;
    BUILDERS[generator](root, this.directory);
  }

  /** The file that a web server sends for `url`. */
  findFile(url: string): string | undefined {
    if (!`${url}/`.startsWith(this.basePath)) return undefined;
    const path = join(this.directory, decodeURIComponent(url.slice(this.basePath.length)));
    return [path, join(path, "index.html"), `${path}.html`].find((file) => existsSync(file) && statSync(file).isFile());
  }

  readPage(url: string): string {
    const file = this.findFile(url);
    assert.ok(file, `nothing is built at ${url}`);
    return readFileSync(file, "utf8");
  }

  listPageUrls(): string[] {
    return globSync("**/*.html", { cwd: this.directory }).map((name) => this.basePath + name.replace(/(^|\/)index\.html$/, "$1"));
  }

  /** The local targets of the links and images on all pages that reach no file, each as it is written on one of them. */
  findBrokenLinks(): Map<string, string> {
    const broken = new Map<string, string>();
    for (const url of this.listPageUrls()) {
      const targets = this.readPage(url).matchAll(/<(?:a|img)\b[^>]*? (?:href|src)=(?:"([^"]*)"|([^\s">]+))/g);
      for (const [, quoted, bare] of targets) {
        // MkDocs writes an email link in character references.
        const written = (quoted ?? bare).replace(/&#(\d+);/g, (_, code) => String.fromCodePoint(Number(code)));
        const target = URL.parse(written, ORIGIN + url);
        if (target?.origin === ORIGIN && this.findFile(target.pathname) === undefined) broken.set(target.pathname, written);
      }
    }
    return broken;
  }
}
