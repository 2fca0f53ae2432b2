//! What each step does.

use std::collections::BTreeMap;
use std::time::Duration;

use super::cast::{BuiltIn, Guest};
use super::program::Program;
use super::setback::{Setback, unless_refused};
use super::stage::Stage;
use crate::core::{self, Effect, PromoteOptions};
use crate::filter::Filter;
use crate::gray::{Flag, Policy, PolicyError, TopicRule};
use crate::model::{ClientId, GroupName, Lane};
use crate::tools::client::{Consumer, Plan};
use crate::tools::scenario::file::{self, Name, Scalar, Span, Step, Switch};

/// As in the official clients.
const DEFAULT_MAX_RETRIES: u16 = 16;

impl<'a> Stage<'a> {
    pub async fn perform(&mut self, step: &'a Step) -> Result<(), Setback> {
        match step {
            Step::Start(names) => {
                for name in names.as_slice() {
                    self.start(name).await?;
                }
            }
            Step::Stop(names) | Step::Kill(names) => {
                for name in names.as_slice() {
                    self.end(name, matches!(step, Step::Stop(_))).await?;
                }
            }
            Step::Stall(names) | Step::Resume(names) => {
                let chosen = self
                    .cast
                    .built_in
                    .iter_mut()
                    .filter(|built_in| names.as_slice().contains(built_in.name));
                chosen.for_each(|built_in| built_in.stalled = matches!(step, Step::Stall(_)));
            }
            Step::Send(send) => unless_refused(send.refused.as_deref(), self.send(send).await)?,
            Step::Run(name) => self.run(name).await?,
            Step::Route(file::Route { topic, lane, percent, r#where }) => {
                let condition = r#where.as_deref().map(Filter::sql).transpose()?;
                let rule = percent.map(TopicRule::Percent).or(condition.map(TopicRule::Where));
                self.change_policy(|policy| policy.set_rule(topic, lane, rule))?;
            }
            Step::Flag(file::Flag { consumer, lane }) => {
                let flag = |client: ClientId| Flag {
                    client: client.into(),
                    group: None,
                    lane: lane.clone(),
                };
                self.change_policy(|policy| {
                    self.cast
                        .clients(consumer)
                        .into_iter()
                        .try_for_each(|client| policy.set_flag(flag(client)))
                })?;
            }
            Step::Strict(file::Strict { group, lane, off }) => {
                self.change_policy(|policy| policy.set_strict(self.group(group), lane, !off))?
            }
            Step::Switch(position) => self.change_policy(|policy| {
                policy.switch(*position == Switch::On);
                Ok(())
            })?,
            Step::Promote(promote) => {
                unless_refused(promote.refused.as_deref(), self.promote(promote).await)?
            }
            Step::Rollback(file::Rollback { group, lane, refused }) => {
                let outcome = self.venue.broker().rollback(self.group(group), lane);
                unless_refused(refused.as_deref(), outcome.map(drop).map_err(Setback::from))?;
            }
            Step::Advance(Span(by)) => self.venue.broker().advance_clock(*by)?,
            Step::Restart(file::Restart::Broker) => self.restart().await?,
            Step::Fault(file::Fault { on, code, delay, topic, times, .. }) => {
                let effect = code
                    .map(Effect::Code)
                    .or(delay.map(|Span(delay)| Effect::Delay(delay)))
                    .unwrap_or(Effect::Disconnect);
                self.venue.broker().add_fault(core::Fault {
                    requests: *on,
                    effect,
                    topic: topic.clone(),
                    times: *times,
                })?;
                self.has_delays |= delay.is_some();
            }
            Step::Clear(file::Clear::Faults) => self.venue.broker().faults().clear(),
            Step::Expect(expect) => self.wait_until(async |stage| stage.check(expect)).await?,
        }
        Ok(())
    }

    pub fn group(&self, named: &'a Option<GroupName>) -> &'a GroupName {
        self.scenario
            .group(named.as_ref())
            .expect("reading the file has checked that the step has a group")
    }

    fn change_policy(
        &self,
        change: impl FnOnce(&mut Policy) -> Result<(), PolicyError>,
    ) -> Result<(), Setback> {
        Ok(self.venue.broker().change_policy(change)?)
    }

    fn members(&self, group: &GroupName) -> Vec<ClientId> {
        self.venue
            .broker()
            .membership(group.as_str())
            .members
            .into_iter()
            .map(|(_, member)| member.client)
            .collect()
    }

    async fn start(&mut self, name: &'a Name) -> Result<(), Setback> {
        let part = &self.scenario.consumers[name];
        for _ in 0..part.replicas {
            if part.command.is_empty() {
                self.start_built_in(name, part).await
            } else {
                self.start_program(name, part).await
            }?;
        }
        Ok(())
    }

    async fn start_built_in(
        &mut self,
        name: &'a Name,
        part: &'a file::Consumer,
    ) -> Result<(), Setback> {
        // Like a real process, it has a new id each time that it starts.
        let instance = self.journal.instances_of(name) + 1;
        let subscriptions =
            part.subscribe.iter().map(|(topic, wanted)| Ok((topic.clone(), wanted.filter()?)));
        let plan = Plan {
            name_server: self.venue.name_server(&part.lane),
            client: format!("{name}@{instance}").parse()?,
            group: part.group.clone(),
            subscriptions: subscriptions.collect::<Result<_, Setback>>()?,
            orderly: part.orderly,
            broadcast: part.broadcast,
            max_retries: part.max_retries.unwrap_or(DEFAULT_MAX_RETRIES).into(),
        };
        self.journal.enrol(&plan.client, name, true);
        let consumer = Consumer::start(plan).await?;
        self.cast.built_in.push(BuiltIn {
            name,
            part,
            consumer,
            stalled: part.stalled,
            last_trouble: None,
        });
        Ok(())
    }

    async fn start_program(
        &mut self,
        name: &'a Name,
        part: &file::Consumer,
    ) -> Result<(), Setback> {
        let before = self.members(&part.group);
        let index = self.launch(name, &part.lane, &part.command, &part.env)?;
        let client = self.wait_until(async |stage| {
            let mut members = stage.members(&part.group);
            // Counted, since a careless program has the same id as another.
            for known in &before {
                members
                    .iter()
                    .position(|member| member == known)
                    .map(|index| members.remove(index));
            }
            members.pop().ok_or_else(|| {
                Setback::for_now(format_args!("{name} has not joined group {}", part.group))
            })
        });
        let client = client.await?;
        self.journal.enrol(&client, name, false);
        self.cast.guests[index].client = Some(client);
        Ok(())
    }

    /// Starts a program, and returns its place among the guests.
    fn launch(
        &mut self,
        name: &'a Name,
        lane: &Lane,
        command: &[String],
        env: &BTreeMap<String, Scalar>,
    ) -> Result<usize, Setback> {
        let name_server = self.venue.name_server(lane);
        let ours = [
            ("NAMESRV_ADDR", name_server.clone()),
            ("ROCKETMQ_NAME_SERVER", name_server),
            ("GRAYMQ_SERVER", self.venue.http_url()),
        ];
        let env = ours
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .chain(env.iter().map(|(name, value)| (name.clone(), value.to_string())));
        let program = Program::start(command, self.folder, env).map_err(|cause| {
            Setback::lasting(format_args!("cannot run {:?}: {cause}", command[0]))
        })?;
        self.cast.guests.push(Guest { name, program, client: None, may_end: false });
        Ok(self.cast.guests.len() - 1)
    }

    /// Ends a consumer, and waits until the broker has noticed.
    async fn end(&mut self, name: &Name, politely: bool) -> Result<(), Setback> {
        let (group, leaving) = (&self.scenario.consumers[name].group, self.cast.clients(name));
        let count = |members: Vec<ClientId>| {
            members.iter().filter(|member| leaving.contains(member)).count()
        };
        let namesakes = count(self.members(group)).saturating_sub(leaving.len());
        for built_in in
            self.cast.built_in.extract_if(.., |built_in| built_in.name == name).collect::<Vec<_>>()
        {
            if politely {
                built_in.consumer.stop().await?;
            }
        }
        for guest in self.cast.guests.iter_mut().filter(|guest| guest.name == name) {
            guest.may_end = true;
            if politely { guest.program.job.ask_to_stop() } else { guest.program.job.kill() }
        }
        self.wait_for_broker(async |stage| {
            let mut has_left = count(stage.members(group)) <= namesakes;
            for guest in stage.cast.guests.iter_mut().filter(|guest| guest.name == name) {
                has_left &= guest.program.job.status()?.is_some();
            }
            if has_left {
                Ok(())
            } else {
                Err(Setback::for_now(format_args!("{name} has not ended")))
            }
        })
        .await?;
        self.cast.guests.retain(|guest| guest.name != name);
        Ok(())
    }

    async fn run(&mut self, name: &'a Name) -> Result<(), Setback> {
        let part = &self.scenario.producers[name];
        self.journal.catalogue.sender = Some(name.clone());
        let index = self.launch(name, &part.lane, &part.command, &part.env)?;
        self.cast.guests[index].may_end = true;
        self.wait_until(async |stage| match stage.cast.guests[index].program.job.status()? {
            Some(0) => Ok(stage.journal.catalogue.catch_up()?),
            Some(status) => {
                Err(Setback::lasting(format_args!("{name} ended with status {status}")))
            }
            None => Err(Setback::for_now(format_args!("{name} has not ended"))),
        })
        .await?;
        self.cast.guests.remove(index);
        self.journal.catalogue.sender = None;
        Ok(())
    }

    async fn promote(
        &mut self,
        file::Promote { group, lane, force, .. }: &'a file::Promote,
    ) -> Result<(), Setback> {
        // The waiting is done here, where the built-in consumers can go on draining the lane.
        let options = PromoteOptions {
            lane: lane.clone(),
            client: None,
            timeout: Duration::ZERO,
            force: *force,
        };
        self.wait_until(async |stage| {
            match stage.venue.broker().promote(stage.group(group), &options).await {
                Ok(_) => Ok(()),
                Err(undrained @ crate::error::Error::Inapplicable(_)) => {
                    Err(Setback::for_now(undrained))
                }
                Err(refusal) => Err(refusal.into()),
            }
        })
        .await
    }

    /// Restarts the broker, and waits until every consumer is back.
    async fn restart(&mut self) -> Result<(), Setback> {
        let groups = self.scenario.groups();
        let before: Vec<_> = groups
            .iter()
            .flat_map(|&group| self.members(group).into_iter().map(move |client| (group, client)))
            .collect();
        self.venue.restart().await?;
        self.wait_for_broker(async |stage| {
            match before.iter().find(|(group, client)| !stage.members(group).contains(client)) {
                Some((_, client)) => Err(Setback::for_now(format_args!(
                    "{} has not come back",
                    stage.journal.name_of(client)
                ))),
                None => Ok(()),
            }
        })
        .await
    }
}
