//! Who may connect, and what each account may do.

pub(crate) mod acl;
pub(crate) mod tls;
