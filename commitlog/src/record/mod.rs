//! Records: Apache RocketMQ's layout byte for byte, each followed in the log by a trailer that
//! clients never see. A record with its trailer is a *frame*.

mod frame;
mod layout;
mod trailer;
mod verified;

pub(crate) use self::frame::{Found, Frame, Scan};
pub(crate) use self::layout::{
    BORN_HOST_V6, Cursor, STORE_HOST_V6, check_topic, ending_len, magic, put_ending,
    unverified_content,
};
pub(crate) use self::trailer::{Salt, TRAILER_BYTES, Trailer};
pub use self::verified::Record;
