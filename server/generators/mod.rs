//! The site generators. Each directory implements two traits and registers both by name: `Generator`, the rules for
//! a page, and `ProjectReader`, which finds a project on disk and reads its configuration.

mod astro;
mod docusaurus;
mod hugo;
mod jekyll;
pub(crate) mod kirby;
mod mkdocs;
mod plain;
mod shared;
mod zola;
