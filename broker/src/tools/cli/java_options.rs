//! The `-D` options in `JAVA_OPT` and `JAVA_OPT_EXT`, which Apache's scripts pass to the JVM.
//!
//! Apache takes its TLS settings only from there. So each `-Dtls.` option is applied or stops the
//! start. Options for the JVM itself, such as `-Xmx`, mean nothing here.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use anyhow::{Context, bail};

use crate::config::{self, Applied, DEFAULT_TLS_FILE, Settings};
use crate::model::excerpt;

const VARIABLES: &str = "JAVA_OPT or JAVA_OPT_EXT";
/// Apache's TLS guide shows this option, but Apache's code does not read it.
const GUIDE_MODE: &str = "org.apache.rocketmq.remoting.ssl.mode";

/// The system properties, by name.
#[derive(Default)]
pub(super) struct JavaOptions(BTreeMap<String, String>);

impl JavaOptions {
    /// If an option is given twice, the later one counts, and `JAVA_OPT_EXT` comes last.
    pub fn from_environment() -> JavaOptions {
        let mut properties = BTreeMap::new();
        for text in ["JAVA_OPT", "JAVA_OPT_EXT"].into_iter().filter_map(env::var_os) {
            for word in text.to_string_lossy().split_whitespace() {
                // A compose file can leave quotes around the whole variable.
                if let Some(property) = without_quotes(word).strip_prefix("-D") {
                    let (name, value) = property.split_once('=').unwrap_or((property, ""));
                    properties.insert(name.to_owned(), without_quotes(value).to_owned());
                }
            }
        }
        JavaOptions(properties)
    }

    /// As with Apache, these options win over `broker.conf`, except for the name servers.
    pub fn apply(&self, settings: &mut Settings) -> anyhow::Result<()> {
        for (name, value) in &self.0 {
            match name.as_str() {
                "rocketmq.namesrv.addr" if settings.namesrv_addr.is_empty() => {
                    _ = settings.set("namesrvAddr", value).context(VARIABLES)?;
                }
                "rocketmq.acl.plain.file" => _ = settings.set(name, value).context(VARIABLES)?,
                GUIDE_MODE => tracing::warn!(
                    "-D{GUIDE_MODE} has no effect, as on Apache's broker; use -Dtls.server.mode"
                ),
                "tls.config.file" => {}
                _ if is_tls(name) => set_tls(settings, name, value).context(VARIABLES)?,
                _ => {}
            }
        }
        match self.tls_file() {
            Some(file) => {
                config::path::refuse_url(file)
                    .map_err(anyhow::Error::msg)
                    .context("-Dtls.config.file")?;
                self.apply_tls_file(settings, Path::new(file))
                    .with_context(|| format!("-Dtls.config.file={file}"))
            }
            None => Ok(()),
        }
    }

    /// The file that is named, or else Apache's default file if there is any `-Dtls.` option.
    fn tls_file(&self) -> Option<&str> {
        match self.0.get("tls.config.file").map(String::as_str) {
            Some(DEFAULT_TLS_FILE | "") | None => {
                let is_wanted = self.0.keys().any(|name| is_tls(name));
                (is_wanted && Path::new(DEFAULT_TLS_FILE).exists()).then_some(DEFAULT_TLS_FILE)
            }
            named => named,
        }
    }

    /// As with Apache, the file wins over the options, except for whether TLS is used.
    fn apply_tls_file(&self, settings: &mut Settings, file: &Path) -> anyhow::Result<()> {
        let text = config::text::read(file, config::MAX_FILE_BYTES)?;
        for (name, value) in config::properties(&text) {
            let is_switch = matches!(name.as_str(), "tls.server.mode" | "tls.enable");
            if !is_tls(&name) {
                tracing::warn!(
                    "{}: {} is ignored: it is not a TLS key",
                    file.display(),
                    excerpt(&name)
                );
            } else if !(is_switch && self.0.contains_key(&name)) {
                set_tls(settings, &name, &value)?;
            }
        }
        Ok(())
    }
}

fn without_quotes(text: &str) -> &str {
    text.trim_matches(['"', '\''])
}

fn is_tls(name: &str) -> bool {
    name.to_ascii_lowercase().starts_with("tls.")
}

fn set_tls(settings: &mut Settings, name: &str, value: &str) -> anyhow::Result<()> {
    let key = if name == "tls.enable" { "useTLS" } else { name };
    match settings.set(key, value)? {
        Applied::Ignored { .. } if !value.is_empty() => {
            bail!("graymq does not support {}; remove it to run without it", excerpt(name))
        }
        _ => Ok(()),
    }
}
