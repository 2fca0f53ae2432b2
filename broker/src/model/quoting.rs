//! Repeating a user's text in an error or a log line, without the secrets in it.

use std::net::Ipv6Addr;

/// What is shown in place of a secret.
pub(crate) const HIDDEN: &str = "******";

/// Parts of the names that a secret can follow, as in `"password":"..."` or `secretKey: ...`.
const SECRET_NAMES: [&str; 6] = ["passw", "pwd", "secret", "token", "authenticat", "username"];

/// The start of a user's text, quoted and escaped, for use in a message.
pub(crate) fn excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 64;

    let text = hide_secrets(text);
    match text.char_indices().nth(MAX_CHARS) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// Hides the `user:password` of an address, and all that follows a name such as `password`.
///
/// A value that is known to be a secret must not be shown at all. This function is for text that
/// a secret can get into by mistake.
pub(crate) fn hide_secrets(text: &str) -> String {
    let mut text = hide_user_info(text);
    if let Some(start) = secret_start(&text) {
        text.replace_range(start.., HIDDEN);
    }
    text
}

fn hide_user_info(text: &str) -> String {
    let Some((before, host)) = text.rsplit_once('@') else { return text.to_owned() };
    match before.split_once("://") {
        Some((scheme, _)) => format!("{scheme}://{HIDDEN}@{host}"),
        // A client id is `address@instance`, and its address may be IPv6.
        None if before.contains(':') && before.parse::<Ipv6Addr>().is_err() => {
            format!("{HIDDEN}@{host}")
        }
        None => text.to_owned(),
    }
}

/// Where the text continues after the first name that contains one of [`SECRET_NAMES`].
fn secret_start(text: &str) -> Option<usize> {
    let lowercase = text.to_ascii_lowercase();
    let name = SECRET_NAMES.iter().filter_map(|name| lowercase.find(name)).min()?;
    let ends_name = |c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c);
    let (length, separator) = text[name..].char_indices().find(|&(_, c)| ends_name(c))?;
    let start = name + length + separator.len_utf8();
    // In `token.example:9876`, what follows is a port.
    let is_port = separator == ':' && text.contains("://") && text[start..].parse::<u16>().is_ok();
    (start < text.len() && !is_port).then_some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_and_other_text_is_kept() {
        for (text, shown) in [
            ("postgres://ops:a@b/c@db:5432/flags", "postgres://******@db:5432/flags"),
            ("ops:hunter2@db:5432", "******@db:5432"),
            ("postgres://db/flags?PassWord=hunter2", "postgres://db/flags?PassWord=******"),
            ("tls.server.keyPassword：1234", "tls.server.keyPassword：******"),
            (r#"{"username":"a","pasword":"b"}"#, r#"{"username"******"#),
        ] {
            assert_eq!(hide_secrets(text), shown);
        }
        for text in ["10.0.0.1@42", "fe80::1@42", "secretKey", "http://token.example:9870", "a=b"] {
            assert_eq!(hide_secrets(text), text);
        }
    }
}
