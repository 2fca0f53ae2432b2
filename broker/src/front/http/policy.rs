//! Flags, strict groups, topic rules and the switch.

use axum::Json;

use super::input::{Body, NoInput, Path, Query};
use super::problem::Outcome;
use super::{State, api};
use crate::admin::Error;
use crate::admin::policy::{ChangePolicy, ShowPolicy};
use crate::filter::Filter;
use crate::gray::{Flag, Policy, TopicRule};
use crate::model::{GroupName, Lane, TopicName};

impl From<&Policy> for api::Policy {
    fn from(policy: &Policy) -> api::Policy {
        let strict = policy.strict_groups().iter().flat_map(|(group, lanes)| {
            lanes.iter().map(|lane| api::Strict { group: group.clone(), lane: lane.clone() })
        });
        let rules = policy.rules().iter().flat_map(|(topic, rules)| {
            rules.iter().map(|(lane, rule)| {
                let marks = match rule {
                    TopicRule::Percent(percent) => api::Marks::Percent(*percent),
                    TopicRule::Where(filter) => api::Marks::Where(filter.to_string()),
                };
                api::Rule { topic: topic.clone(), lane: lane.clone(), marks }
            })
        });
        api::Policy {
            switched_on: policy.is_switched_on(),
            flags: policy.flags().to_vec(),
            strict: strict.collect(),
            rules: rules.collect(),
        }
    }
}

async fn change(operator: State, change: ChangePolicy) -> Outcome<api::Policy> {
    Ok(Json(api::Policy::from(&operator.run(change).await?)))
}

pub(super) async fn show(operator: State, _: NoInput) -> Outcome<api::Policy> {
    Ok(Json(api::Policy::from(&operator.run(ShowPolicy).await?)))
}

pub(super) async fn put_flag(operator: State, Body(flag): Body<Flag>) -> Outcome<api::Policy> {
    change(operator, ChangePolicy::Flag(flag)).await
}

pub(super) async fn delete_flags(
    operator: State,
    Query(api::FlagQuery { client, group, exact }): Query<api::FlagQuery>,
) -> Outcome<api::Policy> {
    change(operator, ChangePolicy::Unflag { clients: client, group, exact }).await
}

pub(super) async fn put_strict(
    operator: State,
    Path((group, lane)): Path<(GroupName, Lane)>,
    _: NoInput,
) -> Outcome<api::Policy> {
    change(operator, ChangePolicy::Strict { group, lane, on: true }).await
}

pub(super) async fn delete_strict(
    operator: State,
    Path((group, lane)): Path<(GroupName, Lane)>,
    _: NoInput,
) -> Outcome<api::Policy> {
    change(operator, ChangePolicy::Strict { group, lane, on: false }).await
}

pub(super) async fn put_rule(
    operator: State,
    Path((topic, lane)): Path<(TopicName, Lane)>,
    Body(marks): Body<api::Marks>,
) -> Outcome<api::Policy> {
    let rule = match marks {
        api::Marks::Percent(percent) => TopicRule::Percent(percent),
        api::Marks::Where(expression) => TopicRule::Where(
            Filter::sql(&expression)
                .map_err(|cause| Error::from(crate::error::Error::from(cause)))?,
        ),
    };
    change(operator, ChangePolicy::Rule { topic, lane, rule: Some(rule) }).await
}

pub(super) async fn delete_rule(
    operator: State,
    Path((topic, lane)): Path<(TopicName, Lane)>,
    _: NoInput,
) -> Outcome<api::Policy> {
    change(operator, ChangePolicy::Rule { topic, lane, rule: None }).await
}

pub(super) async fn put_switch(
    operator: State,
    Body(api::Switch { on }): Body<api::Switch>,
) -> Outcome<api::Policy> {
    change(operator, ChangePolicy::Switch { on }).await
}
