//! The headers of a call: who makes it, its signature and its deadline.

use std::time::Duration;

use data_encoding::HEXUPPER_PERMISSIVE;
use graymq_remoting::signature::Credentials;
use hyper::HeaderMap;

use crate::group::{ClientLibrary, Protocol};

/// The languages that the SDKs name, as remoting spells them.
const LANGUAGES: [&str; 8] = ["JAVA", "GO", "PYTHON", "CPP", "DOTNET", "RUST", "PHP", "NODE_JS"];

#[derive(Clone, Copy)]
pub(super) struct Headers<'a>(pub &'a HeaderMap);

impl<'a> Headers<'a> {
    fn get(self, name: &'static str) -> Option<&'a str> {
        str::from_utf8(self.0.get(name)?.as_bytes()).ok().filter(|value| !value.is_empty())
    }

    pub fn client_id(self) -> Option<&'a str> {
        self.get("x-mq-client-id")
    }

    pub fn gray_flag(self) -> Option<&'a str> {
        self.get("x-mq-gray-flag")
    }

    pub fn library(self) -> ClientLibrary {
        let language = match self.get("x-mq-language").unwrap_or_default() {
            // This is what the Node.js SDK calls itself.
            "HTTP" => "NODE_JS",
            named => LANGUAGES.into_iter().find(|known| *known == named).unwrap_or("OTHER"),
        };
        ClientLibrary { language, version: 0, protocol: Protocol::Grpc }
    }

    /// How long the client waits for the whole reply.
    pub fn timeout(self) -> Option<Duration> {
        let text = self.get("grpc-timeout")?;
        let (count, unit) = text.split_at_checked(text.len() - 1)?;
        let unit = match unit {
            "H" => Duration::from_hours(1),
            "M" => Duration::from_mins(1),
            "S" => Duration::from_secs(1),
            "m" => Duration::from_millis(1),
            "u" => Duration::from_micros(1),
            "n" => Duration::from_nanos(1),
            _ => return None,
        };
        unit.checked_mul(count.parse().ok()?)
    }

    /// One `Name=value` of `authorization: MQv2-HMAC-SHA1 Credential=KEY/region, Signature=HEX`.
    fn authorization(self, name: &str) -> Option<&'a str> {
        let (_algorithm, parts) = self.get("authorization")?.split_once(' ')?;
        parts.split(',').find_map(|part| part.trim().strip_prefix(name)?.strip_prefix('='))
    }

    pub fn access_key(self) -> Option<&'a str> {
        self.authorization("Credential")?.split('/').next()
    }

    /// The signature covers only the text of the date, which each SDK writes in its own way.
    pub fn is_signed_by(self, credentials: &Credentials) -> bool {
        let (Some(date), Some(hex)) = (self.get("x-mq-date-time"), self.authorization("Signature"))
        else {
            return false;
        };
        let signature = HEXUPPER_PERMISSIVE.decode(hex.as_bytes());
        signature.is_ok_and(|signature| credentials.is_signature_of(date.as_bytes(), &signature))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn a_timeout_has_one_of_six_units() {
        for (text, millis) in [
            ("2H", Some(7_200_000)),
            ("2M", Some(120_000)),
            ("2S", Some(2000)),
            ("2m", Some(2)),
            ("2000u", Some(2)),
            ("99999999n", Some(99)),
            ("2", None),
            ("-2S", None),
            ("S", None),
        ] {
            let timeout = Headers(&headers(&[("grpc-timeout", text)])).timeout();
            assert_eq!(timeout.map(|timeout| timeout.as_millis()), millis, "{text}");
        }
    }

    /// The key, the text and the digest are the second test case of RFC 2202.
    #[test]
    fn a_signature_is_the_hmac_of_the_date_in_hex_of_either_case() {
        let digest = "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79";
        let is_accepted = |secret, signature: &str| {
            let value = format!(
                "MQv2-HMAC-SHA1 Credential=shop/cn/Rocketmq, SignedHeaders=x-mq-date-time, Signature={signature}"
            );
            let date = ("x-mq-date-time", "what do ya want for nothing?");
            let map = headers(&[("authorization", &value), date]);
            assert_eq!(Headers(&map).access_key(), Some("shop"));
            Headers(&map).is_signed_by(&Credentials::new("shop", secret))
        };
        assert!(is_accepted("Jefe", digest) && is_accepted("Jefe", &digest.to_uppercase()));
        assert!(!is_accepted("Jeff", digest) && !is_accepted("Jefe", &digest[..38]));
        assert!(!is_accepted("Jefe", ""));
    }
}
