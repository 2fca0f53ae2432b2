//! The parser for every argument that is a path.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::config::path::refuse_url;

pub(super) fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| refuse_url(&path.to_string_lossy()).map(|()| path))
}
