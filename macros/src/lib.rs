//! The attributes of [`mandate-mcp`](https://docs.rs/mandate-mcp), which re-exports them with examples.

mod expand;
mod options;

use options::Kind;
use proc_macro::TokenStream;

/// Declares a function as a tool. Its doc comment is the description.
///
/// | Option | Meaning |
/// |---|---|
/// | `name = "…"`, `title = "…"` | The name, if not the function's, and the name that people see. |
/// | `permission = "…"` | Only callers who have it see and use the tool. |
/// | `signed_in` | Keeps it from anonymous callers. |
/// | `read_only`, `destructive`, `idempotent` | Hints for clients. |
/// | `task`, `task_only` | Runs it as a task, where the client can, or always. |
/// | `review`, `review = "…"` | Holds each call until someone with the tool's permission, or this one, approves. |
/// | `summary = expression` | What the approver reads. It can use the parameters, `?` and `.await`. |
/// | `input_schema = expression` | A JSON Schema to list in place of the derived one. |
/// | `inline` | Runs a quick sync function on the HTTP worker, and not on the blocking pool. |
/// | `manual` | Leaves it out of discovery. |
///
/// The function stays as it is. Beside it comes `NAME_tool()`, which returns the `Tool`.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, function: TokenStream) -> TokenStream {
    expand::expand_attribute(Kind::Tool, options.into(), function.into()).into()
}

/// Declares a function as a resource. Its doc comment is the description.
///
/// `uri = "…"` is required. The variables of a template are the function's arguments. The other
/// options are `mime_type = "…"`, `cache_seconds = 60`, `complete = function`, and `name`, `title`,
/// `permission`, `signed_in`, `inline` and `manual` as for a tool.
///
/// The function stays as it is. Beside it comes `NAME_resource()`, which returns the `Resource`.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, function: TokenStream) -> TokenStream {
    expand::expand_attribute(Kind::Resource, options.into(), function.into()).into()
}

/// Declares a function as a prompt. Its doc comment is the description.
///
/// The options are `complete = function`, and `name`, `title`, `permission`, `signed_in`, `inline`
/// and `manual` as for a tool.
///
/// The function stays as it is. Beside it comes `NAME_prompt()`, which returns the `Prompt`.
#[proc_macro_attribute]
pub fn prompt(options: TokenStream, function: TokenStream) -> TokenStream {
    expand::expand_attribute(Kind::Prompt, options.into(), function.into()).into()
}
