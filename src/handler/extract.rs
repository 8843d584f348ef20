//! The parameters that come from the call and are never arguments.

use std::{
    any::{TypeId, type_name},
    ops::Deref,
    sync::Arc,
};

use super::Call;
use crate::{
    access::Caller,
    error::{Error, Result},
    memory::MemoryBudget,
    protocol::Trace,
};

/// A parameter that is taken from the call. An error here is the handler's error.
///
/// ```
/// use mandate::{Call, Error, FromCall, Result};
///
/// struct Customer(i64);
///
/// impl FromCall for Customer {
///     fn from_call(call: &Call) -> Result<Self> {
///         call.caller().id().as_str().parse().map(Self).map_err(|_| Error::forbidden("Customers only."))
///     }
/// }
/// ```
pub trait FromCall: Sized {
    /// Takes it from `call`.
    fn from_call(call: &Call) -> Result<Self>;
}

impl FromCall for Call {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(call.clone())
    }
}

impl FromCall for Caller {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(call.caller().clone())
    }
}

impl FromCall for MemoryBudget {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(call.get_memory_budget().clone())
    }
}

impl FromCall for Trace {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(call.request().meta.trace.clone())
    }
}

/// App state, as given to [`Builder::state`](crate::Builder::state).
pub struct State<T>(Arc<T>);

impl<T: Send + Sync + 'static> FromCall for State<T> {
    fn from_call(call: &Call) -> Result<Self> {
        let missing =
            || Error::internal(format!("the builder was given no state of type `{}`", type_name::<T>()));
        call.environment().get().map(Self).ok_or_else(missing)
    }
}

/// The same state, so that one function can be a tool and a route.
impl<T: Send + Sync + 'static> FromCall for actix_web::web::Data<T> {
    fn from_call(call: &Call) -> Result<Self> {
        State::<T>::from_call(call).map(|State(value)| value.into())
    }
}

impl<T> Deref for State<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Values that live for one message, by type. They are dropped after the reply is written, and no
/// other message sees them.
#[derive(Clone)]
pub struct Scope(Call);

impl Scope {
    /// The scope's `T`, if it has one.
    pub fn get<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        Arc::clone(self.0.0.state.lock().scope.get(&TypeId::of::<T>())?).downcast().ok()
    }

    /// The scope's `T`, which `make` supplies the first time.
    pub fn get_or_insert_with<T: Send + Sync + 'static>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        self.get().unwrap_or_else(|| {
            // `make` may use the scope too, so it runs outside the lock.
            let value = Arc::new(make());
            if !self.0.has_ended() {
                self.0.0.state.lock().scope.entry(TypeId::of::<T>()).or_insert_with(|| value.clone());
            }
            self.get().unwrap_or(value)
        })
    }
}

impl FromCall for Scope {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(Self(call.clone()))
    }
}

/// Signals to running work that its call has ended.
///
/// An async handler does not need this, as it is dropped when its call is cancelled. A sync handler
/// or a spawned task cannot be stopped from outside, and polls this instead.
#[derive(Clone)]
pub struct Cancellation(Call);

impl Cancellation {
    /// Whether the call is over: cancelled, past its deadline, or answered.
    pub fn is_cancelled(&self) -> bool {
        self.0.has_ended()
    }

    /// Waits until the call has ended.
    pub async fn cancelled(&self) {
        self.0.wait_until(|| self.0.has_ended().then_some(())).await;
    }
}

impl FromCall for Cancellation {
    fn from_call(call: &Call) -> Result<Self> {
        Ok(Self(call.clone()))
    }
}
