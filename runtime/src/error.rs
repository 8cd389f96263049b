//! The two error types: [`Error`] from the library, and [`Failure`] from a user's hooks.

use std::{fmt, time::Duration};

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What a call into Trimtab can fail with.
///
/// Its text is complete: it names what failed and why, and holds no object's content. `Debug`
/// prints the same text, so `main` can return it. Its source is there to be downcast. It says
/// nothing more, and has the values cut out of the server's messages too.
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<BoxError>,
    /// Set if nothing is wrong, and the reconcile only has to wait.
    pub(crate) wait: Option<Wait>,
}

/// What ends the wait of a reconcile that cannot go on.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    /// A change that is sure to wake the key.
    ForChange,
    /// Some seconds, because no change may come.
    Awhile,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The program or its environment is set up wrongly, so trying again will not help.
    Config,
    /// A request failed. The error's source is the [`kube::Error`], if there was one.
    Api,
    /// The object changed or went away since it was read, or is being deleted. A controller retries
    /// this quietly.
    Conflict,
    /// The child belongs to another owner.
    NotOwner,
    /// The object exists, but does not decode into its Rust type.
    Undecodable,
    /// A cache has no complete list yet, or has not caught up with this process's writes.
    NotSynced,
    /// This replica was the leader and no longer is.
    LeaseLost,
    /// A part of the manager died, or a second signal cut the shutdown short.
    Stopped,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            source: None,
            wait: None,
        }
    }

    /// A write that is held back because an object is being deleted.
    pub(crate) fn waiting(wait: Wait, message: String) -> Self {
        Self {
            wait: Some(wait),
            ..Self::new(ErrorKind::Conflict, message)
        }
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn caused_by(self, source: impl Into<BoxError>) -> Self {
        Self {
            source: Some(source.into()),
            ..self
        }
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// What a hook or a task fails with. `?` makes one from any error, `anyhow`'s included, and from
/// text. `{}` prints that error, and `{:#}` also its causes, as the logs do: without the values that
/// the API server or serde quote.
///
/// ```
/// use trimtab::Failure;
///
/// fn port(text: &str) -> Result<u16, Failure> {
///     match text.parse::<u16>()? {
///         0 => Err(Failure::terminal("port 0 cannot be served")),
///         port => Ok(port),
///     }
/// }
/// assert!(port("0").unwrap_err().is_terminal());
/// assert!(!port("http").unwrap_err().is_terminal());
/// ```
#[derive(Debug)]
pub struct Failure {
    pub(crate) error: BoxError,
    class: Class,
    pub(crate) retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    Passing,
    Terminal,
    Timeout,
    Panic,
}

impl Failure {
    pub(crate) fn new(class: Class, error: impl Into<BoxError>) -> Self {
        Self {
            error: error.into(),
            class,
            retry_after: None,
        }
    }

    /// A failure that trying again cannot fix. The key rests until something that it depends on
    /// changes.
    pub fn terminal(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::new(Class::Terminal, error)
    }

    /// Tries again after `delay` instead of backing off, or sooner if something changes. It has no
    /// effect on a terminal failure.
    #[must_use]
    pub fn retry_after(self, delay: Duration) -> Self {
        Self {
            retry_after: Some(delay),
            ..self
        }
    }

    /// The first error of this type among the error inside and its sources. The error that an
    /// `anyhow::Error` was made from is hidden, unless it has been given a context.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        chain(&*self.error).find_map(|link| link.downcast_ref())
    }

    /// The error inside.
    pub fn into_inner(self) -> Box<dyn std::error::Error + Send + Sync> {
        self.error
    }

    /// Whether this came from [`Failure::terminal`].
    pub fn is_terminal(&self) -> bool {
        self.class == Class::Terminal
    }

    /// Whether it tells [`OnFailure`](crate::OnFailure) that the reconcile timed out.
    pub fn is_timeout(&self) -> bool {
        self.class == Class::Timeout
    }

    /// Whether it tells [`OnFailure`](crate::OnFailure) that the reconcile panicked.
    pub fn is_panic(&self) -> bool {
        self.class == Class::Panic
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::new(Class::Passing, error)
    }
}

#[cfg(feature = "anyhow")]
impl From<Failure> for anyhow::Error {
    fn from(failure: Failure) -> Self {
        Self::from_boxed(failure.error)
    }
}

// Its `Display` is in `cluster/client/redact.rs`, because it has to know `kube`'s errors.

/// An error and its sources, outermost first. The bound guards against a chain that loops.
pub(crate) fn chain<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source()).take(32)
}

/// Runs a user's function, and gives `None` if it panics. The panic hook has reported the details
/// by then.
pub(crate) fn contain<T>(function: impl FnOnce() -> T) -> Option<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(function)).ok()
}

/// A type as a user writes it, without the paths.
pub(crate) fn short_name<T>() -> String {
    let pieces = std::any::type_name::<T>().split_inclusive(['<', '>', ',', ' ', '&']);
    pieces
        .filter_map(|piece| piece.rsplit("::").next())
        .collect()
}

/// Cuts `text` to at most `limit` bytes, on a character boundary.
pub(crate) fn truncated(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}
