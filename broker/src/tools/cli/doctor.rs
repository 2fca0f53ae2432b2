//! `graymq doctor`.

use clap::Args;
use ureq::http::Method;

use super::output::{capitalized, count, printable};
use super::remote::{Call, Remote};
use crate::front::http::api::Findings;
use crate::gateway::Problem;
use crate::group::Finding;
use crate::model::GroupName;

#[derive(Args)]
pub(super) struct Doctor {
    /// Check only this group
    #[arg(value_parser = GroupName::foreign)]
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
        let Findings { findings, gateway } =
            self.remote.show(call, |findings| describe(findings, &self.remote))?;
        let mut places: Vec<&str> = findings.iter().map(|finding| finding.group.as_str()).collect();
        places.extend(gateway.iter().map(|_| "the gateway"));
        let total = places.len();
        places.dedup();
        anyhow::ensure!(total == 0, "{} in {}", count(total, "finding"), places.join(", "));
        Ok(())
    }
}

fn describe(Findings { findings, gateway }: &Findings, remote: &Remote) -> String {
    if findings.is_empty() && gateway.is_empty() {
        return match remote.gateway() {
            Some(_) => "No refused client, failed move or stranded backlog.",
            None => "No inconsistent subscription, duplicate client id or stranded backlog.",
        }
        .to_owned();
    }
    let noun = capitalized(remote.group_word());
    let paragraph = |place: String, problem: &str, advice: &str| {
        format!("{place}: {}.\n  To mend it, {advice}.", printable(problem))
    };
    let of_groups = findings.iter().map(|Finding { group, lane, problem, advice, .. }| {
        paragraph(format!("{noun} {group}, lane {lane}"), problem, advice)
    });
    let of_gateway = gateway.iter().map(|Problem { group, problem, advice }| {
        let place = group.as_ref().map_or("Gateway".to_owned(), |group| format!("{noun} {group}"));
        paragraph(place, problem, advice)
    });
    of_groups.chain(of_gateway).collect::<Vec<_>>().join("\n\n")
}
