//! Reads one `plain_acl.yml`. Unknown keys are refused, because ignoring a misspelt `topicPerms`
//! would also ignore its `DENY` lines.

use std::collections::BTreeMap;

use graymq_remoting::signature::Credentials;

use super::account::{Account, Permission, Permissions};
use super::addresses::WhiteList;
use super::yaml::{self, LineError, Node};
use crate::config::text::with_plain_spaces;
use crate::model::words::fold;
use crate::model::{GroupName, RETRY_PREFIX, TopicName};

#[derive(Default)]
pub(super) struct AclFile {
    pub white_list: WhiteList,
    /// Each with its line.
    pub accounts: Vec<(usize, Account)>,
    pub warnings: Vec<LineError>,
}

pub(super) fn parse(text: &str) -> Result<AclFile, LineError> {
    let mut file = AclFile::default();
    for document in yaml::parse(&with_plain_spaces(text))?.iter() {
        // Apache's broker writes `dataVersion` when it saves the file.
        let keys = ["globalWhiteRemoteAddresses", "accounts", "dataVersion"];
        let [addresses, accounts, _] = fields(document, "the file", keys)?;
        for pattern in addresses.items()? {
            file.white_list.extend(Field { key: addresses.key, node: Some(pattern) }.white_list()?);
        }
        for node in accounts.items()? {
            file.accounts.push((node.line, account(node, &mut file.warnings)?));
        }
    }
    Ok(file)
}

fn account(node: &Node, warnings: &mut Vec<LineError>) -> Result<Account, LineError> {
    let keys = [
        "accessKey",
        "secretKey",
        "whiteRemoteAddress",
        "admin",
        "defaultTopicPerm",
        "defaultGroupPerm",
        "topicPerms",
        "groupPerms",
    ];
    let [access_key, secret_key, addresses, admin, other_topics, other_groups, topics, groups] =
        fields(node, "an account", keys)?;
    let [access_key, secret_key] = [access_key, secret_key].map(|field| {
        let missing = || node.error(format!("the account has no {}", field.key));
        field
            .parse("text on one line", |text| (!text.contains('\n')).then_some(text))
            .and_then(|text| if text.is_empty() { Err(missing()) } else { Ok(text) })
    });

    let mut groups = groups.permissions(|name| name.parse::<GroupName>().is_ok(), warnings)?;
    let mut topics = topics.permissions(|name| name.parse::<TopicName>().is_ok(), warnings)?;
    for (topic, permission) in topics.extract_if(.., |topic, _| topic.starts_with(RETRY_PREFIX)) {
        groups.insert(topic[RETRY_PREFIX.len()..].to_owned(), permission);
    }
    Ok(Account {
        credentials: Credentials::new(access_key?, secret_key?),
        is_admin: admin.parse("true or false", boolean)?,
        white_list: addresses.white_list()?,
        topics: Permissions { named: topics, others: other_topics.default_permission(warnings)? },
        groups: Permissions { named: groups, others: other_groups.default_permission(warnings)? },
    })
}

/// The values of a map that may have only these keys, in any letter case.
fn fields<'a, const N: usize>(
    map: &'a Node,
    what: &str,
    keys: [&'static str; N],
) -> Result<[Field<'a>; N], LineError> {
    let mut fields = keys.map(|key| Field { key, node: None });
    for [key, value] in map.entries(what)? {
        let name = fold(key.text("a key")?);
        let Some(field) = fields.iter_mut().find(|field| field.key.eq_ignore_ascii_case(&name))
        else {
            return Err(key.error(format!("{what} has no such key; it takes {}", keys.join(", "))));
        };
        if field.node.replace(value).is_some() {
            return Err(key.error(format!("{what} has {} twice", field.key)));
        }
    }
    Ok(fields)
}

/// A value that may be absent, which is the same as empty.
#[derive(Clone, Copy)]
struct Field<'a> {
    key: &'static str,
    node: Option<&'a Node>,
}

impl<'a> Field<'a> {
    fn parse<T: Default>(
        self,
        expected: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, LineError> {
        let Some(node) = self.node else { return Ok(T::default()) };
        match node.text(self.key)? {
            "" => Ok(T::default()),
            text => {
                parse(text).ok_or_else(|| node.error(format!("{}: expected {expected}", self.key)))
            }
        }
    }

    fn items(self) -> Result<&'a [Node], LineError> {
        self.node.map_or(Ok(&[]), |node| node.items(self.key))
    }

    fn white_list(self) -> Result<WhiteList, LineError> {
        self.parse(
            "addresses such as 10.0.0.1, 10.0.0.*, 10.0.0.1-9 or 10.0.0.{1,5}",
            WhiteList::parse,
        )
    }

    fn default_permission(self, warnings: &mut Vec<LineError>) -> Result<Permission, LineError> {
        let Some(node) = self.node else { return Ok(Permission::default()) };
        Ok(match node.text(self.key)? {
            "" => Permission::default(),
            word => self.permission_or_deny(word, node, warnings),
        })
    }

    /// If two lines have the same name, the later one counts, as on Apache.
    fn permissions(
        self,
        is_name: fn(&str) -> bool,
        warnings: &mut Vec<LineError>,
    ) -> Result<BTreeMap<String, Permission>, LineError> {
        let mut permissions = BTreeMap::new();
        for node in self.items()? {
            let text = node.text(self.key)?;
            if text.is_empty() {
                continue;
            }
            let Some((name, word)) = text.split_once('=').filter(|(name, _)| is_name(name.trim()))
            else {
                return Err(node.error(format!(
                    "{}: expected a whole name, then = and {PERMISSIONS}",
                    self.key
                )));
            };
            permissions
                .insert(name.trim().to_owned(), self.permission_or_deny(word, node, warnings));
        }
        Ok(permissions)
    }

    /// Apache reads a word that it does not know, such as `ALLOW`, as `DENY`.
    fn permission_or_deny(
        self,
        word: &str,
        node: &Node,
        warnings: &mut Vec<LineError>,
    ) -> Permission {
        permission(word).unwrap_or_else(|| {
            warnings.push(node.error(format!(
                "{}: the word grants nothing, as on Apache; expected {PERMISSIONS}",
                self.key
            )));
            Permission::default()
        })
    }
}

const PERMISSIONS: &str = "DENY, PUB, SUB or PUB|SUB";

fn permission(text: &str) -> Option<Permission> {
    let words: String = text.split_whitespace().collect();
    let (publish, subscribe) = match words.to_ascii_uppercase().as_str() {
        "DENY" => (false, false),
        "PUB" => (true, false),
        "SUB" => (false, true),
        "PUB|SUB" | "SUB|PUB" => (true, true),
        _ => return None,
    };
    Some(Permission { publish, subscribe })
}

/// Apache reads YAML 1.1, which has more words for these.
fn boolean(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}
