//! Showing and changing the broker's settings, which travel as Java properties.

use graymq_remoting::messages::BrokerConfigReply;
use graymq_remoting::{Command, Reply, fastjson};

use super::replies::{data_version, own_address};
use crate::admin::settings;
use crate::config::{self, Applied};
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::context::RequestContext;
use crate::front::remoting::java_properties;

pub(super) fn show_settings(
    cx: &RequestContext<'_>,
    _: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let address = own_address(cx);
    let mut entries = cx.broker.settings.get().entries();
    for (key, value) in &mut entries {
        // Tools build the broker's address from these two, which need not have been set.
        match *key {
            "brokerIP1" => value.clone_from(&address.host),
            "listenPort" => *value = address.port.to_string(),
            _ => {}
        }
    }
    let text = java_properties::to_text(entries);
    let version = fastjson::to_vec(&data_version(cx))?;
    let fields = BrokerConfigReply { version: &String::from_utf8_lossy(&version) };
    answer.send(Reply::success().fields(fields).body(text))
}

pub(super) fn update_settings(
    cx: &RequestContext<'_>,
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
    let text =
        str::from_utf8(&request.body).map_err(|_| Error::invalid("the settings are not UTF-8"))?;
    let changes = config::properties(text);
    let applied =
        settings::update(cx.broker, changes.iter().map(|(key, value)| (&**key, &**value)))?;
    for ((key, _), applied) in changes.iter().zip(applied) {
        match applied {
            Applied::Known => {
                tracing::info!("{} has changed the setting {key:?}", cx.session().info.address)
            }
            Applied::Ignored { reason } => tracing::warn!("updateBrokerConfig: {reason}"),
        }
    }
    answer.done()
}
