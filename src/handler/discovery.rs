//! Finds the items that the macros declared, anywhere in the program.

use super::Item;
use crate::error::{Error, Result};

/// What a macro leaves for discovery. The item itself is built with its server.
pub struct Declaration {
    /// The module that it is in.
    pub module: &'static str,
    /// The file, line and column of its attribute.
    pub place: &'static str,
    /// Builds it.
    pub build: fn() -> Item,
}

inventory::collect!(Declaration);

/// The items declared in `roots` (or anywhere, if `None`) that are also in `limits`, unless that is empty.
pub(crate) fn discover_items(
    roots: Option<&[String]>,
    limits: &[String],
) -> Result<impl Iterator<Item = Item> + use<>> {
    fn is_in(module: &str, paths: &[impl AsRef<str>]) -> bool {
        let is_descendant = |rest: &str| rest.is_empty() || rest.starts_with("::");
        paths.iter().any(|path| module.strip_prefix(path.as_ref()).is_some_and(is_descendant))
    }
    let has_items = |path: &&String| {
        inventory::iter::<Declaration>().any(|declaration| is_in(declaration.module, &[path]))
    };
    if let Some(path) = limits.iter().find(|path| !has_items(path)) {
        return Err(Error::invalid(format!(
            "MCP_DISCOVERY_PATHS names `{path}`, which declares no tool, resource or prompt. Give module paths, such as `shop::orders`."
        )));
    }
    let is_under_roots = |module| roots.is_none_or(|roots| is_in(module, roots));
    let mut found: Vec<_> = inventory::iter::<Declaration>()
        .filter(|declared| {
            is_under_roots(declared.module) && (limits.is_empty() || is_in(declared.module, limits))
        })
        .collect();
    // The linker's order changes from build to build.
    found.sort_by_key(|declared| declared.place);
    Ok(found.into_iter().map(|declared| (declared.build)()))
}
