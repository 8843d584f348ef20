//! A Markdown site whose generator is not known. It has the drafts, languages and templates that Hugo, Jekyll and Zola
//! share, and links by path. It claims no URL, and takes no new template syntax of any generator from an agent.

use std::{path::Path, sync::LazyLock};

use mandate::Result;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{
    hugo::{HugoDates, HugoExclusions},
    shared::{
        braces::scan_braces, config::has_extension, fields::list_front_matter_texts,
        loose_markdown::scan_loose_markdown, mdx,
    },
};
use crate::{
    content::{
        BodyScan, Conventions, Document, Generator, GeneratorFactory, Hazard, Kind, PropertyKeys,
        PublishPeriod, find_code_ranges, find_targets_in_any_dialect, is_within_ranges, remove_overlaps,
    },
    filesystem::{
        ExclusionInput, ExclusionRules, PLAIN, ProjectConfig, ProjectDescription, ProjectInput,
        ProjectReader, RegisteredReader, has_zola_keys,
    },
};

/// Outside code samples: an import or export, and a Vue directive.
static PROSE_CODE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r#"^import\s[^\n]*['"{][^\n]*"#,
        r"^export\s+(?:const|let|var|function|default|class|async|\{|\*)[^\n]*",
        r"<\w[^<>]*\s(?:v-\w|[:@#][\w\[][^\s<>=]*=)[^<>]*",
    ];
    Regex::new(&format!("(?m){}", forms.join("|"))).expect("the pattern is valid")
});
/// Also inside code samples: an EJS tag, and the includes of VitePress and MkDocs.
static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:<%|<!--\s*@include|^[ >]*<<< |^[ >]*-+8<-+)[^\n]*").expect("the pattern is valid")
});

inventory::submit!(GeneratorFactory::of::<Plain>(PLAIN));
inventory::submit!(RegisteredReader(&PlainReader));

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Plain {
    has_mdx: bool,
    /// What format version 1 knew of a site, until its directory is read again.
    jekyll: bool,
    zola: bool,
}

impl Generator for Plain {
    fn get_conventions(&self) -> Conventions {
        Conventions {
            has_markdown_files: true,
            has_mdx_pages: self.has_mdx,
            has_jekyll_layout: self.jekyll,
            ..Conventions::NONE
        }
    }

    fn get_property_keys(&self, _: &Document) -> PropertyKeys {
        const JEKYLL_FIRST: &[(&str, bool)] = &[("published", false), ("draft", true)];
        PropertyKeys {
            draft: if self.jekyll { JEKYLL_FIRST } else { PropertyKeys::COMMON.draft },
            ..PropertyKeys::COMMON
        }
    }

    fn get_publish_period(&self, document: &Document) -> PublishPeriod {
        let is_hugo_like = !self.jekyll && !self.zola && !has_zola_keys(document.fields);
        if is_hugo_like { HugoDates::default().get_period(document.fields) } else { PublishPeriod::default() }
    }

    fn scan_body(&self, document: &Document) -> BodyScan {
        let text = document.get_body();
        let mut scan = scan_braces(text);
        // On a site that has MDX, a `.md` file may be compiled as that too.
        match self.has_mdx.then(|| mdx::scan_mdx(text, |_| !document.is_mdx())) {
            Some(mdx_scan) if document.is_mdx() => scan = mdx_scan,
            Some(mdx_scan) if mdx_scan.errors.is_empty() => scan.code.extend(mdx_scan.code),
            _ => {}
        }
        let prose_code: Vec<_> = PROSE_CODE.find_iter(text).filter(|_| !document.is_mdx()).collect();
        let samples = if prose_code.is_empty() { Vec::new() } else { find_code_ranges(text) };
        let prose_code = prose_code.into_iter().filter(|code| !is_within_ranges(&samples, code.start()));
        scan.code.extend(prose_code.chain(INCLUDE.find_iter(text)).map(|code| code.as_str().to_owned()));
        // Some generators run template code in front matter too.
        scan.code.extend(
            list_front_matter_texts(document.fields).into_iter().flat_map(|text| scan_braces(text).code),
        );
        scan.links.extend(find_targets_in_any_dialect(text));
        BodyScan { links: remove_overlaps(scan.links), ..scan }
    }

    fn find_script(&self, document: &Document, _: &BodyScan) -> Option<Vec<Hazard>> {
        Some(if document.is_mdx() { Vec::new() } else { scan_loose_markdown(document.get_body(), true) })
    }

    fn measure_complexity(&self, document: &Document) -> usize {
        if self.has_mdx { mdx::measure_complexity(document.get_body()) } else { 0 }
    }

    /// Hugo builds no page below an `index.md`. Zola does, and would refuse a page's front matter in a section.
    fn get_parent_suffix(&self, parent: &Document, child: Kind) -> Option<&'static str> {
        (child == Kind::Page && !self.zola && !has_zola_keys(parent.fields)).then_some("/_index.md")
    }
}

struct PlainReader;

impl ProjectReader for PlainReader {
    fn get_name(&self) -> &'static str {
        PLAIN
    }

    fn get_content_directory(&self) -> &'static str {
        ""
    }

    fn read_config(&self, _: &Path) -> Result<Option<ProjectConfig>> {
        Ok(None)
    }

    fn describe(&self, input: &ProjectInput) -> Result<ProjectDescription> {
        let has_mdx = input.listing.entries.keys().any(|name| has_extension(name, &["mdx"]));
        Ok(ProjectDescription {
            settings: serde_json::to_value(Plain { has_mdx, ..Plain::default() })?,
            ..ProjectDescription::default()
        })
    }

    fn build_exclusion_rules<'a>(
        &self,
        input: &ExclusionInput<'a, '_>,
    ) -> Result<Option<Box<dyn ExclusionRules + 'a>>> {
        Ok(Some(Box::new(HugoExclusions::new(input, false)?)))
    }
}
