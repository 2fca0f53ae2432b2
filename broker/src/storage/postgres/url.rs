//! The URL of `--flag-store`, which means what it means to `psql`. Its errors and its `Display`
//! never show the password.

use std::error::Error;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{env, fmt};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use tokio_postgres::Config;
use tokio_postgres::config::TargetSessionAttrs;

use super::parameters::{Environment, Parameters};
use super::password_file;
use super::tls::Tls;
use crate::config::{MAX_FILE_BYTES, text};

const DEFAULT_PORT: u16 = 5432;
/// libpq waits for ever by default, but a name server must report an outage.
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The parameters that the driver reads as libpq does: libpq's name, and the driver's.
const DRIVER_PARAMETERS: [(&str, &str); 10] = [
    ("user", "user"),
    ("dbname", "dbname"),
    ("options", "options"),
    ("application_name", "application_name"),
    ("channel_binding", "channel_binding"),
    ("keepalives", "keepalives"),
    ("keepalives_idle", "keepalives_idle"),
    ("keepalives_interval", "keepalives_interval"),
    ("keepalives_count", "keepalives_retries"),
    ("keepalives_retries", "keepalives_retries"),
];

#[derive(Clone)]
pub(crate) struct DatabaseUrl {
    /// Never empty.
    pub(super) hosts: Vec<Host>,
    /// Whether the hosts are tried in random order.
    pub(super) is_balanced: bool,
    /// The time that each address has to accept a session.
    pub(super) connect_timeout: Duration,
    /// What is the same for every host.
    pub(super) config: Config,
    pub(super) tls: Tls,
}

#[derive(Clone)]
pub(super) struct Host {
    /// A host name, an IP address, or the folder of a Unix socket.
    pub name: String,
    /// The address to use without looking up the name.
    pub address: Option<IpAddr>,
    pub port: u16,
    /// The password file can have another one for each host.
    pub password: Option<Vec<u8>>,
}

impl FromStr for DatabaseUrl {
    type Err = String;

    fn from_str(url: &str) -> Result<DatabaseUrl, String> {
        DatabaseUrl::parse(url, &|name| env::var(name).ok(), env::home_dir().as_deref())
    }
}

impl DatabaseUrl {
    pub(super) fn parse(
        url: &str,
        environment: Environment<'_>,
        home: Option<&Path>,
    ) -> Result<DatabaseUrl, String> {
        let mut parameters = Parameters::read(url, environment)?;
        let mut hosts = take_hosts(&mut parameters)?;
        let config = take_config(&mut parameters)?;

        let password = parameters.take_bytes("password");
        let default_file = home.map(|home| home.join(".pgpass")).filter(|file| file.exists());
        let passwords = match parameters.take::<PathBuf>("passfile")?.or(default_file) {
            Some(file) if password.is_none() => text::read(&file, MAX_FILE_BYTES)
                .map_err(|cause| format!("passfile: cannot read {}: {cause}", file.display()))?,
            _ => String::new(),
        };
        let system_user = environment("USER").unwrap_or_default();
        let user = config.get_user().unwrap_or(&system_user);
        for host in &mut hosts {
            let name = if host.is_socket() { "localhost" } else { &host.name };
            let wanted = [name, &host.port.to_string(), config.get_dbname().unwrap_or(user), user];
            let from_file = password_file::find(&passwords, wanted).map(String::into_bytes);
            host.password = password.clone().or(from_file);
        }

        let orders = [("disable", false), ("random", true)];
        let url = DatabaseUrl {
            hosts,
            is_balanced: parameters.take_word("load_balance_hosts", &orders)?.unwrap_or(false),
            connect_timeout: match parameters.take::<i32>("connect_timeout")? {
                Some(seconds @ 1..) => Duration::from_secs(seconds.unsigned_abs().into()),
                _ => DEFAULT_CONNECT_TIMEOUT,
            },
            config,
            tls: Tls::take(&mut parameters, home)?,
        };
        parameters.finish()?;
        Ok(url)
    }
}

/// The hosts, still without their passwords.
fn take_hosts(parameters: &mut Parameters) -> Result<Vec<Host>, String> {
    let mut list = |name: &str| -> Result<Vec<String>, String> {
        let text: Option<String> = parameters.take(name)?;
        Ok(text.map_or(Vec::new(), |text| text.split(',').map(str::to_owned).collect()))
    };
    let addresses = list("hostaddr")?;
    let ports = list("port")?;
    let mut names = list("host")?;
    if names.is_empty() {
        names.clone_from(&addresses);
    }
    if names.is_empty() || names.iter().any(String::is_empty) {
        return Err("the URL names no host".to_owned());
    }
    if !addresses.is_empty() && addresses.len() != names.len() {
        return Err("hostaddr must have one address for each host".to_owned());
    }
    if ports.len() > 1 && ports.len() != names.len() {
        return Err("there must be one port, or one for each host".to_owned());
    }
    let mut hosts = Vec::new();
    for (index, name) in names.into_iter().enumerate() {
        let address = match addresses.get(index).map(String::as_str) {
            None | Some("") => None,
            Some(text) => Some(text.parse().map_err(|_| "hostaddr must be an IP address")?),
        };
        let port = match ports.get(index).or(ports.first()).map(String::as_str) {
            None | Some("") => DEFAULT_PORT,
            Some(text) => text.parse().map_err(|_| "a port must be a number up to 65535")?,
        };
        hosts.push(Host { name, address, port, password: None });
    }
    Ok(hosts)
}

fn take_config(parameters: &mut Parameters) -> Result<Config, String> {
    let mut pairs = Vec::new();
    for (name, drivers_name) in DRIVER_PARAMETERS {
        if let Some(value) = parameters.take_bytes(name) {
            pairs.push(format!("{drivers_name}={}", percent_encode(&value, NON_ALPHANUMERIC)));
        }
    }
    let mut config = Config::from_str(&format!("postgres://?{}", pairs.join("&")))
        .map_err(|error| error.source().map_or(error.to_string(), ToString::to_string))?;

    let fallback_name: Option<String> = parameters.take("fallback_application_name")?;
    if config.get_application_name().is_none() {
        config.application_name(fallback_name.as_deref().unwrap_or("graymq"));
    }
    // The driver would read this as seconds.
    if let Some(millis @ 1..) = parameters.take::<u32>("tcp_user_timeout")? {
        config.tcp_user_timeout(Duration::from_millis(millis.into()));
    }
    let sessions = [
        ("any", TargetSessionAttrs::Any),
        ("read-write", TargetSessionAttrs::ReadWrite),
        // graymq writes, so a primary that is read-only would be of no use.
        ("primary", TargetSessionAttrs::ReadWrite),
        ("read-only", TargetSessionAttrs::ReadOnly),
    ];
    if let Some(session) = parameters.take_word("target_session_attrs", &sessions)? {
        config.target_session_attrs(session);
    }
    parameters.allow_only("client_encoding", &["UTF8", "UTF-8", "auto"])?;
    parameters.allow_only("gssencmode", &["disable", "prefer"])?;
    Ok(config)
}

impl Host {
    pub fn is_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.contains(':') {
            write!(f, "[{}]:{}", self.name, self.port)
        } else {
            write!(f, "{}:{}", self.name, self.port)
        }
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<String> = self.hosts.iter().map(Host::to_string).collect();
        write!(f, "PostgreSQL at {}", hosts.join(","))
    }
}
