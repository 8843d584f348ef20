//! The error that every layer returns, and the line between what a caller may read and what only
//! the log may.

use std::{
    any::Any,
    collections::BTreeMap,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use serde::Serialize;

/// A result whose error is Mandate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

type BoxedError = Box<dyn std::error::Error + Send + Sync>;

/// Why something was not done.
///
/// An error made by one of the constructors is meant for the agent or person, who reads its
/// message. An error made by `?` on a foreign error is unexpected: its text goes to the log, and
/// the caller gets a fixed message.
///
/// ```
/// use mandate::{Error, Result};
///
/// fn stock(sku: &str) -> Result<u32> {
///     if sku.is_empty() {
///         return Err(Error::invalid("Give the product's SKU.")); // the agent reads this
///     }
///     Ok(std::fs::read_to_string(sku)?.parse()?) // and never these
/// }
/// assert!(stock("").unwrap_err().public_message().is_some());
/// assert!(stock("no-such-file").unwrap_err().public_message().is_none());
/// ```
pub struct Error(Box<ErrorData>);

struct ErrorData {
    kind: ErrorKind,
    message: String,
    detail: ErrorDetail,
}

enum ErrorDetail {
    None,
    Fields(FieldErrors),
    Permission(String),
    Source(BoxedError),
}

/// The kinds of [`Error`], which decide the HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is wrong.
    Invalid,
    /// The thing named does not exist, or is not the caller's to see.
    NotFound,
    /// The caller may not do this.
    Forbidden,
    /// The state has changed since the caller read it.
    Conflict,
    /// The input is larger than its limit.
    TooLarge,
    /// The caller is past a limit of rate or number.
    TooMany,
    /// The server cannot do this now; a later try may work.
    Unavailable,
    /// Something unexpected, which the caller must not read.
    Internal,
}

impl Error {
    /// An error of `kind` with a message for the caller.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::with_detail(kind, message.into(), ErrorDetail::None)
    }

    fn with_detail(kind: ErrorKind, message: String, detail: ErrorDetail) -> Self {
        Self(Box::new(ErrorData { kind, message, detail }))
    }

    /// The input is wrong. Say how to fix it.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// The thing named does not exist.
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// The caller may not do this.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Forbidden, message)
    }

    /// The state has changed since the caller read it.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    /// The server cannot do this now.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    pub(crate) fn shutting_down() -> Self {
        Self::unavailable("The server is shutting down.")
    }

    pub(crate) fn database_unreachable() -> Self {
        Self::unavailable("The database cannot be reached. Try again shortly.")
    }

    /// Something unexpected. The text is for the log.
    pub fn internal(cause: impl Into<BoxedError>) -> Self {
        Self::with_detail(ErrorKind::Internal, String::new(), ErrorDetail::Source(cause.into()))
    }

    /// One field is wrong. [`FieldErrors`] collects several.
    pub fn field(field: impl Into<String>, message: impl Into<String>) -> Self {
        let mut errors = FieldErrors::default();
        errors.add(field, message);
        errors.into()
    }

    pub(crate) fn permission_denied(permission: &str, message: String) -> Self {
        Self::with_detail(ErrorKind::Forbidden, message, ErrorDetail::Permission(permission.to_owned()))
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message for the caller, or `None` if the error is unexpected.
    pub fn public_message(&self) -> Option<&str> {
        (self.0.kind != ErrorKind::Internal).then_some(&self.0.message)
    }

    /// The failing fields, if the error is about fields.
    pub fn fields(&self) -> Option<&FieldErrors> {
        match &self.0.detail {
            ErrorDetail::Fields(fields) => Some(fields),
            _ => None,
        }
    }

    /// The foreign error inside, if it is an `E`.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        match &self.0.detail {
            ErrorDetail::Source(source) => source.downcast_ref(),
            _ => None,
        }
    }

    pub(crate) fn missing_permission(&self) -> Option<&str> {
        match &self.0.detail {
            ErrorDetail::Permission(name) => Some(name),
            _ => None,
        }
    }

    pub(crate) fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let text = match payload.downcast_ref::<&str>() {
            Some(text) => text,
            None => payload.downcast_ref::<String>().map_or("no message", String::as_str),
        };
        Self::internal(format!("panicked: {text}"))
    }
}

/// The full error chain, for the operator's log or terminal. Callers get [`Error::public_message`].
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ErrorDetail::Source(source) = &self.0.detail else {
            return f.write_str(&self.0.message);
        };
        write!(f, "{source}")?;
        std::iter::successors(source.source(), |cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Error {
    fn from(cause: E) -> Self {
        Self::internal(cause)
    }
}

/// What is wrong with each field. Serialises as `{"errors": {"field": ["…"]}}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct FieldErrors {
    errors: BTreeMap<String, Vec<String>>,
}

impl FieldErrors {
    /// Whether no field has an error.
    pub fn is_empty(&self) -> bool {
        self.errors.is_empty()
    }

    /// Notes a problem with `field`.
    pub fn add(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.errors.entry(field.into()).or_default().push(message.into());
    }

    /// The problems with `field`.
    pub fn of(&self, field: &str) -> &[String] {
        self.errors.get(field).map_or(&[], Vec::as_slice)
    }

    /// Each failing field with its problems, by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.errors.iter().map(|(field, problems)| (field.as_str(), problems.as_slice()))
    }

    /// `Ok` if no problem was noted.
    pub fn into_result(self) -> Result<()> {
        if self.errors.is_empty() { Ok(()) } else { Err(self.into()) }
    }
}

impl From<FieldErrors> for Error {
    fn from(fields: FieldErrors) -> Self {
        let lines: Vec<_> =
            fields.iter().map(|(field, problems)| format!("{field}: {}", problems.join(", "))).collect();
        Self::with_detail(ErrorKind::Invalid, lines.join("; "), ErrorDetail::Fields(fields))
    }
}

/// Runs `work`, and turns its panic into an unexpected error.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(Error::from_panic(payload)))
}

/// A `tracing` event that survives a subscriber which panics: `log!(warn, %error, "what failed")`.
macro_rules! log {
    ($level:ident, $($event:tt)+) => {{
        let _ = ::std::panic::catch_unwind(::std::panic::AssertUnwindSafe(|| {
            ::tracing::$level!($($event)+)
        }));
    }};
}
pub(crate) use log;
