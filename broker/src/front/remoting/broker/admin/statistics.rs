//! The broker's rates and totals, under the names that Apache's tools look for.

use std::collections::BTreeMap;

use graymq_remoting::connection::Config;
use graymq_remoting::messages::{BrokerStats, BrokerStatsRequest, KvTable, StatsItem};
use graymq_remoting::{Command, Reply, ResponseCode};

use crate::admin::traffic::{Source, throughput};
use crate::core::Broker;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::context::RequestContext;
use crate::front::remoting::failure::Failure;
use crate::model::{excerpt, system_topic};
use crate::stats::{Counters, DailyTotals, Window};
use crate::sys::disk_bytes;

/// A request is handled by the thread that read it, and a message is indexed as it is stored. So
/// there is nothing of what these figures measure.
const ALWAYS_ZERO: [&str; 23] = [
    "dispatchBehindBytes",
    "dispatchMaxBuffer",
    "pageCacheLockTimeMills",
    "remainTransientStoreBufferNumbs",
    "startAcceptSendRequestTimeStamp",
    "EndTransactionQueueSize",
    "EndTransactionThreadPoolQueueCapacity",
    "litePullThreadPoolQueueHeadWaitTimeMills",
    "litePullThreadPoolQueueCapacity",
    "litePullThreadPoolQueueSize",
    "sendThreadPoolQueueSize",
    "sendThreadPoolQueueCapacity",
    "sendThreadPoolQueueHeadWaitTimeMills",
    "pullThreadPoolQueueSize",
    "pullThreadPoolQueueCapacity",
    "pullThreadPoolQueueHeadWaitTimeMills",
    "queryThreadPoolQueueSize",
    "queryThreadPoolQueueCapacity",
    "queryThreadPoolQueueHeadWaitTimeMills",
    "ackThreadPoolQueueSize",
    "ackThreadPoolQueueCapacity",
    "ackThreadPoolQueueHeadWaitTimeMills",
    "timerOffsetBehind",
];
/// graymq does not measure these. They are sent as 0, because tools fail if one is absent.
const NOT_MEASURED: [&str; 8] = [
    "getMessageEntireTimeMax",
    "putMessageEntireTimeMax",
    "putMessageFailedTimes",
    "putLatency99",
    "putLatency999",
    "timerReadBehind",
    "timerEnqueueTps",
    "timerDequeueTps",
];

/// Picks one figure of a count.
type Figure = fn(Counters) -> u64;

const MESSAGES: Figure = |count| count.messages;
const BYTES: Figure = |count| count.bytes;
const BATCHES: Figure = |count| count.batches;

pub(super) fn runtime_info(
    cx: &RequestContext<'_>,
    _: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let broker = &**cx.broker;
    let now = broker.stats.totals();
    let DailyTotals { yesterday, today, .. } = broker.stats.daily_totals();
    let log = broker.messages.figures();
    let uptime = broker.stats.uptime().as_secs();
    let (days, hours, minutes) = (uptime / 86_400, uptime / 3600 % 24, uptime / 60 % 60);
    let delivered = rates(cx, &[Source::Delivered], MESSAGES);
    let (total_bytes, free_bytes) = capacity(broker, log.positions.end.0 - log.positions.start.0);
    let used_ratio = format!("{:.4}", average(total_bytes.saturating_sub(free_bytes), total_bytes));
    let figures = [
        ("brokerVersion", Config::default().version.to_string()),
        (
            "commitLogDirCapacity",
            format!("Total : {}, Free : {}.", gibibytes(total_bytes), gibibytes(free_bytes)),
        ),
        ("commitLogDiskRatio", used_ratio.clone()),
        ("consumeQueueDiskRatio", used_ratio),
        // Apache says the same until it has measured some.
        ("putMessageDistributeTime", "null".to_owned()),
        ("timerCongestNum", broker.pending.counts().delayed.to_string()),
        ("brokerActive", true.to_string()),
        ("brokerVersionDesc", concat!("graymq-", env!("CARGO_PKG_VERSION")).to_owned()),
        ("bootTimestamp", (broker.clock.wall() - broker.stats.uptime()).0.to_string()),
        (
            "runtime",
            format!("[ {days} days, {hours} hours, {minutes} minutes, {} seconds ]", uptime % 60),
        ),
        ("putTps", rates(cx, &[Source::Stored], MESSAGES)),
        ("getFoundTps", rates(cx, &[Source::Delivered], BATCHES)),
        ("getMissTps", rates(cx, &[Source::EmptyPulls], BATCHES)),
        ("getTotalTps", rates(cx, &[Source::Delivered, Source::EmptyPulls], BATCHES)),
        // 4.9 and 5 spell this differently.
        ("getTransferedTps", delivered.clone()),
        ("getTransferredTps", delivered),
        ("putMessageTimesTotal", now.stored.messages.to_string()),
        ("putMessageSizeTotal", now.stored.bytes.to_string()),
        ("putMessageAverageSize", format!("{:.2}", average(now.stored.bytes, now.stored.messages))),
        ("msgPutTotalYesterdayMorning", yesterday.stored.messages.to_string()),
        ("msgPutTotalTodayMorning", today.stored.messages.to_string()),
        ("msgPutTotalTodayNow", now.stored.messages.to_string()),
        ("msgGetTotalYesterdayMorning", yesterday.delivered.messages.to_string()),
        ("msgGetTotalTodayMorning", today.delivered.messages.to_string()),
        ("msgGetTotalTodayNow", now.delivered.messages.to_string()),
        ("commitLogMinOffset", log.positions.start.to_string()),
        ("commitLogMaxOffset", log.positions.end.to_string()),
        ("remainHowManyDataToFlush", format!("{} B", log.unflushed_bytes)),
        // With no message kept, tools are to show that the oldest has no age.
        ("earliestMessageTimeStamp", log.oldest.unwrap_or(broker.clock.wall()).0.to_string()),
    ];
    let zeros = ALWAYS_ZERO.into_iter().chain(NOT_MEASURED).map(|name| (name, 0.to_string()));
    let mut table: BTreeMap<_, _> =
        figures.into_iter().chain(zeros).map(|(name, value)| (name.to_owned(), value)).collect();
    let levels = broker.topics.require(system_topic::DELAYED)?;
    for (index, (next, level)) in
        broker.schedule.level_offsets()?.iter().zip(&levels.queues).enumerate()
    {
        let end = level.queue.bounds().end;
        table.insert(
            format!("scheduleMessageOffset_{}", index + 1),
            format!("{},{}", next.0, end.0),
        );
    }
    answer.send(Reply::success().json(KvTable { table }))
}

/// The total and the free bytes of what holds the log. Both are 0 if the system does not tell.
fn capacity(broker: &Broker, log_bytes: u64) -> (u64, u64) {
    match &broker.data_folder {
        Some(folder) => disk_bytes(folder).unwrap_or_default(),
        None => {
            let limit = broker.settings.get().memory_limit_bytes;
            (limit, limit.saturating_sub(log_bytes))
        }
    }
}

fn gibibytes(bytes: u64) -> String {
    format!("{:.3} GiB", bytes as f64 / f64::from(1 << 30))
}

/// The rates over 10 seconds, a minute and 10 minutes.
fn rates(cx: &RequestContext<'_>, sum_of: &[Source<'_>], figure: Figure) -> String {
    let rate = |window| {
        let rates = sum_of.iter().map(|&source| throughput(cx.broker, source, window));
        format!("{:.2}", rates.map(|rate| rate.per_second(figure(rate.count))).sum::<f64>())
    };
    [Window::TenSeconds, Window::Minute, Window::TenMinutes].map(rate).join(" ")
}

pub(super) fn counter(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let BrokerStatsRequest { stats_name, stats_key } = request.header()?;
    let (topic, group) = stats_key.split_once('@').unwrap_or((stats_key, ""));
    let (source, figure) = match stats_name {
        "TOPIC_PUT_NUMS" => (Source::StoredIn { topic }, MESSAGES),
        "TOPIC_PUT_SIZE" => (Source::StoredIn { topic }, BYTES),
        "GROUP_GET_NUMS" => (Source::DeliveredTo { group, topic }, MESSAGES),
        "GROUP_GET_SIZE" => (Source::DeliveredTo { group, topic }, BYTES),
        "BROKER_PUT_NUMS" => (Source::Stored, MESSAGES),
        "BROKER_GET_NUMS" => (Source::Delivered, MESSAGES),
        other => {
            let cause = format_args!("graymq does not keep the counter {}", excerpt(other));
            return Err(Failure::new(ResponseCode::SYSTEM_ERROR, cause));
        }
    };
    let item = |window| {
        let rate = throughput(cx.broker, source, window);
        let sum = figure(rate.count);
        StatsItem {
            sum: sum.cast_signed(),
            tps: rate.per_second(sum),
            avgpt: average(sum, rate.count.batches),
        }
    };
    let [stats_minute, stats_hour, stats_day] =
        [Window::Minute, Window::Hour, Window::Day].map(item);
    answer.send(Reply::success().json(BrokerStats { stats_day, stats_hour, stats_minute }))
}

fn average(sum: u64, count: u64) -> f64 {
    sum as f64 / count.max(1) as f64
}
