//! Arguments that a client repeats in headers, so that a proxy can route by them.

use actix_web::http::header::HeaderName;
use serde_json::Value;

use super::schema::type_of;
use crate::error::{Error, Result};

/// An argument that the client repeats in the header `Mcp-Param-{name}`.
#[derive(Clone, Debug)]
pub(crate) struct MirroredArgument {
    pub(crate) header: HeaderName,
    /// The property path of the argument.
    path: Vec<String>,
}

impl MirroredArgument {
    /// The arguments that `schema` marks with `x-mcp-header`.
    pub(super) fn collect_from_schema(schema: &Value) -> Result<Vec<Self>> {
        let mut mirrors = Vec::new();
        collect_mirrors(schema, &[], &mut mirrors).map(|()| mirrors)
    }

    /// The argument as the tool will get it, even from inside an object that was sent as a string.
    pub(crate) fn extract_value(&self, arguments: &Value) -> Option<Value> {
        fn resolve_path(value: &Value, path: &[String]) -> Option<Value> {
            match (value, path) {
                (_, []) => Some(value.clone()),
                (Value::String(text), [name, rest @ ..]) => {
                    resolve_path(serde_json::from_str::<Value>(text).ok()?.get(name)?, rest)
                }
                (_, [name, rest @ ..]) => resolve_path(value.get(name)?, rest),
            }
        }
        resolve_path(arguments, &self.path)
    }
}

fn collect_mirrors(schema: &Value, parent: &[String], mirrors: &mut Vec<MirroredArgument>) -> Result<()> {
    for (name, property) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
        let path = [parent, std::slice::from_ref(name)].concat();
        collect_mirrors(property, &path, mirrors)?;
        let Some(mark) = property.get("x-mcp-header") else { continue };
        let header = mark.as_str().filter(|mark| !mark.is_empty());
        let header = header.and_then(|mark| HeaderName::try_from(format!("mcp-param-{mark}")).ok());
        let header = header.filter(|header| {
            matches!(type_of(property), Some("string" | "integer" | "boolean"))
                && mirrors.iter().all(|other| other.header != *header)
        });
        let header = header.ok_or_else(|| {
            Error::invalid(format!(
                "`x-mcp-header` on `{name}` must be a unique header name, on a string, integer or boolean"
            ))
        })?;
        mirrors.push(MirroredArgument { header, path });
    }
    Ok(())
}
