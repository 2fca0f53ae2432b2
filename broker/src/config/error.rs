//! What the user is told about settings that were refused or ignored.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::text::UNDECODABLE;

/// Why a setting or a file was refused. Each message is complete, with its cause.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// The value does not suit the key.
    #[error("{key}: {cause}")]
    BadValue {
        /// The key, in Apache's spelling.
        key: &'static str,
        /// What was found and what is allowed.
        cause: String,
    },
    /// The key asks for a protection that graymq does not give.
    #[error("{key} asks for {feature}, which graymq lacks; remove the key to run without it")]
    UnsupportedSecurity {
        /// The key, in Apache's spelling.
        key: &'static str,
        /// What it turns on.
        feature: &'static str,
    },
    /// The key cannot change while the broker runs.
    #[error("{key} only counts at the start; set it with -c or --set and restart the broker")]
    NeedsRestart {
        /// The key, in Apache's spelling.
        key: &'static str,
    },
    /// A line of a file has bytes that are not UTF-8.
    #[error("{UNDECODABLE}")]
    Undecodable,
    /// The text is not TOML of the expected shape.
    #[error("{0}")]
    Toml(String),
    /// The file is missing, too large or not text.
    #[error("cannot read {}: {cause}", file.display())]
    Unreadable {
        /// The path as given.
        file: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// One of the other errors, found in a file.
    #[error("{}, line {line}: {cause}", file.display())]
    InFile {
        /// The path as given.
        file: PathBuf,
        /// Counted from 1.
        line: usize,
        /// What is wrong there.
        cause: Box<ConfigError>,
    },
}

impl ConfigError {
    pub(super) fn at(self, file: &Path, line: usize) -> ConfigError {
        ConfigError::InFile { file: file.to_owned(), line, cause: Box::new(self) }
    }
}

/// A line of a file that may not do what its writer meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub(super) file: PathBuf,
    pub(super) line: usize,
    pub(super) message: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}: {}", self.file.display(), self.line, self.message)
    }
}
