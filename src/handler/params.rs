//! A function's parameters, sorted by their types into arguments and context.
//!
//! The macros write a function's parameters as a list of [`Link`]s. The compiler infers each one's
//! marker from the traits that its type has, so no type is recognised by its name.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use garde::Validate;
use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess};
use serde_json::{Value, json};

use super::{
    Call, FromCall,
    schema::{Direction, remove_null_branch, schema_of, to_object_schema},
};
use crate::error::{Error, Result};

/// All the arguments as one struct, checked against its `garde` constraints.
///
/// It is a tool's parameter and an actix-web extractor alike. Both refuse bad input with the same
/// `{"errors": {"field": ["…"]}}`, which lists every failing field. As an extractor it reads a JSON
/// body, or the query of a `GET`.
///
/// ```
/// use mandate::{Valid, tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema, garde::Validate)]
/// struct NewOrder {
///     #[garde(length(min = 1))]
///     sku: String,
///     #[garde(range(min = 1, max = 99))]
///     quantity: u32,
/// }
///
/// /// Place an order.
/// #[tool]
/// async fn place_order(Valid(order): Valid<NewOrder>) -> String {
///     format!("{} × {}", order.quantity, order.sku)
/// }
///
/// let route = actix_web::web::post().to(place_order);
/// ```
#[derive(Clone, Debug)]
pub struct Valid<T>(pub T);

impl<T> Deref for Valid<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Valid<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

/// What a parameter is filled from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ParamRole {
    /// The call.
    Context,
    /// The argument of its name.
    Argument,
    /// All the arguments.
    Arguments,
}

/// Fails the build on parameters that cannot be filled. Each is given with whether it has a name.
pub const fn check_parameters(mut roles: &[(ParamRole, bool)]) {
    let mut plain = 0;
    let mut structs = 0;
    while let [(role, is_named), rest @ ..] = roles {
        assert!(
            *is_named || !matches!(role, ParamRole::Argument),
            "an argument needs a name: write `name: Type`, or take all of them as `Valid<T>`"
        );
        plain += matches!(role, ParamRole::Argument) as usize;
        structs += matches!(role, ParamRole::Arguments) as usize;
        roles = rest;
    }
    assert!(
        structs == 0 || plain + structs == 1,
        "take the arguments as plain parameters or as one `Valid<T>`, not both: move the others into `T`"
    );
}

/// A type that can be a parameter.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of a tool, resource or prompt",
    label = "neither an argument nor context",
    note = "an argument is an owned type with `#[derive(serde::Deserialize, schemars::JsonSchema)]`",
    note = "`Valid<T>` also needs `#[derive(garde::Validate)]` on `T`",
    note = "for app state write `State<{Self}>`, and give the value to `Builder::state`"
)]
pub trait Param<Marker>: Sized {
    /// What it is filled from.
    const ROLE: ParamRole;

    /// The schema of what it reads.
    fn schema() -> Value {
        Value::Null
    }

    /// Reads it from the arguments.
    fn read<'de, D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(de::Error::custom("not an argument"))
    }

    /// Its constraint violations, if any.
    fn validate(&self) -> Option<garde::Report> {
        None
    }

    /// Takes it from the call.
    fn extract(_: &Call) -> Result<Self> {
        Err(Error::internal("an argument was not read"))
    }
}

/// The markers, which keep the three implementations of [`Param`] apart.
pub struct AsContext;
pub struct AsArgument;
pub struct AsArguments;

impl<T: FromCall> Param<AsContext> for T {
    const ROLE: ParamRole = ParamRole::Context;

    fn extract(call: &Call) -> Result<Self> {
        T::from_call(call)
    }
}

impl<T: DeserializeOwned + JsonSchema> Param<AsArgument> for T {
    const ROLE: ParamRole = ParamRole::Argument;

    fn schema() -> Value {
        let mut schema = schema_of::<T>(Direction::In);
        remove_null_branch(&mut schema);
        schema
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer)
    }
}

impl<T: DeserializeOwned + JsonSchema + Validate<Context: Default>> Param<AsArguments> for Valid<T> {
    const ROLE: ParamRole = ParamRole::Arguments;

    fn schema() -> Value {
        to_object_schema(schema_of::<T>(Direction::In))
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self)
    }

    fn validate(&self) -> Option<garde::Report> {
        self.0.validate().err()
    }
}

/// One parameter and those after it.
pub struct Link<T, Marker, Rest> {
    name: &'static str,
    doc: &'static str,
    value: Option<T>,
    rest: Rest,
    marker: PhantomData<fn() -> Marker>,
}

/// The end of the parameters.
pub struct End;

impl<T: Param<Marker>, Marker, Rest> Link<T, Marker, Rest> {
    /// A parameter that has not been read.
    pub fn new(name: &'static str, doc: &'static str, rest: Rest) -> Self {
        Self { name, doc, value: None, rest, marker: PhantomData }
    }

    fn absent() -> Option<T> {
        T::read(Value::Null).ok()
    }
}

/// A list of parameters.
pub trait Params: Sized {
    /// Their values, as nested pairs.
    type Values;
    /// Whether one of them takes all the arguments.
    const IS_STRUCT: bool;

    /// Adds the arguments to an object's schema.
    fn describe(&self, schema: &mut Value);
    /// Reads the struct of arguments.
    fn read_all<'de, D: Deserializer<'de>>(&mut self, deserializer: D) -> Result<(), D::Error>;
    /// Reads the argument called `name`.
    fn read_one<'de, A: MapAccess<'de>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error>;
    /// Fills in the optional arguments that were left out.
    fn complete<E: de::Error>(&mut self) -> Result<(), E>;
    /// The constraint violations, if any.
    fn validate(&self) -> Option<garde::Report>;
    /// The arguments that were read, and the context from `call`.
    fn finish(self, call: &Call) -> Result<Self::Values>;
}

impl Params for End {
    type Values = ();
    const IS_STRUCT: bool = false;

    fn describe(&self, _: &mut Value) {}

    fn read_all<'de, D: Deserializer<'de>>(&mut self, _: D) -> Result<(), D::Error> {
        Ok(())
    }

    fn read_one<'de, A: MapAccess<'de>>(&mut self, name: &str, _: &mut A) -> Result<(), A::Error> {
        Err(de::Error::unknown_field(name, &[]))
    }

    fn complete<E: de::Error>(&mut self) -> Result<(), E> {
        Ok(())
    }

    fn validate(&self) -> Option<garde::Report> {
        None
    }

    fn finish(self, _: &Call) -> Result<()> {
        Ok(())
    }
}

impl<T: Param<Marker>, Marker, Rest: Params> Params for Link<T, Marker, Rest> {
    type Values = (T, Rest::Values);
    const IS_STRUCT: bool = matches!(T::ROLE, ParamRole::Arguments) || Rest::IS_STRUCT;

    fn describe(&self, schema: &mut Value) {
        if T::ROLE == ParamRole::Arguments {
            *schema = T::schema();
        }
        if let (ParamRole::Argument, Some(root)) = (T::ROLE, schema.as_object_mut()) {
            let mut property = T::schema();
            if let (false, Some(keywords)) = (self.doc.is_empty(), property.as_object_mut()) {
                keywords.insert("description".into(), self.doc.into());
            }
            if let Some(Value::Object(properties)) = root.get_mut("properties") {
                properties.insert(self.name.into(), property);
            }
            if Self::absent().is_none()
                && let Value::Array(required) = root.entry("required").or_insert(json!([]))
            {
                required.push(self.name.into());
            }
        }
        self.rest.describe(schema);
    }

    fn read_all<'de, D: Deserializer<'de>>(&mut self, deserializer: D) -> Result<(), D::Error> {
        if T::ROLE != ParamRole::Arguments {
            return self.rest.read_all(deserializer);
        }
        self.value = Some(T::read(deserializer)?);
        Ok(())
    }

    fn read_one<'de, A: MapAccess<'de>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error> {
        if T::ROLE != ParamRole::Argument || name != self.name {
            return self.rest.read_one(name, map);
        }
        self.value = Some(map.next_value_seed(Seed::<T, Marker>(PhantomData))?);
        Ok(())
    }

    fn complete<E: de::Error>(&mut self) -> Result<(), E> {
        if T::ROLE == ParamRole::Argument && self.value.is_none() {
            self.value = Some(Self::absent().ok_or_else(|| E::missing_field(self.name))?);
        }
        self.rest.complete()
    }

    fn validate(&self) -> Option<garde::Report> {
        self.value.as_ref().and_then(T::validate).or_else(|| self.rest.validate())
    }

    fn finish(self, call: &Call) -> Result<Self::Values> {
        Ok((self.value.map_or_else(|| T::extract(call), Ok)?, self.rest.finish(call)?))
    }
}

impl<T, Marker> Link<T, Marker, End> {
    pub(super) fn into_value(self) -> Option<T> {
        self.value
    }
}

struct Seed<T, Marker>(PhantomData<(T, Marker)>);

impl<'de, T: Param<Marker>, Marker> DeserializeSeed<'de> for Seed<T, Marker> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        T::read(deserializer)
    }
}

/// Deserialises the arguments into `params`.
pub(super) fn deserialize_params<'de, P: Params, D: Deserializer<'de>>(
    mut params: P,
    deserializer: D,
) -> Result<P, D::Error> {
    #[derive(serde::Deserialize)]
    #[serde(transparent)]
    struct Name<'a>(#[serde(borrow)] std::borrow::Cow<'a, str>);

    struct ByName<P>(P);

    impl<'de, P: Params> de::Visitor<'de> for ByName<P> {
        type Value = P;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<P, A::Error> {
            while let Some(Name(name)) = map.next_key()? {
                self.0.read_one(&name, &mut map)?;
            }
            self.0.complete().map(|()| self.0)
        }
    }

    if P::IS_STRUCT {
        params.read_all(deserializer).map(|()| params)
    } else {
        deserializer.deserialize_map(ByName(params))
    }
}
