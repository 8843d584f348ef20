//! Parses an attribute's options.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{Error, Expr, Ident, LitStr, Result, Token, meta::ParseNestedMeta, parse::Parser};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Tool,
    Resource,
    Prompt,
}

impl Kind {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Resource => "resource",
            Self::Prompt => "prompt",
        }
    }

    /// The options, as they are written.
    fn options(self) -> Vec<&'static str> {
        let specific: &[_] = match self {
            Self::Tool => &[
                "read_only",
                "destructive",
                "idempotent",
                "task",
                "task_only",
                "review",
                "summary = …",
                "input_schema = …",
            ],
            Self::Resource => &["uri = …", "mime_type = …", "cache_seconds = …", "complete = …"],
            Self::Prompt => &["complete = …"],
        };
        [&["name = …", "title = …", "permission = …", "signed_in"], specific, &["inline", "manual"]].concat()
    }
}

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) name: Option<LitStr>,
    pub(crate) uri: Option<LitStr>,
    pub(crate) summary: Option<Expr>,
    pub(crate) inline: bool,
    pub(crate) manual: bool,
    /// The other options, each as a call of the item's method of that name.
    pub(crate) setters: Vec<TokenStream>,
    given: Vec<Ident>,
    names_approver: bool,
}

impl Options {
    pub(crate) fn parse(kind: Kind, tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        syn::meta::parser(|meta| options.add(kind, &meta)).parse2(tokens)?;
        let given = |name| options.given.iter().find(|given| *given == name);
        match (given("review"), given("summary"), given("permission")) {
            (None, Some(summary), _) => {
                Err(Error::new(summary.span(), "only a held call has a summary: add `review`"))
            }
            (Some(review), _, None) if !options.names_approver => Err(Error::new(
                review.span(),
                "say who approves: write `review = \"a:permission\"`, or give the tool a `permission`",
            )),
            _ if kind == Kind::Resource && options.uri.is_none() => Err(Error::new(
                Span::call_site(),
                "a resource needs a URI: write `#[resource(uri = \"app://…\")]`",
            )),
            _ => Ok(options),
        }
    }

    fn add(&mut self, kind: Kind, meta: &ParseNestedMeta) -> Result<()> {
        let ident = meta.path.require_ident()?;
        let known = kind.options();
        let name = ident.to_string();
        let Some(form) = known.iter().find(|form| form.split(' ').next() == Some(&name)) else {
            return Err(meta.error(format!(
                "a {} has no option `{name}`; it has: {}",
                kind.as_str(),
                known.join(", ")
            )));
        };
        let has_value = meta.input.peek(Token![=]);
        if self.given.contains(ident) {
            return Err(meta.error(format!("write `{name}` once")));
        }
        if name != "review" && has_value != form.contains('=') {
            return Err(meta.error(format!("write `{form}`")));
        }
        self.given.push(ident.clone());
        match name.as_str() {
            "name" => self.name = Some(meta.value()?.parse()?),
            "uri" => self.uri = Some(meta.value()?.parse()?),
            "summary" => self.summary = Some(meta.value()?.parse()?),
            "inline" => self.inline = true,
            "manual" => self.manual = true,
            _ => {
                let value: Option<Expr> = has_value.then(|| meta.value()?.parse()).transpose()?;
                self.names_approver |= name == "review" && has_value;
                self.setters.push(match (name.as_str(), value) {
                    ("review", Some(by)) => {
                        quote!(.review(::core::option::Option::Some(::core::convert::Into::into(#by))))
                    }
                    ("review", None) => quote!(.review(::core::option::Option::None)),
                    (_, value) => quote!(.#ident(#value)),
                });
            }
        }
        Ok(())
    }
}
