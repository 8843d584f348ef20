//! Reads and validates arguments, for tools and HTTP routes alike.
//!
//! Valid arguments are deserialised directly. Only invalid ones are checked against the schema,
//! to coerce them or report the errors.

use std::{
    any::TypeId,
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use parking_lot::RwLock;
use serde::de::DeserializeSeed;
use serde_json::{Value, json};
use serde_path_to_error::{Segment, Track};

use super::{
    conform::{SchemaViolations, conform_value},
    names::AllowedNames,
    params::{AsArguments, End, Link, Param, Params, Valid, deserialize_params},
};
use crate::{
    error::{Error, FieldErrors, Result},
    protocol::Arguments,
};

/// Reads the arguments of one function.
pub(super) struct ArgumentReader {
    pub(super) schema: Value,
    names: AllowedNames,
}

impl ArgumentReader {
    pub(super) fn new<P: Params>(params: &P) -> Self {
        let mut schema = json!({ "type": "object", "properties": {} });
        params.describe(&mut schema);
        // Plain parameters refuse an unknown name by themselves.
        let names =
            Some(AllowedNames::from_schema(&schema)).filter(|names| P::IS_STRUCT || names.has_nested_names());
        Self { names: names.unwrap_or(AllowedNames::Any), schema }
    }

    pub(super) fn read<P: Params>(&self, arguments: &Arguments, new_params: fn() -> P) -> Result<P> {
        if let Some(params) =
            self.read_without_repair(arguments, new_params()).filter(|params| params.validate().is_none())
        {
            return Ok(params);
        }
        let value = serde_json::from_str(arguments.text());
        self.repair(
            value.map_err(|error| Error::invalid(format!("The JSON is not valid: {error}.")))?,
            new_params,
        )
    }

    fn read_without_repair<P: Params>(&self, arguments: &Arguments, params: P) -> Option<P> {
        if let Some(tree) = arguments.take_tree() {
            self.names.deserialize(&tree).ok()?;
            return deserialize_params(params, tree).ok();
        }
        let source = || serde_json::Deserializer::from_str(arguments.text());
        if !matches!(self.names, AllowedNames::Any) {
            self.names.deserialize(&mut source()).ok()?;
        }
        let mut source = source();
        deserialize_params(params, &mut source).ok().filter(|_| source.end().is_ok())
    }

    fn repair<P: Params>(&self, mut value: Value, new_params: fn() -> P) -> Result<P> {
        let mut violations = SchemaViolations::default();
        conform_value(&mut value, &self.schema, "", &mut violations);
        // A type may refuse more than its schema says, such as a number that does not fit.
        let params = loop {
            let mut track = Track::new();
            let error = match deserialize_params(
                new_params(),
                serde_path_to_error::Deserializer::new(&value, &mut track),
            ) {
                Ok(params) => break Some(params),
                Err(error) => error,
            };
            let path = track.path();
            if violations.covers(&path.to_string()) || violations.is_full() {
                break None;
            }
            violations.add(&path.to_string(), error.to_string());
            let invalid_value = path.iter().try_fold(&mut value, |value, segment| match segment {
                Segment::Seq { index } => value.get_mut(index),
                Segment::Map { key } | Segment::Enum { variant: key } => value.get_mut(key),
                Segment::Unknown => None,
            });
            match invalid_value {
                Some(number @ Value::Number(_)) => *number = 1.into(),
                // Where the field is optional, this lets the others be checked.
                Some(other) => *other = Value::Null,
                None => break None,
            }
        };
        let mut errors = FieldErrors::default();
        let mut constraint_violations = SchemaViolations::default();
        for (path, error) in params.as_ref().and_then(P::validate).iter().flat_map(garde::Report::iter) {
            let path = path.to_string();
            if !violations.covers(&path) {
                constraint_violations.add(&path, error.message());
            }
        }
        violations.add_to(&mut errors);
        constraint_violations.add_to(&mut errors);
        errors.into_result()?;
        params.ok_or_else(|| Error::internal("arguments failed with no fault"))
    }
}

/// Reads a `T` from JSON text, exactly as a tool that takes `Valid<T>` would.
pub(crate) fn read_valid<T: 'static>(json: &str) -> Result<Valid<T>>
where
    Valid<T>: Param<AsArguments>,
{
    static READERS: LazyLock<RwLock<HashMap<TypeId, Arc<ArgumentReader>>>> = LazyLock::new(RwLock::default);

    let new_params = || Link::<Valid<T>, AsArguments, End>::new("", "", End);
    let cached = READERS.read().get(&TypeId::of::<T>()).cloned();
    let reader = cached.unwrap_or_else(|| {
        let reader = Arc::new(ArgumentReader::new(&new_params()));
        READERS.write().insert(TypeId::of::<T>(), Arc::clone(&reader));
        reader
    });
    reader
        .read(&json.into(), new_params)?
        .into_value()
        .ok_or_else(|| Error::internal("the struct was not read"))
}
