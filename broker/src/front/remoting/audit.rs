//! Writes the [audit log](crate::front::audit) for the requests of admin tools.

use std::net::SocketAddr;

use graymq_remoting::{Command, RequestCode};

use super::answer::Handled;
use crate::front::audit;
use crate::model::hide_secrets;

const SECRET_FIELDS: [&str; 2] = ["Signature", "SecurityToken"];

/// Logs an admin request that has been handled, unless it only reads.
pub(super) fn log_change(caller: SocketAddr, request: &Command<'_>, handled: &Handled) {
    let code = request.code();
    if only_reads(code) {
        return;
    }
    let fields = request
        .fields
        .iter()
        .filter(|(name, _)| !SECRET_FIELDS.contains(name))
        .map(|(name, value)| format!("{name}={}", hide_secrets(value)));
    // That request's body is a user's message, which does not belong in a log.
    let body = (code != RequestCode::CONSUME_MESSAGE_DIRECTLY).then(|| {
        let text = String::from_utf8_lossy(&request.body);
        hide_secrets(text.trim())
    });
    let arguments = fields.chain(body).collect::<Vec<_>>().join(" ");
    let outcome = if handled.is_ok() { "accepted" } else { "refused" };
    let command = code.name().map_or_else(|| code.to_string(), str::to_owned);
    audit::log(caller, &command, arguments.trim_end(), outcome);
}

/// Apache names its requests by what they do.
fn only_reads(code: RequestCode) -> bool {
    const PREFIXES: [&str; 4] = ["GET_", "QUERY_", "VIEW_", "INVOKE_BROKER_TO_GET_"];
    code.name().is_some_and(|name| PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
}
