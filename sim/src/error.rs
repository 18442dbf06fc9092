use std::io;

/// Why the bench could not be started or reached.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("unknown board model `{name}`; the models are {valid}, or a file of ST's device database")]
    UnknownModel { name: String, valid: String },
    #[error("the bench has no JTAG adapter for `{0}`; it has one for f407, h743 and h743g")]
    NoJtag(String),
    #[error("unknown quirk `{name}`; the quirks are {valid}")]
    UnknownQuirk { name: String, valid: String },
    #[error("cannot {action}: {cause}")]
    Io { action: String, cause: io::Error },
    #[error("the bench refused: {0}")]
    Refused(String),
    #[error("cannot build the virtual board: {0}")]
    Board(String),
}

/// Names the action that an I/O error interrupted.
pub(crate) trait Doing<T> {
    fn doing(self, action: impl Into<String>) -> Result<T, Error>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, action: impl Into<String>) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { action: action.into(), cause })
    }
}
