//! Accepting a producer's messages: checking, marking and placing them.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use graymq_commitlog::Placed;
use smallvec::{SmallVec, smallvec};

use super::notes::{BROKERS_OWN, Notes};
use super::{Letter, Posting};
use crate::config::Settings;
use crate::core::topics::Topic;
use crate::core::{Broker, Requester, TopicConfig};
use crate::error::Error;
use crate::gray::{GrayQueues, Mark, Marker};
use crate::model::{GroupName, Lane, LogPosition, QueueId, Timestamp, TopicName, property};
use crate::route::Permission;

/// The most messages in one batch. A 4 MiB batch from a Java client has under 60,000.
const MAX_BATCH_MESSAGES: usize = 100_000;
/// The bit of a system flag by which Java takes a body for a whole batch, and unpacks it.
const INNER_BATCH: i32 = 0x80;
/// Room for what the broker adds to a message's properties, so that they are copied only once.
const ADDED_PROPERTY_BYTES: usize = 160;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Message<'a> {
    pub flag: i32,
    pub body: &'a [u8],
    pub properties: &'a str,
}

#[derive(Clone, Debug)]
pub(crate) struct SendRequest<'a> {
    pub producer_group: &'a str,
    pub topic: &'a str,
    /// Any write queue, if negative.
    pub queue: i32,
    /// The topic to copy if `topic` must be created, and the most queues to give it.
    pub template: &'a str,
    pub template_queues: i32,
    pub sys_flag: i32,
    pub born_time: i64,
    pub reconsume_times: i32,
    pub max_reconsume_times: Option<i32>,
    /// The message; for a batch, the whole body and the properties of the request.
    pub message: Message<'a>,
    pub batch: Option<Vec<Message<'a>>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Receipt<'a> {
    /// The queue that the first message is in, or will be delivered to.
    pub queue: QueueId,
    /// Never empty. For a parked message, this is the parked record.
    pub placed: SmallVec<[Placed; 1]>,
    pub store_host: SocketAddr,
    pub unique_key: Option<Cow<'a, str>>,
    /// When the message's timer is due, in wall time.
    pub timer_due: Option<Timestamp>,
}

impl Receipt<'_> {
    pub fn into_owned(self) -> Receipt<'static> {
        let Receipt { queue, placed, store_host, unique_key, timer_due } = self;
        let unique_key = unique_key.map(|key| key.into_owned().into());
        Receipt { queue, placed, store_host, unique_key, timer_due }
    }

    /// Where the last message ends, for [`Broker::flushed`].
    pub fn end(&self) -> LogPosition {
        self.placed.last().map(|placed| placed.end).unwrap_or_default()
    }
}

impl Broker {
    pub fn send<'a>(
        &self,
        from: &Requester<'_>,
        request: &SendRequest<'a>,
    ) -> Result<Receipt<'a>, Error> {
        let settings = self.settings();
        check_body(request, &settings)?;
        let topic = self.topic_for_send(request, &settings)?;
        let queue = choose_queue(&topic, request.queue)?;
        let store_host = self.advertiser.store_host(from.session.local_endpoint);

        let policy = self.policy.load();
        let takes_marks = settings.gray_enable && topic.takes_marks();
        let sender =
            from.session.sender_lane(from.gray_flag.as_ref(), request.producer_group, &policy);
        let intake = Intake {
            request,
            born_host: from.session.address,
            store_host,
            queue,
            keeps_mark: topic.name.is_retry(),
            marker: if takes_marks {
                let rules = policy.rules().get(&topic.name).map(Vec::as_slice).unwrap_or_default();
                Marker { sender: &sender, rules, gray_queues: topic.gray_queues }
            } else {
                Marker { sender: &Lane::NORMAL, rules: &[], gray_queues: GrayQueues::default() }
            },
        };
        let marking = if takes_marks { settings.gray_property.as_slice() } else { &[] };
        let notes = Notes::of(request.message.properties, marking);
        let mut receipt = Receipt {
            queue,
            placed: smallvec![],
            store_host,
            unique_key: notes.unique_key.map(Cow::from),
            timer_due: None,
        };

        if let Some(messages) = &request.batch {
            (receipt.queue, receipt.placed) =
                self.send_batch(&topic, &intake, messages, &notes, marking)?;
            return Ok(receipt);
        }
        let (mut letter, queue) = intake.letter(&request.message, &notes);
        letter.add(property::CLUSTER, &settings.broker_cluster_name);
        letter.add(property::REGION, "DefaultRegion");
        letter.add(property::TRACE_ON, "true");
        if receipt.unique_key.is_none() {
            let key = self.new_unique_key();
            letter.set(property::UNIQUE_KEY, &key);
            receipt.unique_key = Some(key.into());
        }
        receipt.queue = queue;
        let delay_level = notes.delay_level()?;
        let placed = if topic.name.is_retry() {
            self.accept_retry(
                from,
                &topic,
                queue,
                letter,
                delay_level,
                request.max_reconsume_times,
            )?
        } else if notes.transactional && !(request.reconsume_times > 0 && delay_level.is_some()) {
            if delay_level.is_some() || notes.has_timer {
                return Err(Error::illegal_message(
                    "a transactional message cannot have a delay or a timer",
                ));
            }
            self.park_half(&topic, queue, letter)?
        } else if let Some(level) = delay_level {
            self.park_delayed(&topic, queue, letter, level)?
        } else if notes.has_timer
            && let Some(due) = self.timer_due(&letter)?
        {
            receipt.timer_due = Some(due);
            self.park_timed(&topic, queue, letter, due)?
        } else {
            self.append_one(Posting::new(&topic, queue, letter))?
        };
        receipt.placed.push(placed);
        Ok(receipt)
    }

    /// Places a batch message by message, and returns the first one's queue.
    fn send_batch<'m>(
        &self,
        topic: &'m Topic,
        intake: &Intake<'_>,
        messages: &[Message<'m>],
        whole: &Notes<'_>,
        marking: &[String],
    ) -> Result<(QueueId, SmallVec<[Placed; 1]>), Error> {
        let posting = |message: &Message<'m>| {
            let notes = Notes::of(message.properties, marking);
            if notes.is_parked()? || whole.is_parked()? || topic.name.is_retry() {
                return Err(Error::illegal_message(
                    "a batch cannot be delayed, transactional or sent to a retry topic",
                ));
            }
            let (letter, queue) = intake.letter(
                message,
                &Notes { gray_flag: notes.gray_flag.or(whole.gray_flag), ..notes },
            );
            Ok(Posting::new(topic, queue, letter))
        };
        let postings: Vec<Posting<'_>> =
            messages.iter().map(posting).collect::<Result<_, Error>>()?;
        let first = postings.first().ok_or_else(|| Error::illegal_message("the batch is empty"))?;
        Ok((first.slot.queue.id(), self.append(&postings)?))
    }

    /// The topic of a send, which is created from its template if it is new.
    fn topic_for_send(
        &self,
        request: &SendRequest<'_>,
        settings: &Settings,
    ) -> Result<Arc<Topic>, Error> {
        let topic = match self.topics.get(request.topic) {
            Some(topic) => topic,
            None => self.create_for_send(request.topic.parse()?, request, settings)?,
        };
        if !topic.accepts_sends() {
            return Err(Error::Forbidden(format!(
                "only the broker may send to topic {}",
                topic.name
            )));
        }
        // Other topics obey the permission through their routes, which lets clients move on quietly.
        if topic.config.ordered && !Permission(settings.broker_permission).allows(Permission::WRITE)
        {
            return Err(Error::Forbidden("brokerPermission does not allow sends".to_owned()));
        }
        Ok(topic)
    }

    fn create_for_send(
        &self,
        name: TopicName,
        request: &SendRequest<'_>,
        settings: &Settings,
    ) -> Result<Arc<Topic>, Error> {
        if let Some(group) = name.retry_suffix() {
            group.parse::<GroupName>()?;
            return self.ensure_topic(&name, || TopicConfig::plain(1));
        }
        let template = self
            .topics
            .get(request.template)
            .filter(|template| template.config.permission.allows(Permission::INHERIT));
        let Some(template) = template.filter(|_| !self.is_system_topic(name.as_str())) else {
            return Err(Error::NoSuchTopic(name));
        };
        let queues = u32::try_from(request.template_queues)
            .unwrap_or(0)
            .min(template.config.write_queues)
            .max(1);
        self.ensure_topic(&name, || TopicConfig::new(&name, queues, settings))
    }

    /// An id, in the form of a client's, for a message that came without one.
    fn new_unique_key(&self) -> String {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        format!("{:08X}{:016X}{count:08X}", std::process::id(), self.now().wall.0)
    }
}

fn check_body(request: &SendRequest<'_>, settings: &Settings) -> Result<(), Error> {
    let (bytes, limit) = (request.message.body.len(), settings.max_message_size);
    let messages = request.batch.as_ref().map_or(1, Vec::len);
    if bytes == 0 {
        Err(Error::illegal_message("the message has no body"))
    } else if request.sys_flag & INNER_BATCH != 0 {
        Err(Error::illegal_message("batches inside one record are not supported"))
    } else if bytes > limit {
        Err(Error::IllegalMessage(format!("the body has {bytes} bytes; maxMessageSize is {limit}")))
    } else if messages > MAX_BATCH_MESSAGES {
        Err(Error::IllegalMessage(format!(
            "the batch has {messages} messages; the limit is {MAX_BATCH_MESSAGES}"
        )))
    } else {
        Ok(())
    }
}

fn choose_queue(topic: &Topic, wanted: i32) -> Result<QueueId, Error> {
    static TURN: AtomicU32 = AtomicU32::new(0);
    if wanted < 0 {
        return Ok(TURN.fetch_add(1, Ordering::Relaxed) % topic.config.write_queues.max(1));
    }
    topic.queue_id(wanted.into(), topic.config.queues())
}

/// What the messages of one request share.
struct Intake<'a> {
    request: &'a SendRequest<'a>,
    born_host: SocketAddr,
    store_host: SocketAddr,
    queue: QueueId,
    marker: Marker<'a>,
    /// A retry has the mark that it was first given, whoever sends it back.
    keeps_mark: bool,
}

impl Intake<'_> {
    /// The message as it will be stored, and its queue.
    fn letter<'m>(&self, message: &Message<'m>, notes: &Notes<'_>) -> (Letter<'m>, QueueId) {
        let mut properties = String::with_capacity(message.properties.len() + ADDED_PROPERTY_BYTES);
        properties.push_str(message.properties);
        let mut letter = Letter {
            flag: message.flag,
            sys_flag: self.request.sys_flag,
            born_time: self.request.born_time,
            born_host: self.born_host,
            store_host: self.store_host,
            reconsume_times: self.request.reconsume_times,
            prepared_position: 0,
            body: message.body,
            properties: properties.into(),
            mark: Lane::NORMAL,
        };
        if notes.has_brokers_own {
            letter.remove(&BROKERS_OWN);
        }
        let (mark, queue) = if self.keeps_mark {
            (
                Mark::read(message.properties).or_else(|| Mark::of_property(notes.gray_flag?)),
                self.queue,
            )
        } else {
            self.marker.place(notes.gray_flag, message.properties, message.body, self.queue)
        };
        if let Some(mark) = mark {
            letter.mark(mark);
        }
        (letter, queue)
    }
}
