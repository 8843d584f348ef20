//! What tools, resources and prompts have in common.

use std::{collections::BTreeMap, panic::Location, sync::Arc};

use futures_util::future::LocalBoxFuture;
use serde_json::{Map, Value};

use super::{
    Call, IntoOutput, Prompt, Resource, Tool,
    arguments::ArgumentReader,
    conform::get_enum_values,
    params::{AsArguments, End, Link, Param, Params, Valid},
};
use crate::{
    access::{Caller, Permission},
    error::{Error, Result},
    protocol::Arguments,
};

/// A tool, a resource or a prompt.
#[derive(Clone)]
#[allow(missing_docs, reason = "each variant is the type of its name")]
#[non_exhaustive]
pub enum Item {
    Tool(Tool),
    Resource(Resource),
    Prompt(Prompt),
}

impl From<Tool> for Item {
    fn from(tool: Tool) -> Self {
        Self::Tool(tool)
    }
}

impl From<Resource> for Item {
    fn from(resource: Resource) -> Self {
        Self::Resource(resource)
    }
}

impl From<Prompt> for Item {
    fn from(prompt: Prompt) -> Self {
        Self::Prompt(prompt)
    }
}

/// How an item is listed, and who may use it.
#[derive(Clone)]
pub(crate) struct ItemMetadata {
    pub(crate) name: String,
    pub(crate) title: Option<String>,
    pub(crate) description: String,
    pub(crate) permission: Option<Permission>,
    pub(crate) signed_in: bool,
    pub(crate) location: &'static Location<'static>,
}

impl ItemMetadata {
    #[track_caller]
    pub(super) fn new(name: String, description: String) -> Self {
        Self {
            name,
            title: None,
            description,
            permission: None,
            signed_in: false,
            location: Location::caller(),
        }
    }

    pub(crate) fn is_public(&self) -> bool {
        self.permission.is_none() && !self.signed_in
    }

    pub(crate) fn allows(&self, caller: &Caller) -> bool {
        !(self.signed_in && caller.is_anonymous())
            && self.permission.as_ref().is_none_or(|required| caller.can(required))
    }

    pub(super) fn authorize_call(&self, call: &Call) -> Result<()> {
        if self.signed_in && call.caller().is_anonymous() {
            return Err(Error::permission_denied("", "This needs a signed-in user.".to_owned()));
        }
        self.permission.as_ref().map_or(Ok(()), |permission| call.caller().require(permission))
    }

    pub(super) fn build_listing(&self) -> Map<String, Value> {
        let mut listing = Map::from_iter([("name".into(), self.name.as_str().into())]);
        listing.extend(self.title.as_deref().map(|title| ("title".into(), title.into())));
        listing.insert("description".into(), self.description.as_str().into());
        listing
    }
}

/// The setters that every kind of item has.
macro_rules! about_setters {
    () => {
        /// Sets the name that people see.
        pub fn title(mut self, title: impl Into<String>) -> Self {
            self.about.title = Some(title.into());
            self
        }

        /// Shows it only to callers with `permission`, and lets only them use it.
        pub fn permission(mut self, permission: impl Into<crate::access::Permission>) -> Self {
            self.about.permission = Some(permission.into());
            self
        }

        /// Keeps it from anonymous callers, whatever permissions they have.
        pub fn signed_in(mut self) -> Self {
            self.about.signed_in = true;
            self
        }
    };
}
pub(super) use about_setters;

type HandlerFuture<O> = LocalBoxFuture<'static, Result<O>>;
type HandlerFn<O> = dyn Fn(&Call, &Arguments) -> Result<HandlerFuture<O>> + Send + Sync;

/// A handler with its types erased.
pub struct Body<O> {
    reader: Arc<ArgumentReader>,
    pub(super) output_schema: Option<Value>,
    run: Arc<HandlerFn<O>>,
}

impl<O: 'static> Body<O> {
    /// A handler that takes the values of the parameters which `params` lists.
    pub fn new<P, R, F>(params: fn() -> P, handler: impl Fn(P::Values) -> F + Send + Sync + 'static) -> Self
    where
        P: Params + 'static,
        R: IntoOutput<O>,
        F: Future<Output = Result<R>> + 'static,
    {
        let reader = Arc::new(ArgumentReader::new(&params()));
        let shared_reader = Arc::clone(&reader);
        let handler = Arc::new(handler);
        let run = move |call: &Call, arguments: &Arguments| {
            let values = shared_reader.read(arguments, params)?.finish(call)?;
            let handler = Arc::clone(&handler);
            Ok(Box::pin(async move { handler(values).await?.into_output() }) as HandlerFuture<O>)
        };
        Self { reader, output_schema: R::schema(), run: Arc::new(run) }
    }

    /// A handler made by hand, which takes its arguments as one value.
    pub(super) fn from_handler<A: 'static, R, F>(
        handler: impl Fn(A, Call) -> F + Send + Sync + 'static,
    ) -> Self
    where
        Valid<A>: Param<AsArguments>,
        R: IntoOutput<O> + 'static,
        F: Future<Output = R> + 'static,
    {
        Self::new(
            || Link::<Valid<A>, AsArguments, _>::new("", "", Link::<Call, _, _>::new("", "", End)),
            move |(Valid(arguments), (call, ()))| futures_util::FutureExt::map(handler(arguments, call), Ok),
        )
    }

    pub(super) fn schema(&self) -> &Value {
        &self.reader.schema
    }

    /// Reads the arguments. None of the handler runs until the future is polled.
    pub(super) fn start(&self, call: &Call, arguments: &Arguments) -> Result<HandlerFuture<O>> {
        (self.run)(call, arguments)
    }
}

impl<O> Clone for Body<O> {
    fn clone(&self) -> Self {
        Self {
            reader: Arc::clone(&self.reader),
            output_schema: self.output_schema.clone(),
            run: Arc::clone(&self.run),
        }
    }
}

/// Runs a sync handler on the blocking pool, so that it cannot stall an HTTP worker.
pub async fn blocking<R: Send + 'static>(handler: impl FnOnce() -> R + Send + 'static) -> Result<R> {
    Ok(tokio::task::spawn_blocking(handler).await?)
}

/// What a client wants suggestions for, as its user types an argument of a prompt or a resource.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Completion {
    /// The argument's name.
    pub argument: String,
    /// What has been typed so far.
    pub value: String,
    /// The arguments that are already filled in.
    pub context: BTreeMap<String, String>,
}

type SuggestFn = dyn Fn(Completion, Call) -> HandlerFuture<Vec<String>> + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Completer(Option<Arc<SuggestFn>>);

impl Completer {
    pub(super) fn new<F>(suggest: impl Fn(Completion, Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<String>>> + 'static,
    {
        Self(Some(Arc::new(move |completion, call| Box::pin(suggest(completion, call)))))
    }

    /// The handler's suggestions, or else the values of an enum that start with what was typed.
    pub(super) async fn suggest(
        &self,
        schema: &Value,
        completion: Completion,
        call: &Call,
    ) -> Result<Vec<String>> {
        if let Some(suggest) = &self.0 {
            return suggest(completion, call.clone()).await;
        }
        let values = schema
            .get("properties")
            .and_then(|properties| get_enum_values(properties.get(&completion.argument)?));
        let values = values.into_iter().flatten().filter_map(Value::as_str);
        Ok(values.filter(|value| value.starts_with(&completion.value)).map(str::to_owned).collect())
    }
}
