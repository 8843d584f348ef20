//! A call's arguments, kept in whichever form costs least to hand to a tool's own types.

use std::sync::OnceLock;

use bytestring::ByteString;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

/// Small arguments stay text, and go straight to their types. Large ones are mostly long strings,
/// which cost as much to skip as to read; so they are read once, into a tree that they are moved out of.
#[derive(Debug, Default)]
pub(crate) struct Arguments {
    text: OnceLock<ByteString>,
    large: Option<Box<LargeArguments>>,
}

#[derive(Debug)]
struct LargeArguments {
    tree: Mutex<Option<Value>>,
    message: ByteString,
}

impl Arguments {
    pub(super) fn large(tree: Value, message: ByteString) -> Self {
        Self {
            text: OnceLock::new(),
            large: Some(Box::new(LargeArguments { tree: Mutex::new(Some(tree)), message })),
        }
    }

    /// The tree, unless it is absent or was already taken.
    pub(crate) fn take_tree(&self) -> Option<Value> {
        self.large.as_ref()?.tree.lock().take()
    }

    /// As JSON text.
    pub(crate) fn text(&self) -> &str {
        #[derive(Deserialize)]
        struct Message<'a> {
            #[serde(borrow)]
            params: Params<'a>,
        }
        #[derive(Deserialize)]
        struct Params<'a> {
            #[serde(borrow)]
            arguments: &'a RawValue,
        }
        let find = |LargeArguments { message, .. }: &LargeArguments| {
            Some(message.slice_ref(serde_json::from_str::<Message>(message).ok()?.params.arguments.get()))
        };
        self.text
            .get_or_init(|| self.large.as_deref().and_then(find).unwrap_or(ByteString::from_static("{}")))
    }
}

impl<T: Into<ByteString>> From<T> for Arguments {
    fn from(text: T) -> Self {
        Self { text: text.into().into(), large: None }
    }
}
