//! The name of a lane.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize, Serializer};

use super::names::{Grammar, NameError};

const GRAMMAR: Grammar = Grammar {
    kind: "lane name",
    limit: 64,
    allowed: "letters, digits and . _ -",
    allows: |c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-'),
};

const PAUSED: &str = "(paused)";

/// A lane: `normal`, `gray` or any other name.
///
/// Clients belong to a lane and messages are marked with one. A message "marked normal" is an
/// unmarked message. `normal` sorts first.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Lane(Option<Arc<str>>);

impl Lane {
    /// The lane of every client and message that names no other.
    pub const NORMAL: Lane = Lane(None);

    /// The lane that `grayFlag=true` means.
    pub fn gray() -> Lane {
        static GRAY: LazyLock<Lane> = LazyLock::new(|| Lane(Some("gray".into())));
        GRAY.clone()
    }

    /// Where a release keeps the members that it has paused. This lane has no subscriptions and no
    /// offsets. Its name is not a valid one, so no client or message can ask for it.
    pub fn paused() -> Lane {
        Lane(Some(PAUSED.into()))
    }

    pub fn is_paused(&self) -> bool {
        self.0.as_deref() == Some(PAUSED)
    }

    /// Reads a `grayFlag` value, which unlike a name may be empty.
    pub fn from_gray_flag(value: &str) -> Result<Lane, NameError> {
        match value.trim() {
            "" => Ok(Lane::NORMAL),
            name => name.parse(),
        }
    }

    pub fn is_normal(&self) -> bool {
        self.0.is_none()
    }

    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or("normal")
    }
}

impl FromStr for Lane {
    type Err = NameError;

    /// `true` means `gray` and `false` means `normal`, in any letter case.
    fn from_str(text: &str) -> Result<Lane, NameError> {
        let is = |word: &str| text.eq_ignore_ascii_case(word);
        if is("true") || is("gray") {
            Ok(Lane::gray())
        } else if is("false") || is("normal") {
            Ok(Lane::NORMAL)
        } else {
            GRAMMAR.check(text).map(|()| Lane(Some(text.into())))
        }
    }
}

impl TryFrom<String> for Lane {
    type Error = NameError;

    fn try_from(text: String) -> Result<Lane, NameError> {
        text.parse()
    }
}

impl Serialize for Lane {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gray_flag_values_name_lanes() {
        for (value, lane) in [
            ("true", "gray"),
            (" TRUE ", "gray"),
            ("Gray", "gray"),
            ("false", "normal"),
            ("", "normal"),
            ("Normal", "normal"),
            ("v2.1-Blue", "v2.1-Blue"),
        ] {
            assert_eq!(Lane::from_gray_flag(value).unwrap().as_str(), lane, "{value:?}");
        }
        assert!(Lane::from_gray_flag("two words").is_err());
        assert!("".parse::<Lane>().is_err());
        assert!(Lane::paused().as_str().parse::<Lane>().is_err());
    }
}
