//! A JSON header. One that is standard JSON must read as it does with serde_json.

#![no_main]

use graymq_fuzz::command::assert_round_trips;
use graymq_fuzz::{assert_printable, plain_json};
use graymq_remoting::{Command, frame};
use serde_json::value::RawValue;

libfuzzer_sys::fuzz_target!(|header: &[u8]| {
    let [length, header_length] = [header.len() + 4, header.len()].map(|length| length as u32);
    let bytes = [&length.to_be_bytes(), &header_length.to_be_bytes(), header].concat();
    let command = frame::decode(&bytes).map(|whole| whole.expect("a whole frame").0);
    match &command {
        Ok(command) => assert_round_trips(command),
        Err(refusal) => assert_printable(refusal),
    }
    if let Some(plain) = plain_json::parse(header)
        && plain_json::without_nulls(plain, plain_json::MAX_DEPTH).is_some()
    {
        assert_eq!(command.ok().as_ref().map(Header::of), Header::expected(plain));
    }
});

#[derive(Debug, Default, PartialEq)]
struct Header {
    code: i32,
    opaque: i32,
    version: i32,
    remark: String,
    fields: Vec<(String, String)>,
}

impl Header {
    fn of(command: &Command<'_>) -> Self {
        Self {
            code: command.code().0,
            opaque: command.envelope.opaque,
            version: command.envelope.version,
            remark: command.remark.to_string(),
            fields: command.fields.iter().map(|(name, text)| (name.into(), text.into())).collect(),
        }
    }

    /// `None` if the header must be refused.
    fn expected(plain: &RawValue) -> Option<Self> {
        let mut header = Self::default();
        for (key, value) in plain_json::members(plain)? {
            let integer = || text(value).parse::<i32>().ok();
            // Letter case, `_` and `-` in a key do not matter.
            match key.replace(['_', '-'], "").to_ascii_lowercase().as_str() {
                "code" => header.code = integer()?,
                "opaque" => header.opaque = integer()?,
                "version" => header.version = integer()?,
                "flag" => _ = integer()?,
                "remark" => header.remark = text(value),
                "extfields" => {
                    let fields = plain_json::members(value)?.into_iter();
                    header.fields.extend(fields.map(|(name, value)| (name, text(value))));
                }
                _ => {}
            }
        }
        (header.fields.len() <= frame::MAX_FIELDS).then_some(header)
    }
}

/// The content of a string, or any other value as it was written.
fn text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
}
