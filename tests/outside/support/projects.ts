// A project for each generator, whose pages link to each other in every form that the generator has.

import { cpSync, globSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";

import { type Files, type GeneratorName, writeFiles } from "./generators.ts";
import { realSite } from "./process.ts";

export interface Project {
  name: string;
  generator: GeneratorName;
  basePath: string;
  /** The pages' URLs at which the unchanged site has a redirect, by its own template or alias. */
  redirectingUrls?: string[];
  /** Writes the project into the empty directory `root`. */
  create: (root: string) => void;
}

const IMAGE = Buffer.from("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==", "base64");
const HUGO_TEMPLATE = "<h1>{{ .Title }}</h1>{{ .Content }}";
const HUGO_LAYOUTS = { "layouts/single.html": HUGO_TEMPLATE, "layouts/list.html": HUGO_TEMPLATE };

const formatPage = (title: string, body: string, keys = ""): string => `---\ntitle: ${title}\n${keys}---\n\n${body}\n`;

function defineSample(generator: GeneratorName, basePath: string, files: Files): Project {
  return { name: `a ${generator} project`, generator, basePath, create: (root) => writeFiles(root, files) };
}

const HUGO = defineSample("hugo", "/base/", {
  ...HUGO_LAYOUTS,
  "hugo.toml": `baseURL = "https://example.com/base/"
[permalinks.page]
posts = "/:year/:slug/"
[languages.en]
weight = 1
[languages.de]
weight = 2
[markup.goldmark.renderer]
unsafe = true
`,
  "content/_index.md": formatPage("Home", '[a]({{< ref "about" >}}) [b]({{< relref "install.md" >}}) [c](/base/2024/first-post/)'),
  "content/about.md": formatPage("About", '[a]({{< ref "/guide/usage#top" >}}) [b](../guide/install/) <a href="/base/contact-us/">c</a>'),
  "content/about.de.md": formatPage("Info", '[a]({{< ref path="/guide/install" lang="en" >}})'),
  "content/contact.md": formatPage("Contact", "[a](https://example.com/base/about/)", "url: /contact-us/\n"),
  "content/guide/_index.md": formatPage("Guide", '[a](install/) [b]({{< ref "usage.md" >}})'),
  "content/guide/install.md": formatPage("Install", "[a](../how-to/) [b][r]\n\n[r]: /base/guide/my-trip/"),
  "content/guide/usage.md": formatPage("Usage", '[a]({{% ref "../about.md" %}}) ![b](/base/guide/my-trip/map.png)', "slug: how-to\n"),
  "content/guide/My Trip/index.md": formatPage("Trip", "![a](map.png) [b](../install/)"),
  "content/guide/My Trip/map.png": IMAGE,
  "content/posts/_index.md": formatPage("Posts", '[a]({{< ref "hello" >}})'),
  "content/posts/hello.md": formatPage("First post", "[a](/base/guide/)", "date: 2024-03-01\n"),
});

const JEKYLL = defineSample("jekyll", "/base/", {
  "_config.yml": "baseurl: /base\nexclude: [built]\nplugins: [jekyll-redirect-from]\ncollections:\n  notes:\n    output: true\n",
  "_layouts/default.html": "<h1>{{ page.title | escape }}</h1>{{ content }}",
  ...Object.fromEntries(
    [
      ["index", "Home", "[a]({% link about.md %}) [d]({{ site.baseurl }}/about.html) [b](/base/about.html) [c](guide/install.html)"],
      ["about", "About", "[a]({% post_url 2024-03-01-hello %}) [b]({{ '/contact-us/' | relative_url }}) [c]({% link _notes/one.md %})"],
      ["contact", "Contact", "[a](../about.html)", "permalink: /contact-us/\n"],
      ["guide/index", "Guide", '[a](install) <a href="{{ site.baseurl }}/guide/usage.html">b</a>'],
      ["guide/install", "Install", "[a](usage.html#top) ![b](map.png) [c](./)"],
      ["guide/usage", "Usage", "[a]({% link guide/install.md %}) [b](/base/news/2024/03/01/hello.html)"],
      ["_notes/one", "One", "[a](/base/guide/)"],
      ["_posts/2024-03-01-hello", "Hello", "[a]({% link guide/usage.md %})", "category: news\n"],
    ].map(([name, title, body, keys = ""]) => [`${name}.md`, formatPage(title, body, `layout: default\n${keys}`)]),
  ),
  "guide/map.png": IMAGE,
});

const MKDOCS = defineSample("mkdocs", "/base/", {
  "mkdocs.yml": `site_name: Sample # stays
site_url: https://example.com/base/
strict: true
theme:
  name: material
  font: false
plugins:
  - blog
  - redirects
markdown_extensions:
  - admonition
  - attr_list
  - pymdownx.snippets
  - pymdownx.emoji:
      emoji_index: !!python/name:material.extensions.emoji.twemoji
nav:
  - index.md
  - About: about.md
  - Guide:
      - guide/README.md
      - Install: guide/install.md
      - guide/usage.md
  - Blog:
      - blog/index.md
`,
  "docs/index.md": "# Home\n\n[a](about.md) [b](guide/README.md) [c](blog/posts/hello.md)\n",
  "docs/about.md": '# About\n\n!!! note\n\n    [a](guide/install.md#install)\n\n<a href="../guide/usage/">b</a>\n',
  "docs/guide/README.md": "# Guide\n\n[a](./install.md) [b][r]\n\n[r]: usage.md\n",
  "docs/guide/install.md": "# Install\n\n![a](map.png) [b](../about.md) [c](/base/guide/usage/)\n",
  "docs/guide/usage.md": "# Usage\n\n[a](../index.md) [b](<two words.md>)\n",
  "docs/guide/two words.md": "# Two words\n\n[a](usage.md)\n",
  "docs/guide/map.png": IMAGE,
  "docs/blog/index.md": "# Blog\n",
  "docs/blog/posts/hello.md": "---\ndate: 2024-03-01\n---\n\n# Hello, world\n\n[a](../../about.md)\n",
});

const DOCUSAURUS = defineSample("docusaurus", "/base/", {
  "package.json": "{}",
  "docusaurus.config.js": `export default {
  title: "Sample",
  url: "https://example.com",
  baseUrl: "/base/",
  future: { v4: { removeLegacyPostBuildHeadAttribute: true }, faster: true },
  presets: [["classic", { docs: { sidebarPath: "./sidebars.js" }, blog: false }]],
};
`,
  "sidebars.js": 'export default { docs: ["intro", { type: "autogenerated", dirName: "." }] };\n',
  "src/pages/index.md": "[a](/docs/intro)\n",
  "src/components/Note.js": "export default ({ children }) => <aside>{children}</aside>;\n",
  "docs/intro.md": "# Intro\n\n[a](./about.md) [b](01-guide/02-install.md) [c](/docs/guide/how-to)\n",
  "docs/about.md": "# About {#top}\n\n<!-- a comment -->\n\n[a](guide/install) [b](/01-guide/index.md) [c](./contact.mdx)\n",
  "docs/contact.mdx": formatPage("Contact", 'import Part from "./_part.mdx";\nimport Note from "../src/components/Note";\n\n<Note>[a](about.md)</Note>\n\n<Part />', "slug: /contact-us\n"),
  "docs/_part.mdx": "Shared text\n",
  "docs/01-guide/index.md": "# Guide\n\n[a](./02-install.md) [b](usage.md)\n",
  "docs/01-guide/02-install.md": "# Install\n\n![a](./map.png) [b](../about.md#top) [c](about.md)\n",
  "docs/01-guide/usage.md": formatPage("Usage", ":::note\n\n[a](@site/docs/about.md)\n\n:::", "id: how-to\npagination_next: about\n"),
  "docs/01-guide/map.png": IMAGE,
});

const ASTRO = defineSample("astro", "/base/", {
  "package.json": '{ "type": "module", "dependencies": { "@astrojs/starlight": "*", "astro": "*" } }',
  "astro.config.mjs": `import starlight from "@astrojs/starlight";
import { defineConfig, passthroughImageService } from "astro/config";

export default defineConfig({
  site: "https://example.com",
  base: "/base",
  cacheDir: "./.cache",
  image: { service: passthroughImageService() },
  integrations: [
    starlight({ title: "Sample", pagefind: false, locales: { root: { label: "English", lang: "en" }, de: { label: "Deutsch" } } }),
  ],
});
`,
  "src/content.config.ts": `import { docsLoader } from "@astrojs/starlight/loaders";
import { docsSchema } from "@astrojs/starlight/schema";
import { defineCollection } from "astro:content";

export const collections = { docs: defineCollection({ loader: docsLoader(), schema: docsSchema() }) };
`,
  "src/assets/logo.png": IMAGE,
  "src/components/Note.astro": "<aside><slot /></aside>\n",
  "src/content/docs/index.md": formatPage("Home", "[a](/base/about/) [b](/base/guide/install/)"),
  "src/content/docs/about.mdx": formatPage("About", 'import Note from "../../components/Note.astro";\n\n<Note>[a](/base/guide/how-to/)</Note>\n\n![b](../../assets/logo.png)'),
  "src/content/docs/de/about.md": formatPage("Info", "[a](/base/de/guide/install/) ![b](../../../assets/logo.png)"),
  "src/content/docs/guide/index.md": formatPage("Guide", "[a](/base/guide/two-words/)"),
  "src/content/docs/guide/install.md": formatPage("Install", "![a](./map.png) [b](../two-words/)"),
  "src/content/docs/guide/usage.md": formatPage("Usage", '<a href="/base/guide/">a</a>', "slug: guide/how-to\n"),
  "src/content/docs/guide/Two Words.md": formatPage("Two words", "[a](/base/about/#top)"),
  "src/content/docs/guide/map.png": IMAGE,
});

/** Hugo's own docs, with a shortcode that prints nothing for each one that they use. */
function createHugoDocs(root: string): void {
  cpSync(realSite("hugo-docs/content"), join(root, "content"), { recursive: true });
  // These fetch their pages from the network.
  globSync(join(root, "content/**/*.gotmpl")).forEach((file) => rmSync(file));
  const text = globSync(join(root, "content/**/*.md")).map((file) => readFileSync(file, "utf8")).join("");
  const files: Files = { ...HUGO_LAYOUTS, "hugo.toml": 'baseURL = "https://example.com/"\n[security]\nenableInlineShortcodes = true\n' };
  for (const [, name] of text.matchAll(/\{\{[<%] *([a-z][\w-]*)[\s/>%]/g)) {
    const isPaired = new RegExp(`\\{\\{[<%] */ *${name} `).test(text);
    files[`layouts/_shortcodes/${name}.html`] ??= isPaired ? "{{ if .Inner }}{{ end }}" : "";
  }
  writeFiles(root, files);
}

/** Material's own docs, without the hooks and the plugin that are not part of them. */
function createMaterialDocs(root: string): void {
  cpSync(realSite("mkdocs-material"), root, { recursive: true });
  const config = readFileSync(join(root, "mkdocs.yml"), "utf8")
    .replace(/ {2}- minify:\n.*\n/, "  - redirects\n")
    .replace("  - blog\n", "  - blog:\n      authors: false\n")
    .replace(/^hooks:\n( .*\n)+/m, "")
    .replace(/^ {2}custom_dir:.*\n/m, "")
    .replace(/^site_url:.*/m, "site_url: https://example.com/");
  writeFiles(root, { "mkdocs.yml": config });
  const home = readFileSync(join(root, "docs/index.md"), "utf8");
  writeFiles(root, { "docs/index.md": home.replace(/^template:.*\n/m, "") });
}

export const PROJECTS: Project[] = [
  HUGO,
  JEKYLL,
  MKDOCS,
  DOCUSAURUS,
  ASTRO,
  { name: "hugo-docs", generator: "hugo", basePath: "/", redirectingUrls: ["/functions/time/"], create: createHugoDocs },
  { name: "mkdocs-material", generator: "mkdocs", basePath: "/", redirectingUrls: ["/insiders/"], create: createMaterialDocs },
];
