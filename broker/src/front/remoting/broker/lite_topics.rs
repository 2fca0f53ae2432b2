//! Lite topics are not supported. A request that names one must not be served from its parent topic.

use graymq_remoting::Command;

use crate::error::Error;

pub(super) fn refuse_lite_topic(request: &Command<'_>) -> Result<(), Error> {
    match request.fields.get("liteTopic") {
        None | Some("") => Ok(()),
        Some(_) => Err(Error::invalid("lite topics (the field liteTopic) are not supported")),
    }
}
