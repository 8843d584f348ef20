//! Scans arguments for property names that are not in their schema, which serde would ignore.

use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny};
use serde_json::Value;

use super::{
    conform::is_closed,
    schema::{get_branches, type_of},
};

/// A schema, reduced to the names that it allows.
pub(super) enum AllowedNames {
    /// Nothing in here has names to check.
    Any,
    /// The known members, and what any other is, if others are allowed.
    Object(Vec<(String, AllowedNames)>, Option<Box<AllowedNames>>),
    List(Box<AllowedNames>),
    /// One of several structs. A scan of names cannot determine which.
    Choice,
}

impl AllowedNames {
    pub(super) fn from_schema(schema: &Value) -> Self {
        let parse_subschema =
            |keyword| schema.get(keyword).filter(|nested| nested.is_object()).map(Self::from_schema);
        let names = match (type_of(schema), get_branches(schema)) {
            (Some("object"), _) => {
                let known = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
                let others =
                    parse_subschema("additionalProperties").or((!is_closed(schema)).then_some(Self::Any));
                Self::Object(
                    known.map(|(name, member)| (name.clone(), Self::from_schema(member))).collect(),
                    others.map(Box::new),
                )
            }
            (Some("array"), _) => Self::List(Box::new(parse_subschema("items").unwrap_or(Self::Any))),
            (None, Some(branches))
                if !branches.iter().map(Self::from_schema).all(|branch| branch.is_any()) =>
            {
                Self::Choice
            }
            _ => Self::Any,
        };
        match &names {
            Self::Object(_, Some(others)) if others.is_any() && !names.has_nested_names() => Self::Any,
            Self::List(item) if item.is_any() => Self::Any,
            _ => names,
        }
    }

    fn is_any(&self) -> bool {
        matches!(self, Self::Any)
    }

    /// Whether any of its members has names to check.
    pub(super) fn has_nested_names(&self) -> bool {
        matches!(self, Self::Object(known, _) if !known.iter().all(|(_, member)| member.is_any()))
    }
}

/// Fails unless it is certain that every name is known.
impl<'de> DeserializeSeed<'de> for &AllowedNames {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match self {
            AllowedNames::Any => deserializer.deserialize_ignored_any(IgnoredAny).map(drop),
            AllowedNames::Object(..) => deserializer.deserialize_map(self),
            AllowedNames::List(_) => deserializer.deserialize_seq(self),
            AllowedNames::Choice => Err(de::Error::custom("a choice")),
        }
    }
}

impl<'de> de::Visitor<'de> for &AllowedNames {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let AllowedNames::Object(known, others) = self else { return Err(de::Error::custom("an object")) };
        while let Some(name) = map.next_key::<&str>()? {
            let member = known.iter().find(|(known, _)| known == name).map(|(_, member)| member);
            map.next_value_seed(
                member.or(others.as_deref()).ok_or_else(|| de::Error::custom("an unknown name"))?,
            )?;
        }
        Ok(())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let AllowedNames::List(item) = self else { return Err(de::Error::custom("an array")) };
        while items.next_element_seed(&**item)?.is_some() {}
        Ok(())
    }
}
