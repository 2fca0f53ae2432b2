//! `graymq doctor`.

use clap::Args;
use ureq::http::Method;

use super::output::{count, printable};
use super::remote::{Call, Remote};
use crate::front::http::api::Findings;
use crate::group::Finding;
use crate::model::GroupName;

#[derive(Args)]
pub(super) struct Doctor {
    /// Check only this group
    group: Option<GroupName>,
    #[command(flatten)]
    remote: Remote,
}

impl Doctor {
    pub fn run(self) -> anyhow::Result<()> {
        let call = match &self.group {
            Some(group) => Call::new(Method::GET, &["groups", group.as_str(), "doctor"]),
            None => Call::new(Method::GET, &["doctor"]),
        };
        let Findings { findings } = self.remote.show(call, describe)?;
        let mut groups: Vec<&str> = findings.iter().map(|finding| finding.group.as_str()).collect();
        groups.dedup();
        anyhow::ensure!(
            findings.is_empty(),
            "{} in {}",
            count(findings.len(), "finding"),
            groups.join(", ")
        );
        Ok(())
    }
}

fn describe(Findings { findings }: &Findings) -> String {
    if findings.is_empty() {
        return "No inconsistent subscription, duplicate client id or stranded backlog.".to_owned();
    }
    let paragraph = |Finding { group, lane, problem, advice, .. }: &Finding| {
        format!("Group {group}, lane {lane}: {}.\n  To mend it, {advice}.", printable(problem))
    };
    findings.iter().map(paragraph).collect::<Vec<_>>().join("\n\n")
}
