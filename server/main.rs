//! The `mandate` program: a content store and its Panel, built on the library like any other host.

mod accounts;
mod app;
mod backup;
mod build;
mod cli;
mod config;
mod content;
mod file_stamp;
mod filesystem;
mod generators;
mod git;
mod git_command;
mod http_client;
mod panel;
mod permissions;
mod process;
mod project_tree;
mod public_site;
#[cfg(test)]
mod tests;
mod text_io;
mod tools;
mod webhooks;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
