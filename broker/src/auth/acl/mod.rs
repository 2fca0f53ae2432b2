//! Access control: who the accounts are, and what each may do.
//!
//! The rules are those of Apache's `plain_acl.yml`. What each operation needs is in
//! [`admission`](crate::admission). No message from here repeats the text of a file, any part of which may be a secret.

mod account;
mod addresses;
mod file;
mod sources;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use graymq_remoting::signature::Credentials;

pub(crate) use self::account::{Account, Privilege};
use self::addresses::WhiteList;
pub(crate) use self::sources::{Sources, default_folder};
use crate::config::Settings;
use crate::model::excerpt;

/// Why the accounts cannot be loaded.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AclError {
    #[error(
        "aclEnable is on, but there is no plain_acl.yml in $ROCKETMQ_HOME/conf or beside the -c file; put one there, or name it with aclPath"
    )]
    NoFile,
    #[error("aclEnable is on, but {} has no account and no white list", .0.display())]
    NoAccount(PathBuf),
    #[error("authenticationEnabled is on, but nobody could sign; set initAuthenticationUser")]
    NoUser,
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{}, line {line}: {cause}", file.display())]
    InFile { file: PathBuf, line: usize, cause: String },
}

/// Why a request is refused.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Denial {
    #[error("access control is on, and the request is not signed; give the client its keys")]
    Unsigned,
    /// One answer for both faults, so that it does not tell which accounts exist.
    #[error("access key {0} is unknown, or the request was not signed with its secret key")]
    BadSignature(String),
    #[error("account {account} may not {privilege}")]
    Lacking { account: String, privilege: String },
}

/// Whom a request comes from.
#[derive(Clone)]
pub(crate) enum Principal {
    /// An admin, an address on a white list, or anybody while access control is off.
    Unrestricted,
    Account(Arc<Account>),
}

pub(crate) fn is_on(settings: &Settings) -> bool {
    settings.acl_enable || settings.authentication_enabled
}

#[derive(Default)]
pub(crate) struct Acl {
    white_list: WhiteList,
    accounts: BTreeMap<String, Arc<Account>>,
    /// What the operator should hear of.
    pub warnings: Vec<String>,
}

impl Acl {
    /// The accounts as they are now; nothing while access control is off.
    pub fn read(settings: &Settings) -> Result<Option<Acl>, AclError> {
        is_on(settings).then(|| Acl::new(settings, &Sources::read(settings)?)).transpose()
    }

    /// The accounts of `sources` and of the settings.
    pub fn new(settings: &Settings, sources: &Sources) -> Result<Acl, AclError> {
        let mut acl = Acl::default();
        for (path, text) in &sources.files {
            let file = file::parse(text).map_err(|(line, cause)| AclError::InFile {
                file: path.clone(),
                line,
                cause,
            })?;
            for (line, warning) in file.warnings {
                acl.warnings.push(format!("{}, line {line}: {warning}", path.display()));
            }
            acl.white_list.extend(file.white_list);
            for (line, account) in file.accounts {
                if acl.accounts.contains_key(account.name()) {
                    acl.warnings.push(format!(
                        "{}, line {line}: the account is ignored, as an earlier one has its accessKey",
                        path.display()
                    ));
                } else {
                    acl.accounts.insert(account.name().to_owned(), Arc::new(account));
                }
            }
        }
        if settings.authentication_enabled {
            let user = settings.init_authentication_user.as_ref().ok_or(AclError::NoUser)?;
            acl.require_signatures();
            let admin = Account::admin(Credentials::new(&user.username, &user.password));
            acl.accounts.insert(user.username.clone(), Arc::new(admin));
        }
        if acl.accounts.is_empty() && acl.white_list.is_empty() {
            let last = sources.files.last().map(|(path, _)| path.clone());
            return Err(last.map_or(AclError::NoFile, AclError::NoAccount));
        }
        Ok(acl)
    }

    /// RocketMQ 5's authentication exempts no address.
    fn require_signatures(&mut self) {
        let accounts = self.accounts.values_mut().filter_map(Arc::get_mut);
        let own = accounts.map(|account| &mut account.white_list);
        let lists = own.chain([&mut self.white_list]).map(std::mem::take);
        if lists.filter(|list| !list.is_empty()).count() > 0 {
            let warning = "the white lists exempt nobody, as authenticationEnabled is on";
            self.warnings.push(warning.to_owned());
        }
    }

    /// The keys of the accounts that may register a broker.
    pub fn admins(&self) -> Vec<Credentials> {
        let admins = self.accounts.values().filter(|account| account.is_admin);
        admins.map(|account| account.credentials.clone()).collect()
    }

    /// Finds the sender of a request. `is_signed_by` checks the request's signature.
    pub fn authenticate(
        &self,
        from: IpAddr,
        access_key: Option<&str>,
        is_signed_by: impl FnOnce(&Credentials) -> bool,
    ) -> Result<Principal, Denial> {
        if self.white_list.contains(from) {
            return Ok(Principal::Unrestricted);
        }
        let name = access_key.filter(|name| !name.is_empty()).ok_or(Denial::Unsigned)?;
        let bad_signature = || Denial::BadSignature(excerpt(name));
        let account = self.accounts.get(name).ok_or_else(bad_signature)?;
        // As on Apache, the account's own addresses need neither a signature nor a permission.
        if account.white_list.contains(from) {
            Ok(Principal::Unrestricted)
        } else if !is_signed_by(&account.credentials) {
            Err(bad_signature())
        } else if account.is_admin {
            Ok(Principal::Unrestricted)
        } else {
            Ok(Principal::Account(Arc::clone(account)))
        }
    }

    /// A line for the white list and for each account, without secrets.
    pub fn summary(&self) -> Vec<String> {
        let open = Some(&self.white_list).filter(|list| !list.is_empty());
        let open = open.map(|list| format!("unchecked from {list}"));
        open.into_iter().chain(self.accounts.values().map(ToString::to_string)).collect()
    }
}
