//! RocketMQ's request signatures: HMAC-SHA1, keyed by a secret, over the values of the header's fields in the order of
//! their names and then the body.
//!
//! The scheme covers neither the request code nor a time, so whoever can read a connection can replay its requests.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use smallvec::SmallVec;

use crate::frame::{self, Body, EncodeError, Outgoing, ToFields};
use crate::{Command, Language, Request};

/// The field that names the signer.
pub const ACCESS_KEY: &str = "AccessKey";
#[doc(hidden)]
pub const SIGNATURE: &str = "Signature";
const SECURITY_TOKEN: &str = "SecurityToken";
const UNIQUE_KEY_QUERY: &str = "_UNIQUE_KEY_QUERY";

/// Java's client 4.9.3, the last one to leave [`UNIQUE_KEY_QUERY`] out of what it signs.
const LAST_VERSION_WITH_UNSIGNED_QUERY_FLAG: i32 = 399;

/// An access key and its secret. `Debug` hides the secret.
#[derive(Clone)]
pub struct Credentials {
    access_key: String,
    keyed: Hmac<Sha1>,
}

impl Credentials {
    /// RocketMQ 5 calls the two a user name and a password.
    pub fn new(access_key: impl Into<String>, secret_key: &str) -> Self {
        let keyed = Hmac::new_from_slice(secret_key.as_bytes()).expect("HMAC takes any key length");
        Self { access_key: access_key.into(), keyed }
    }

    /// The name that requests are signed under.
    pub fn access_key(&self) -> &str {
        &self.access_key
    }

    /// Whether `request` was signed with this secret. The comparison takes the same time wherever signatures differ.
    pub fn have_signed(&self, request: &Command<'_>) -> bool {
        let Some(Ok(signature)) = request.fields.get(SIGNATURE).map(|text| STANDARD.decode(text))
        else {
            return false;
        };
        let is_old = request.envelope.version <= LAST_VERSION_WITH_UNSIGNED_QUERY_FLAG;
        let fits = |with_token: bool| {
            let signed = request.fields.iter().filter(|&(name, _)| match name {
                UNIQUE_KEY_QUERY => !is_old,
                SECURITY_TOKEN => with_token,
                _ => true,
            });
            self.digest(signed, &request.body).verify_slice(&signature).is_ok()
        };
        // Go's client sends its token without signing it.
        let is_go = request.envelope.language == Language::Go;
        fits(true) || (is_go && request.fields.get(SECURITY_TOKEN).is_some() && fits(false))
    }

    /// Whether `signature` is that of `text`, which is how gRPC calls are signed.
    #[doc(hidden)]
    pub fn is_signature_of(&self, text: &[u8], signature: &[u8]) -> bool {
        self.keyed.clone().chain_update(text).verify_slice(signature).is_ok()
    }

    /// Adds the access key and the signature to `request`.
    #[doc(hidden)]
    pub fn sign<F: ToFields>(
        &self,
        request: Request<F, impl Body>,
    ) -> Result<Request<impl ToFields, Vec<u8>>, EncodeError> {
        let Outgoing { code, remark, fields, body: unwritten } = request;
        let fields = (fields, [(ACCESS_KEY, self.access_key.as_str())]);
        let mut text = Vec::new();
        let mut body = Vec::new();
        unwritten.write_body(&mut body)?;
        let digest = self.digest(frame::list_fields(&fields, &mut text)?, &body).finalize();
        let fields = (fields, [(SIGNATURE, STANDARD.encode(digest.into_bytes()))]);
        Ok(Outgoing { code, remark, fields, body })
    }

    fn digest<'a>(
        &self,
        fields: impl Iterator<Item = (&'a str, &'a str)>,
        body: &[u8],
    ) -> Hmac<Sha1> {
        let mut fields: SmallVec<[_; 24]> = fields.filter(|&(name, _)| name != SIGNATURE).collect();
        // Of two fields with one name the later counts, and the sort is stable.
        fields.reverse();
        fields.sort_by_key(|&(name, _)| name);
        fields.dedup_by_key(|&mut (name, _)| name);
        let mut digest = self.keyed.clone();
        fields.iter().for_each(|(_, value)| digest.update(value.as_bytes()));
        digest.chain_update(body)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("access_key", &self.access_key).finish_non_exhaustive()
    }
}
