//! Who may use the HTTP port.
//!
//! On loopback the danger is a web page in the operator's browser, which can send requests there,
//! and read the answers too once its own name resolves to loopback. Elsewhere it is anybody.

use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use graymq_remoting::signature::Credentials;
use subtle::ConstantTimeEq;

use super::problem::Problem;
use crate::model::excerpt;

/// The secret that callers of the API present. It has no `Debug` form, so that it cannot be logged.
#[derive(Clone)]
pub(crate) struct Token(String);

impl Token {
    /// The value of the `Authorization` header that presents it.
    pub fn bearer(&self) -> String {
        format!("Bearer {}", self.0)
    }

    /// The keys with which a broker shows a name server that it knows the token, without sending it.
    pub fn credentials(&self) -> Credentials {
        Credentials::new("graymq", &self.0)
    }

    fn is_presented_by(&self, authorization: &str) -> bool {
        let is_token = |text: &[u8]| bool::from(text.ct_eq(self.0.as_bytes()));
        match authorization.split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("Bearer") => {
                is_token(token.trim().as_bytes())
            }
            // A webhook that can set no header can have the token as the password in its URL.
            Some((scheme, login)) if scheme.eq_ignore_ascii_case("Basic") => {
                let login = BASE64_STANDARD.decode(login.trim()).unwrap_or_default();
                login.splitn(2, |&byte| byte == b':').nth(1).is_some_and(is_token)
            }
            _ => false,
        }
    }
}

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Token, &'static str> {
        let text = text.trim();
        if !(1..=1024).contains(&text.len()) || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("a token is 1 to 1,024 ASCII characters, with no spaces");
        }
        Ok(Token(text.to_owned()))
    }
}

pub(crate) struct Access {
    /// The address that the port listens on.
    pub host: IpAddr,
    pub token: Option<Token>,
    /// The operator has opened the API to whoever can reach it.
    pub open: bool,
    /// Clients must sign their requests, which an unguarded API would make pointless.
    pub clients_sign: bool,
}

impl Access {
    /// Whether it takes a secret to operate the server.
    pub fn is_guarded(&self) -> bool {
        self.token.is_some() || self.clients_sign && !self.open
    }

    /// Why nobody can use the API, if that is so.
    pub fn why_closed(&self) -> Option<&'static str> {
        if self.token.is_some() || self.open {
            None
        } else if self.clients_sign {
            Some(
                "the HTTP API is closed, as access control is on; start graymq with --http-token, or with --http-open",
            )
        } else if !self.host.is_loopback() {
            Some(
                "the HTTP API is closed, as it listens beyond loopback; start graymq with --http-token, or with --http-open",
            )
        } else {
            None
        }
    }
}

fn text(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

/// Refuses what a page of another site makes a browser send.
pub(super) async fn refuse_other_sites(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let host = text(&request, header::HOST);
    if let Some(host) =
        host.filter(|host| access.host.is_loopback() && !access.open && !names_loopback(host))
    {
        let cause = format_args!(
            "the Host {} is not this machine; use localhost, or start graymq with --http-open",
            excerpt(host)
        );
        return Err(Problem::new(StatusCode::FORBIDDEN, cause));
    }
    let is_own = |origin: &str| {
        origin
            .split_once("://")
            .zip(host)
            .is_some_and(|((_, site), host)| site.eq_ignore_ascii_case(host))
    };
    if let Some(origin) = text(&request, header::ORIGIN).filter(|origin| !is_own(origin)) {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            format_args!("requests from the site {} are refused", excerpt(origin)),
        ));
    }
    Ok(next.run(request).await)
}

/// Guards the API.
pub(super) async fn authorize(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if let Some(cause) = access.why_closed() {
        return Err(Problem::new(StatusCode::FORBIDDEN, cause));
    }
    let presented = text(&request, header::AUTHORIZATION).unwrap_or_default();
    if access.token.as_ref().is_some_and(|token| !token.is_presented_by(presented)) {
        let cause = "the token is missing or wrong; give it as GRAYMQ_TOKEN, --token or `Authorization: Bearer TOKEN`";
        return Err(Problem::new(StatusCode::UNAUTHORIZED, cause));
    }
    Ok(next.run(request).await)
}
