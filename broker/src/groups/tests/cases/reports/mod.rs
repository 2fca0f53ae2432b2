//! What a group tells a person during a release.

mod doctor;
mod explain;
mod status;

use super::*;
