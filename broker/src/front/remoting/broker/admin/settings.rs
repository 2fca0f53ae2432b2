//! Showing and changing the broker's settings, which travel as Java properties.

use std::fmt::Write;

use graymq_remoting::messages::BrokerConfigReply;
use graymq_remoting::{Command, Reply, fastjson};

use crate::config::{self, Applied};
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::Link;

impl Link<'_> {
    pub(super) fn show_settings(&self, _: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let (address, mut text) = (self.own_address(), String::new());
        for (key, value) in self.broker.settings().entries() {
            // Tools build the broker's address from these two, which need not have been set.
            let value = match key {
                "brokerIP1" => address.host.clone(),
                "listenPort" => address.port.to_string(),
                _ => escaped(&value),
            };
            _ = writeln!(text, "{key}={value}");
        }
        let version = fastjson::to_vec(&self.data_version())?;
        let fields = BrokerConfigReply { version: &String::from_utf8_lossy(&version) };
        answer.send(Reply::success().fields(fields).body(text))
    }

    pub(super) fn update_settings(
        &self,
        request: &Command<'_>,
        answer: &mut Answer<'_>,
    ) -> Handled {
        if request.body.len() as u64 > config::MAX_FILE_BYTES {
            return Err(Error::Limit {
                what: "bytes of settings",
                limit: config::MAX_FILE_BYTES as usize,
            }
            .into());
        }
        let text = str::from_utf8(&request.body)
            .map_err(|_| Error::invalid("the settings are not UTF-8"))?;
        let changes = config::properties(text);
        let applied =
            self.broker.update_settings(changes.iter().map(|(key, value)| (&**key, &**value)))?;
        for ((key, _), applied) in changes.iter().zip(applied) {
            match applied {
                Applied::Known => {
                    tracing::info!("{} has changed the setting {key:?}", self.session.address)
                }
                Applied::Ignored { reason } => tracing::warn!("updateBrokerConfig: {reason}"),
            }
        }
        answer.done()
    }
}

/// A value as Java's `Properties.load` must be given it, which reads bytes as Latin-1.
fn escaped(value: &str) -> String {
    let escape = |unit| match u8::try_from(unit) {
        Ok(b'\\') => r"\\".to_owned(),
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!(r"\u{unit:04X}"),
    };
    value.encode_utf16().map(escape).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_survive_javas_reader() {
        assert_eq!(super::escaped(r"D:\users\数据"), r"D:\\users\\\u6570\u636E");
    }
}
