//! What each step does.

use std::collections::BTreeMap;
use std::time::Duration;

use super::consumers::{BuiltInConsumer, ChildProcess};
use super::error::{MisroutedMessage, StepError, unless_refused};
use super::program::Program;
use super::runner::Runner;
use super::sending::Series;
use super::strays::Strays;
use super::{controls, expect, releasing};
use crate::admin::controls::add_fault;
use crate::admin::controls::advance_clock;
use crate::admin::promotion;
use crate::admin::promotion::PromoteOptions;
use crate::faults::{Effect, Fault};
use crate::filter::Filter;
use crate::gray::{Flag, Policy, PolicyError, TopicRule};
use crate::model::{ClientId, Lane, Timestamp};
use crate::tools::NAME_SERVER_VARIABLES;
use crate::tools::client::{Consumer, ConsumerOptions};
use crate::tools::scenario::file::{self, Name, Scalar, Step, Switch, TimeSpan};
use crate::tools::scenario::history::LossCheck;

/// As in the official clients.
const DEFAULT_MAX_RETRIES: u16 = 16;

/// Performs a step, waits for its effects, and checks the invariants.
pub(super) async fn run_step<'a>(runner: &mut Runner<'a>, step: &'a Step) -> Result<(), StepError> {
    runner.build_up_load().await?;
    perform(runner, step).await?;
    runner.wait_for_broker(async |runner| runner.check_no_lane_change()).await?;
    // A consumer that has just changed lanes must reopen its queues.
    runner.run_until_idle().await?;
    let broker = runner.server.broker();
    let groups = runner.scenario.groups();
    let misrouted = runner.invariants.misrouted(broker, &runner.history, groups.iter().copied());
    if !misrouted.is_empty() {
        let to_misrouted = |(message, group, lane)| MisroutedMessage {
            message,
            problem: format!("was served to lane {lane}"),
            group: Some(group),
        };
        return Err(StepError {
            misrouted: misrouted.into_iter().map(to_misrouted).collect(),
            ..StepError::permanent("messages reached the wrong lane")
        });
    }
    runner.look_for_losses(LossCheck::Committed)
}

async fn perform<'a>(runner: &mut Runner<'a>, step: &'a Step) -> Result<(), StepError> {
    match step {
        Step::Start(names) => {
            for name in names.as_slice() {
                start(runner, name).await?;
            }
        }
        Step::Stop(names) | Step::Kill(names) => {
            for name in names.as_slice() {
                end(runner, name, matches!(step, Step::Stop(_))).await?;
            }
        }
        Step::Stall(names) | Step::Resume(names) => {
            let chosen = runner
                .consumers
                .built_in
                .iter_mut()
                .filter(|built_in| names.as_slice().contains(built_in.name));
            for built_in in chosen {
                built_in.stalled = matches!(step, Step::Stall(_));
            }
        }
        Step::Send(send) => {
            let mut series = Series::new(&runner.server, send);
            let outcome = series.send(send.count, &mut runner.history.messages).await;
            unless_refused(send.refused.as_deref(), outcome)?;
        }
        Step::Traffic(send) => runner.traffic.start(Series::new(&runner.server, send)),
        Step::StopTraffic(names) => runner.traffic.stop(names.as_slice()),
        Step::Run(name) => run(runner, name).await?,
        Step::Route(file::Route { topic, lane, percent, r#where }) => {
            let condition = r#where.as_deref().map(Filter::sql).transpose()?;
            let rule = percent.map(TopicRule::Percent).or(condition.map(TopicRule::Where));
            change_policy(runner, |policy| policy.set_rule(topic, lane, rule))?;
        }
        Step::Flag(file::Flag { consumer, lane }) => {
            let flag =
                |client: ClientId| Flag { client: client.into(), group: None, lane: lane.clone() };
            change_policy(runner, |policy| {
                runner
                    .consumers
                    .clients(consumer)
                    .into_iter()
                    .try_for_each(|client| policy.set_flag(flag(client)))
            })?;
        }
        Step::Strict(file::Strict { group, lane, off }) => {
            change_policy(runner, |policy| policy.set_strict(runner.group(group), lane, !off))?
        }
        Step::Switch(position) => change_policy(runner, |policy| {
            policy.switch(*position == Switch::On, Timestamp::by_system_clock());
            Ok(())
        })?,
        Step::Promote(step) => {
            unless_refused(step.refused.as_deref(), promote(runner, step).await)?
        }
        Step::Rollback(file::Rollback { group, lane, refused }) => {
            let outcome =
                promotion::rollback((&**runner.server.broker()).into(), runner.group(group), lane);
            unless_refused(refused.as_deref(), outcome.map(drop).map_err(StepError::from))?;
        }
        Step::Release(step) => {
            unless_refused(step.refused(), releasing::perform(runner, step).await)?
        }
        Step::Advance(TimeSpan(by)) => advance_clock(runner.server.broker(), *by)?,
        Step::Restart(file::Restart::Broker) => controls::restart(runner).await?,
        Step::Outage(action) => controls::outage(runner, action).await?,
        Step::Retry(step) => controls::retry(runner, step).await?,
        Step::Await(step) => controls::await_message(runner, step).await?,
        Step::Fault(file::FaultStep { on, code, delay, topic, times, .. }) => {
            let effect = code
                .map(Effect::Code)
                .or(delay.map(|TimeSpan(delay)| Effect::Delay(delay)))
                .unwrap_or(Effect::Disconnect);
            add_fault(
                runner.server.broker(),
                Fault { requests: *on, effect, topic: topic.clone(), times: *times },
            )?;
            runner.has_delays |= delay.is_some();
        }
        Step::Clear(file::Clear::Faults) => runner.server.broker().faults.clear(),
        Step::Expect(expected) => {
            runner.wait_until(async |runner| expect::check(runner, expected)).await?
        }
    }
    Ok(())
}

fn change_policy(
    runner: &Runner<'_>,
    change: impl FnOnce(&mut Policy) -> Result<(), PolicyError>,
) -> Result<(), StepError> {
    Ok(runner.server.broker().policy.change(change)?)
}

async fn start<'a>(runner: &mut Runner<'a>, name: &'a Name) -> Result<(), StepError> {
    let definition = &runner.scenario.consumers[name];
    for _ in 0..definition.replicas {
        if definition.command.is_empty() {
            start_built_in(runner, name, definition).await?;
        } else {
            start_program(runner, name, definition).await?;
        }
    }
    Ok(())
}

async fn start_built_in<'a>(
    runner: &mut Runner<'a>,
    name: &'a Name,
    definition: &'a file::Consumer,
) -> Result<(), StepError> {
    // Like a real process, it has a new id each time that it starts.
    let instance = runner.history.instances_of(name) + 1;
    let subscriptions =
        definition.subscribe.iter().map(|(topic, wanted)| Ok((topic.clone(), wanted.filter()?)));
    let options = ConsumerOptions {
        name_server: runner.server.name_server(&definition.lane),
        client: format!("{name}@{instance}").parse()?,
        group: definition.group.clone(),
        subscriptions: subscriptions.collect::<Result<_, StepError>>()?,
        orderly: definition.orderly,
        broadcast: definition.broadcast,
        max_retries: definition.max_retries.unwrap_or(DEFAULT_MAX_RETRIES).into(),
    };
    runner.history.add_client(&options.client, name, true);
    let consumer = Consumer::start(options).await?;
    runner.consumers.built_in.push(BuiltInConsumer {
        name,
        definition,
        consumer,
        stalled: definition.stalled,
        last_error: None,
    });
    Ok(())
}

async fn start_program<'a>(
    runner: &mut Runner<'a>,
    name: &'a Name,
    definition: &file::Consumer,
) -> Result<(), StepError> {
    let before = runner.members(&definition.group);
    let mut strays = Strays::watch(runner);
    let index = launch(runner, name, &definition.lane, &definition.command, &definition.env)?;
    let client = runner.wait_for_broker(async |runner| {
        let mut members = runner.members(&definition.group);
        // Remove only one entry for each earlier member, because two programs can have the same
        // client id.
        for known in &before {
            if let Some(index) = members.iter().position(|member| member == known) {
                members.remove(index);
            }
        }
        members.pop().ok_or_else(|| strays.explain_absence(runner, name, &definition.group))
    });
    let client = client.await?;
    runner.history.add_client(&client, name, false);
    runner.consumers.children[index].client = Some(client);
    Ok(())
}

/// Starts a program, and returns its index among the child processes.
fn launch<'a>(
    runner: &mut Runner<'a>,
    name: &'a Name,
    lane: &Lane,
    command: &[String],
    env: &BTreeMap<String, Scalar>,
) -> Result<usize, StepError> {
    let name_server = runner.server.name_server(lane);
    let env = NAME_SERVER_VARIABLES
        .into_iter()
        .map(|name| (name, name_server.clone()))
        .chain([("GRAYMQ_SERVER", runner.server.http_url())])
        .chain(runner.server.grpc_endpoints(lane).map(|at| ("ROCKETMQ_ENDPOINTS", at)))
        .map(|(name, value)| (name.to_owned(), value))
        .chain(env.iter().map(|(name, value)| (name.clone(), value.to_string())));
    let program = Program::start(command, runner.folder, env).map_err(|cause| {
        StepError::permanent(format_args!("cannot run {:?}: {cause}", command[0]))
    })?;
    runner.consumers.children.push(ChildProcess { name, program, client: None, may_end: false });
    Ok(runner.consumers.children.len() - 1)
}

/// Ends a consumer, and waits until the broker has noticed.
async fn end(runner: &mut Runner<'_>, name: &Name, cleanly: bool) -> Result<(), StepError> {
    let group = &runner.scenario.consumers[name].group;
    let leaving = runner.consumers.clients(name);
    // Other consumers may have the same client ids, and they stay.
    let count =
        |members: Vec<ClientId>| members.iter().filter(|member| leaving.contains(member)).count();
    let staying = count(runner.members(group)).saturating_sub(leaving.len());
    let ending: Vec<_> =
        runner.consumers.built_in.extract_if(.., |built_in| built_in.name == name).collect();
    for built_in in ending {
        if cleanly {
            built_in.consumer.stop().await?;
        }
    }
    for child in runner.consumers.children.iter_mut().filter(|child| child.name == name) {
        child.may_end = true;
        if cleanly { child.program.job.ask_to_stop() } else { child.program.job.kill() }
    }
    runner
        .wait_for_broker(async |runner| {
            let mut has_left = count(runner.members(group)) <= staying;
            for child in runner.consumers.children.iter_mut().filter(|child| child.name == name) {
                has_left &= child.program.job.status()?.is_some();
            }
            if has_left {
                Ok(())
            } else {
                Err(StepError::temporary(format_args!("{name} has not ended")))
            }
        })
        .await?;
    runner.consumers.children.retain(|child| child.name != name);
    Ok(())
}

async fn run<'a>(runner: &mut Runner<'a>, name: &'a Name) -> Result<(), StepError> {
    let definition = &runner.scenario.producers[name];
    runner.history.messages.sender = Some(name.clone());
    let index = launch(runner, name, &definition.lane, &definition.command, &definition.env)?;
    runner.consumers.children[index].may_end = true;
    runner
        .wait_until(async |runner| match runner.consumers.children[index].program.job.status()? {
            Some(0) => Ok(runner.history.messages.catch_up()?),
            Some(status) => {
                Err(StepError::permanent(format_args!("{name} ended with status {status}")))
            }
            None => Err(StepError::temporary(format_args!("{name} has not ended"))),
        })
        .await?;
    runner.consumers.children.remove(index);
    runner.history.messages.sender = None;
    Ok(())
}

async fn promote<'a>(
    runner: &mut Runner<'a>,
    file::Promote { group, lane, force, .. }: &'a file::Promote,
) -> Result<(), StepError> {
    // The timeout is zero because the runner must do the waiting: it keeps the built-in
    // consumers running.
    let options =
        PromoteOptions { lane: lane.clone(), client: None, timeout: Duration::ZERO, force: *force };
    runner
        .wait_until(async |runner| {
            match promotion::promote(runner.server.broker(), runner.group(group), &options).await {
                Ok(_) => Ok(()),
                Err(undrained @ crate::error::Error::Inapplicable(_)) => {
                    Err(StepError::temporary(undrained))
                }
                Err(refusal) => Err(refusal.into()),
            }
        })
        .await
}
