//! Any bytes as a settings file, read both as a `broker.conf` and as TOML.

#![no_main]

#[expect(dead_code, unused_imports, reason = "the broker uses more of the module")]
#[path = "../../../broker/src/config/mod.rs"]
mod config;
#[expect(dead_code, unused_imports, reason = "the broker uses more of the module")]
#[path = "../../../broker/src/model/mod.rs"]
mod model;

use std::fs;

use graymq_fuzz::assert_printable;
use tempfile::NamedTempFile;

use crate::config::Settings;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for suffix in [".conf", ".toml"] {
        let file = NamedTempFile::with_suffix(suffix).unwrap();
        fs::write(&file, bytes).unwrap();
        let mut settings = Settings::default();
        match settings.load(file.path()) {
            Ok(warnings) => {
                warnings.iter().for_each(assert_printable);
                assert_shown_values_read_back(&settings);
            }
            Err(refusal) => {
                assert_printable(refusal);
                assert_eq!(settings.entries(), Settings::default().entries());
            }
        }
    }
    // Whatever a value holds, Java's escapes can carry it.
    let value = config::text::decode(bytes);
    let escaped: String = value.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
    assert_eq!(config::properties(&format!("key={escaped}")), [("key".to_owned(), value)]);
});

fn assert_shown_values_read_back(settings: &Settings) {
    let mut again = settings.clone();
    for (key, shown) in settings.entries() {
        assert!(!shown.contains(char::is_control), "{key} is {shown:?}");
        if key != "initAuthenticationUser" {
            assert_eq!(again.set(key, &shown).unwrap(), config::Applied::Known);
        }
    }
    assert_eq!(format!("{again:?}"), format!("{settings:?}"));
}
