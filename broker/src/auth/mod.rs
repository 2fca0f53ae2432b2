//! Who may connect, and what each account may do.

pub(crate) mod acl;
mod authenticator;
pub(crate) mod connect;
pub(crate) mod tls;

pub(crate) use authenticator::Authenticator;
