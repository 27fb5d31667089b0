//! The crate's one error type.

use std::path::PathBuf;

/// Why a call failed. Every message names the cause and, where there is one, the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter is unknown, out of range or contradicts another.
    #[error("{0}")]
    Parameter(String),
    /// Features, labels, weights or base margins cannot be used.
    #[error("{0}")]
    Data(String),
    /// The columns do not match those that the model was trained on.
    #[error("{0}")]
    Schema(String),
    /// A model file is damaged, foreign or of a later version.
    #[error("cannot read the model: {0}")]
    ModelFile(String),
    /// Another engine cannot represent the model.
    #[error("cannot export the model: {0}")]
    Export(String),
    /// The request passes a stated limit or needs more memory than there is.
    #[error("{0}")]
    TooLarge(String),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system reported.
        source: std::io::Error,
    },
    /// The operating system refused to start threads.
    #[error("cannot start worker threads: {0}")]
    Threads(String),
    /// An [`Interrupt`](crate::Interrupt) was raised.
    #[error("interrupted")]
    Interrupted,
    /// Your own code failed: a [`Callback`](crate::Callback), a reader of batches or a cluster.
    #[error("a callback failed: {0}")]
    Callback(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Says which evaluation set the error is about.
    pub(crate) fn in_evaluation_set(self, name: &str) -> Error {
        self.within(format_args!("evaluation set {name:?}"))
    }

    /// Says which rows the error is about.
    pub(crate) fn within(self, place: std::fmt::Arguments) -> Error {
        match self {
            Error::Data(why) => Error::Data(format!("{place}: {why}")),
            Error::Schema(why) => Error::Schema(format!("{place}: {why}")),
            other => other,
        }
    }
}

/// The result of a fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns the given kind of error, with a formatted message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::$kind(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// "; did you mean ...?" with the closest of `known`, or nothing if none is close.
pub(crate) fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let given = given.to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name))
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, name)| format!("; did you mean {name:?}?"))
}
