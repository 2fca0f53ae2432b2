//! Access control: who the accounts are, and what each may do.
//!
//! The rules are those of Apache's `plain_acl.yml`. Which request needs what is the front end's
//! business. No message from here repeats the text of a file, any part of which may be a secret.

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

use graymq_remoting::Command;
use graymq_remoting::signature::{ACCESS_KEY, Credentials};

pub(crate) use self::account::{Account, Need};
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
    #[error("account {account} may not {need}")]
    Lacking { account: String, need: String },
}

/// Whom a request comes from.
pub(crate) enum Caller<'a> {
    /// An admin or an address on a white list.
    Unlimited,
    Limited(&'a Account),
}

pub(crate) fn is_on(settings: &Settings) -> bool {
    settings.acl_enable || settings.authentication_enabled
}

#[derive(Default)]
pub(crate) struct Acl {
    white_list: WhiteList,
    accounts: BTreeMap<String, Account>,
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
                    acl.accounts.insert(account.name().to_owned(), account);
                }
            }
        }
        if settings.authentication_enabled {
            let user = settings.init_authentication_user.as_ref().ok_or(AclError::NoUser)?;
            acl.require_signatures();
            let admin = Account::admin(Credentials::new(&user.username, &user.password));
            acl.accounts.insert(user.username.clone(), admin);
        }
        if acl.accounts.is_empty() && acl.white_list.is_empty() {
            let last = sources.files.last().map(|(path, _)| path.clone());
            return Err(last.map_or(AclError::NoFile, AclError::NoAccount));
        }
        Ok(acl)
    }

    /// RocketMQ 5's authentication lets no address off.
    fn require_signatures(&mut self) {
        let own = self.accounts.values_mut().map(|account| &mut account.white_list);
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

    pub fn identify(&self, request: &Command<'_>, from: IpAddr) -> Result<Caller<'_>, Denial> {
        if self.white_list.contains(from) {
            return Ok(Caller::Unlimited);
        }
        let name = request.fields.get(ACCESS_KEY).filter(|name| !name.is_empty());
        let name = name.ok_or(Denial::Unsigned)?;
        match self.accounts.get(name) {
            // As on Apache, the account's own addresses need neither a signature nor a permission.
            Some(account) if account.white_list.contains(from) => Ok(Caller::Unlimited),
            Some(account) if account.credentials.have_signed(request) => {
                Ok(if account.is_admin { Caller::Unlimited } else { Caller::Limited(account) })
            }
            _ => Err(Denial::BadSignature(excerpt(name))),
        }
    }

    /// A line for the white list and for each account, without secrets.
    pub fn summary(&self) -> Vec<String> {
        let open = Some(&self.white_list).filter(|list| !list.is_empty());
        let open = open.map(|list| format!("unchecked from {list}"));
        open.into_iter().chain(self.accounts.values().map(Account::to_string)).collect()
    }
}
