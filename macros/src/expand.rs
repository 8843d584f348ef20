//! Writes the function that builds an item, and its entry for discovery.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Attribute, Error, Expr, ExprLit, FnArg, Ident, ItemFn, Lit, LitStr, Pat, Result, ReturnType, Type,
    ext::IdentExt, spanned::Spanned,
};

use crate::options::{Kind, Options};

struct Parameter {
    pattern: Pat,
    ty: Type,
    /// Empty for a pattern that is no plain name.
    name: String,
    doc: String,
}

pub(crate) fn expand_attribute(kind: Kind, options: TokenStream, function: TokenStream) -> TokenStream {
    let Ok(mut function) = syn::parse2::<ItemFn>(function.clone()) else {
        let error = Error::new(Span::call_site(), format!("write `#[{}]` on a function", kind.as_str()));
        return TokenStream::from_iter([function, error.into_compile_error()]);
    };
    // The function is kept even after an error, so that its callers report nothing further.
    let declaration = take_parameters(&mut function)
        .and_then(|parameters| {
            generate_declaration(kind, &Options::parse(kind, options)?, &function, &parameters)
        })
        .unwrap_or_else(Error::into_compile_error);
    quote!(#function #declaration)
}

/// Reads the parameters, and removes their doc comments, which Rust does not allow there.
fn take_parameters(function: &mut ItemFn) -> Result<Vec<Parameter>> {
    let read = |input: &mut FnArg| {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(
                input,
                "write a free function, and take the value as `State<T>` in place of `self`",
            ));
        };
        let doc = extract_doc(&input.attrs);
        input.attrs.retain(|attribute| !attribute.path().is_ident("doc"));
        if let Type::Reference(_) | Type::ImplTrait(_) = &*input.ty {
            return Err(Error::new_spanned(&input.ty, "write an owned type, such as `String` for `&str`"));
        }
        let name =
            if let Pat::Ident(name) = &*input.pat { name.ident.unraw().to_string() } else { String::new() };
        Ok(Parameter { pattern: (*input.pat).clone(), ty: (*input.ty).clone(), name, doc })
    };
    let all: Vec<_> = function.sig.inputs.iter_mut().map(read).collect();
    all.into_iter().collect()
}

fn extract_doc(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) if attribute.path().is_ident("doc") => {
            Some(line.value())
        }
        _ => None,
    };
    let lines: Vec<_> = attributes.iter().filter_map(line).collect();
    lines
        .iter()
        .map(|line| line.strip_prefix(' ').unwrap_or(line))
        .collect::<Vec<_>>()
        .join("\n")
        .trim()
        .to_owned()
}

fn generate_declaration(
    kind: Kind,
    options: &Options,
    function: &ItemFn,
    parameters: &[Parameter],
) -> Result<TokenStream> {
    let ident = &function.sig.ident;
    let kind_name = kind.as_str();
    let vis = &function.vis;
    let description = extract_doc(&function.attrs);
    if description.is_empty() {
        return Err(Error::new(
            ident.span(),
            format!("write a doc comment (`/// …`): it is the {kind_name}'s description"),
        ));
    }
    if !function.sig.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &function.sig.generics,
            "write concrete types: the schema comes from them",
        ));
    }
    if let Some(uri) = &options.uri {
        check_variables(uri, parameters)?;
    }

    let name = options.name.as_ref().map_or_else(|| ident.unraw().to_string(), LitStr::value);
    let uri = options.uri.iter();
    let item = match kind {
        Kind::Tool => quote!(::mandate::Tool),
        Kind::Resource => quote!(::mandate::Resource),
        Kind::Prompt => quote!(::mandate::Prompt),
    };
    let list = parameters.iter().rfold(
        quote!(::mandate::expansion::End),
        |rest, Parameter { ty, name, doc, .. }| {
            // An argument called `_reason` is `reason` to the agent.
            let name = name.trim_start_matches('_');
            quote_spanned!(ty.span()=> ::mandate::expansion::Link::<#ty, _, _>::new(#name, #doc, #rest))
        },
    );
    let roles = parameters.iter().map(|Parameter { ty, name, .. }| {
        let is_named = !name.is_empty();
        quote_spanned!(ty.span()=> (<#ty as ::mandate::expansion::Param<_>>::ROLE, #is_named))
    });
    let body = generate_body(function, options.inline, &list, parameters.len());
    let summary = options.summary.iter().map(|summary| {
        let values = nest_pairs(parameters.iter().map(|parameter| &parameter.pattern));
        quote!(.summary(::mandate::expansion::Body::new(|| #list, {
            #[allow(unused_variables, unused_mut)]
            |#values| async move { ::mandate::Result::Ok(::std::string::String::from(#summary)) }
        })))
    });
    let builder = format_ident!("{}_{kind_name}", ident.unraw());
    let setters = &options.setters;
    let doc = format!("The {kind_name} `{name}`, to add by hand.");
    let discovery = (!options.manual).then(|| {
        quote!(::mandate::expansion::inventory::submit! {
            ::mandate::expansion::Declaration {
                module: ::core::module_path!(),
                place: ::core::concat!(::core::file!(), ":", ::core::line!(), ":", ::core::column!()),
                build: || #builder().into(),
            }
        })
    });
    Ok(quote! {
        #[doc = #doc]
        #vis fn #builder() -> #item {
            const _: () = ::mandate::expansion::check_parameters(&[#(#roles),*]);
            #item::declared(#(#uri,)* #name, #description, #body) #(#setters)* #(#summary)*
        }
        #discovery
    })
}

/// The handler that calls `function` with the values of `list`.
fn generate_body(function: &ItemFn, inline: bool, list: &TokenStream, count: usize) -> TokenStream {
    let ident = &function.sig.ident;
    let values: Vec<_> =
        (0..count).map(|index| Ident::new(&format!("value_{index}"), Span::mixed_site())).collect();
    let call = quote!(#ident(#(#values),*));
    let run = match function.sig.asyncness {
        Some(_) => quote!(::mandate::Result::Ok(#call.await)),
        None if inline => quote!(::mandate::Result::Ok(#call)),
        None => quote!(::mandate::expansion::blocking(move || #call).await),
    };
    let values = nest_pairs(values.iter());
    // A type that cannot be returned is then reported where it is written.
    let span = if let ReturnType::Type(_, ty) = &function.sig.output { ty.span() } else { ident.span() };
    quote_spanned!(span=> ::mandate::expansion::Body::new(|| #list, |#values| async move { #run }))
}

/// `(a, (b, ()))`
fn nest_pairs(items: impl DoubleEndedIterator<Item = impl ToTokens>) -> TokenStream {
    items.rfold(quote!(()), |rest, item| quote!((#item, #rest)))
}

/// Each variable of a template needs a parameter, unless a struct may have it as a field.
fn check_variables(uri: &LitStr, parameters: &[Parameter]) -> Result<()> {
    if parameters.iter().any(|parameter| parameter.ty.to_token_stream().to_string().contains("Valid <")) {
        return Ok(());
    }
    let template = uri.value();
    let expressions = template.split('{').skip(1).filter_map(|piece| Some(piece.split_once('}')?.0));
    let mut variables =
        expressions.flat_map(|expression| expression.trim_start_matches(['+', '?']).split(','));
    match variables.find(|variable| {
        parameters.iter().all(|parameter| parameter.name.trim_start_matches('_') != *variable)
    }) {
        Some(variable) => {
            Err(Error::new(uri.span(), format!("add the parameter `{variable}: String` for this variable")))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misuse_is_an_error_that_says_what_to_write() {
        let plain = "/** Doc. */ fn f() {}";
        for (kind, options, function, advice) in [
            (Kind::Tool, "", "fn f() {}", "write a doc comment"),
            (Kind::Tool, "", "struct S;", "write `#[tool]` on a function"),
            (Kind::Tool, "", "/** Doc. */ fn f(&self) {}", "take the value as `State<T>`"),
            (Kind::Tool, "", "/** Doc. */ fn f(text: &str) {}", "such as `String` for `&str`"),
            (Kind::Tool, "", "/** Doc. */ fn f<T>(value: T) {}", "write concrete types"),
            (Kind::Tool, "readonly", plain, "no option `readonly`; it has: name = …"),
            (Kind::Tool, "permission", plain, "write `permission = …`"),
            (Kind::Tool, "read_only = true", plain, "write `read_only`"),
            (Kind::Tool, "task, task", plain, "write `task` once"),
            (Kind::Tool, "review", plain, "say who approves"),
            (Kind::Tool, "summary = \"x\"", plain, "add `review`"),
            (Kind::Prompt, "task", plain, "a prompt has no option `task`"),
            (Kind::Resource, "", plain, "a resource needs a URI"),
            (Kind::Resource, "uri = \"a://{id}\"", plain, "add the parameter `id: String`"),
        ] {
            let expanded =
                expand_attribute(kind, options.parse().unwrap(), function.parse().unwrap()).to_string();
            assert!(expanded.contains("compile_error") && expanded.contains(advice), "{expanded}");
        }
    }
}
