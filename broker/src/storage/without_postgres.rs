//! Takes the place of the PostgreSQL flag store in a build without the feature `postgres`.

use std::str::FromStr;

use super::flag_store::FlagStore;

/// No text is one, so `--flag-store` is refused.
#[derive(Clone, Debug)]
pub(crate) enum DatabaseUrl {}

impl FromStr for DatabaseUrl {
    type Err = String;

    fn from_str(_: &str) -> Result<DatabaseUrl, String> {
        Err("this graymq was built without the Cargo feature `postgres`".to_owned())
    }
}

pub(crate) fn flag_store_at(url: &DatabaseUrl) -> Box<dyn FlagStore> {
    match *url {}
}
