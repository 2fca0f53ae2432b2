//! libpq's connection parameters, from a URL and from the `PG...` environment variables.
//!
//! No error repeats a value, because a password can be in the wrong place.

use std::collections::BTreeMap;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

/// Looks up an environment variable.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The variables that give a parameter which the URL leaves out. Those of unsupported parameters
/// are here too, so that they are refused.
const VARIABLES: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("service", "PGSERVICE"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

/// The parameters that nobody has taken yet. A password need not be UTF-8, so values are bytes.
pub(super) struct Parameters(BTreeMap<String, Vec<u8>>);

impl Parameters {
    pub fn read(url: &str, environment: Environment<'_>) -> Result<Parameters, String> {
        let url = url.trim();
        let rest = url
            .strip_prefix("postgres://")
            .or_else(|| url.strip_prefix("postgresql://"))
            .ok_or("expected postgres://USER:PASSWORD@HOST:PORT/DATABASE")?;
        let (user_info, rest) = split_user_info(rest)?;
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        // If a password has an unescaped @, its second part would be read as the host, and logged.
        if location.contains('@') {
            return Err("the URL has more than one @; write that of a password as %40".to_owned());
        }
        let (hosts, database) = location.split_once('/').unwrap_or((location, ""));
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(split_port).unzip();

        let mut parameters = Parameters(BTreeMap::new());
        parameters.set("user", user);
        parameters.set("password", password);
        parameters.set("host", &hosts.join(","));
        parameters.set("port", &ports.join(","));
        parameters.set("dbname", database);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let is_name =
                |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            match pair.split_once('=') {
                // libpq takes these two older spellings.
                Some(("ssl", "true") | ("requiressl", "1")) => parameters.set("sslmode", "require"),
                Some((name, value)) if is_name(name) => parameters.set(name, value),
                _ => return Err("expected NAME=VALUE after ? and &; in a password, write ? as %3F, & as %26 and @ as %40".to_owned()),
            }
        }
        for (name, variable) in VARIABLES {
            if let Some(value) = environment(variable).filter(|value| !value.is_empty()) {
                parameters.0.entry((*name).to_owned()).or_insert(value.into_bytes());
            }
        }
        Ok(parameters)
    }

    /// An empty value is the same as none.
    fn set(&mut self, name: &str, encoded: &str) {
        if !encoded.is_empty() {
            self.0.insert(name.to_owned(), percent_decode_str(encoded).collect());
        }
    }

    pub fn take_bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        self.0.remove(name)
    }

    pub fn take<T: FromStr>(&mut self, name: &str) -> Result<Option<T>, String> {
        let Some(bytes) = self.take_bytes(name) else { return Ok(None) };
        let value = str::from_utf8(&bytes).ok().and_then(|text| text.parse().ok());
        value.map(Some).ok_or_else(|| format!("the value of {name} is not valid"))
    }

    /// Takes a parameter that must be one of some words, and returns the meaning of its word.
    pub fn take_word<T: Copy>(
        &mut self,
        name: &str,
        words: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let Some(value) = self.take_bytes(name) else { return Ok(None) };
        match words.iter().find(|(word, _)| word.as_bytes().eq_ignore_ascii_case(&value)) {
            Some(&(_, meaning)) => Ok(Some(meaning)),
            None => {
                let words: Vec<&str> = words.iter().map(|&(word, _)| word).collect();
                Err(format!(
                    "{name} must be one of these, which graymq supports: {}",
                    words.join(", ")
                ))
            }
        }
    }

    /// Takes a parameter that is supported only with the values that graymq meets anyway.
    pub fn allow_only(&mut self, name: &str, values: &[&str]) -> Result<(), String> {
        let words: Vec<_> = values.iter().map(|&value| (value, ())).collect();
        self.take_word(name, &words).map(drop)
    }

    /// Refuses a parameter that nobody has taken.
    pub fn finish(self) -> Result<(), String> {
        let Some(name) = self.0.into_keys().next() else { return Ok(()) };
        Err(match VARIABLES.iter().find(|(known, _)| *known == name) {
            Some((_, variable)) => {
                format!("graymq does not support the parameter {name}, or {variable}")
            }
            None => format!("graymq does not support the parameter {name}"),
        })
    }
}

/// Splits `USER:PASSWORD@REST`. The first part is empty if there is no user.
fn split_user_info(text: &str) -> Result<(&str, &str), String> {
    let Some((before, after)) = text.split_once('@') else { return Ok(("", text)) };
    match before.split_once('?') {
        // The @ is in a parameter, as in `host/database?user=me@example`.
        Some((location, query)) if query.contains('=') && location.contains('/') => Ok(("", text)),
        Some((_, query)) if query.contains('=') => {
            Err("write an @ in a parameter as %40, and a ? in a password as %3F".to_owned())
        }
        _ => Ok((before, after)),
    }
}

/// Splits `HOST:PORT` or `[IPV6]:PORT`. The port may be left out.
fn split_port(text: &str) -> (&str, &str) {
    match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => text.split_once(':').unwrap_or((text, "")),
    }
}
