//! The user of `initAuthenticationUser`.

use std::fmt;

use serde::Deserialize;

/// A user who may sign requests. `Debug` hides the password.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    /// What clients call the access key.
    pub username: String,
    /// What clients call the secret key.
    pub password: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("username", &self.username).finish_non_exhaustive()
    }
}
