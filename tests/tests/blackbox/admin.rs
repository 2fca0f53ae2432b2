//! The requests of Apache's tools: their figures, what they change, and what they relay.

use graymq_remoting::frame::ToFields;
use graymq_remoting::messages::{
    AllOffsets, BrokerConsumeStats, BrokerConsumeStatsRequest, BrokerStats, BrokerStatsRequest,
    CloneOffsetsRequest, ConsumeDirectlyRequest, ConsumeStats, ConsumeStatsRequest,
    ConsumerConnections, ConsumerConnectionsRequest, ConsumerStatus, ConsumerStatusRequest,
    DelayOffsets, DeleteGroupRequest, GroupConfig, GroupList, GroupRequest, GroupTable,
    GroupTopicRequest, Heartbeat, KvTable, MemberOffsets, MessageQueue, OffsetId, OffsetTable,
    ProducerConnections, ProducerConnectionsRequest, ProducerData, ProducerTable, QueueIndex,
    QueueIndexRequest, QueueProgress, ResetOffsetRequest, ResumeCheckRequest, RouteRequest,
    RunningInfoRequest, SendReply, TimeSpans, TopicConfig, TopicRequest, TopicRoute, TopicStats,
    records,
};
use graymq_remoting::{Command, Reply, Request, RequestCode as Code, ResponseCode};
use serde_json::json;

use crate::support::{
    Member, Server, Wire, assert_contains, bodies, eventually, record_position, until,
};

const MARKED: [(&str, &str); 1] = [("grayFlag", "true")];

/// Makes a request that must succeed, and reads its body as the type that the caller wants.
macro_rules! ask {
    ($wire:expr, $request:expr) => {
        $wire.ok($request).await.json().unwrap()
    };
}

fn with<F: ToFields>(code: Code, fields: F) -> Request<F> {
    Request::new(code).fields(fields)
}

/// A server with the topic `T`, a tool's connection, and the members `old` and `new` of group `G`.
async fn release() -> (Server, Wire, Member, Member) {
    let server = Server::start(&["--topic", "T:1"]).await;
    let old = server.wire("normal").await.join("old", "G", &[("T", "*")]).await;
    let new = server.wire("gray").await.join("new", "G", &[("T", "*")]).await;
    let tool = server.wire("normal").await;
    (server, tool, old, new)
}

async fn progress(tool: &Wire, group: &str) -> QueueProgress {
    let header = ConsumeStatsRequest { consumer_group: group, topic: Some("T"), topic_list: None };
    let stats: ConsumeStats = ask!(tool, Request::of(header));
    stats.offset_table.into_values().next().unwrap()
}

async fn reset(tool: &Wire, timestamp: i64, offset: Option<i64>) -> Command<'static> {
    let header = ResetOffsetRequest {
        topic: "T",
        group: "G",
        timestamp,
        is_force: true,
        queue_id: offset.map(|_| 0),
        offset,
    };
    tool.call(with(Code::INVOKE_BROKER_TO_RESET_OFFSET, header)).await
}

async fn groups(tool: &Wire) -> Vec<String> {
    let table: GroupTable = ask!(tool, Request::new(Code::GET_ALL_SUBSCRIPTIONGROUP_CONFIG));
    table.subscription_group_table.into_keys().collect()
}

#[tokio::test]
async fn totals_and_rates_are_what_passed() {
    let server = Server::start(&["--topic", "T:1", "--topic", "U:1"]).await;
    let wire = server.wire("normal").await;
    for topic in ["T", "T", "T", "U"] {
        wire.send(topic, "body", &[]).await;
    }
    let pulled = wire.pull("G", "T", 1).await;
    let KvTable { table } = ask!(wire, Request::new(Code::GET_BROKER_RUNTIME_INFO));
    assert_eq!([&table["msgPutTotalTodayNow"], &table["msgGetTotalTodayNow"]], ["4", "2"]);
    let in_ten_minutes =
        |name: &str| table[name].split(' ').nth(2).unwrap().parse::<f64>().unwrap();
    assert!(in_ten_minutes("putTps") > in_ten_minutes("getTransferredTps"));
    assert!(in_ten_minutes("getTransferedTps") > 0.0);
    assert_eq!(in_ten_minutes("getMissTps"), 0.0);
    assert_eq!(table["brokerVersion"], "513");
    assert!((0.0..=1.0).contains(&table["commitLogDiskRatio"].parse::<f64>().unwrap()));
    let capacity: Vec<_> = table["commitLogDirCapacity"].split(' ').collect();
    let [total, free] = [capacity[2], capacity[6]].map(|size| size.parse::<f64>().unwrap());
    assert!(0.0 < free && free <= total, "{capacity:?}");

    for (stats_name, stats_key, sum) in [
        ("TOPIC_PUT_NUMS", "T", 3),
        ("BROKER_PUT_NUMS", "DefaultCluster", 4),
        ("GROUP_GET_NUMS", "T@G", 2),
        ("GROUP_GET_NUMS", "U@G", 0),
        ("GROUP_GET_SIZE", "T@G", pulled.body.len() as i64),
    ] {
        let stats: BrokerStats =
            ask!(wire, Request::of(BrokerStatsRequest { stats_name, stats_key }));
        assert_eq!(
            [stats.stats_hour.sum, stats.stats_day.sum],
            [sum; 2],
            "{stats_name} {stats_key}"
        );
    }
}

#[tokio::test]
async fn a_topics_queues_and_index_are_shown() {
    let server = Server::start(&["--topic", "T:2"]).await;
    let wire = server.wire("normal").await.join("c", "G", &[("T", "TagA")]).await;
    wire.send("T", "first", &[("TAGS", "other")]).await;
    let second = wire.send("T", "second", &[("TAGS", "TagA")]).await;
    let pulled = wire.pull("Dump", "T", 0).await;
    let times: Vec<_> =
        records(&pulled.body).map(|record| record.unwrap().store_timestamp).collect();

    let stats: TopicStats =
        ask!(wire, with(Code::GET_TOPIC_STATS_INFO, TopicRequest { topic: "T" }));
    let queues: Vec<_> = stats
        .offset_table
        .values()
        .map(|queue| (queue.max_offset, queue.last_update_timestamp))
        .collect();
    assert_eq!(queues, [(2, times[1]), (0, 0)]);

    let header = QueueIndexRequest {
        topic: "T",
        queue_id: 0,
        index: 0,
        count: 5,
        consumer_group: Some("G"),
    };
    let QueueIndex { queue_data, .. } = ask!(wire, Request::of(header));
    assert_eq!(queue_data.iter().map(|entry| entry.eval).collect::<Vec<_>>(), [false, true]);
    assert_eq!(
        (queue_data[1].physic_offset, queue_data[1].tags_code),
        (record_position(&second), 2598919)
    );

    wire.commit("G", "T", 1).await;
    let spans: TimeSpans = ask!(
        wire,
        with(Code::QUERY_CONSUME_TIME_SPAN, GroupTopicRequest { group: "G", topic: "T" })
    );
    let span = &spans.consume_time_span_set[0];
    assert_eq!(
        [span.min_time_stamp, span.consume_time_stamp, span.max_time_stamp],
        [times[0], times[0], times[1]]
    );
}

#[tokio::test]
async fn topics_are_created_from_a_list_all_or_none() {
    let server = Server::start(&[]).await;
    let tool = server.wire("normal").await;
    let topic = |name, queues| json!({"topicName": name, "readQueueNums": queues, "writeQueueNums": queues, "perm": 6, "attributes": {"+grayQueueSize": "1"}});
    let list = |topics| {
        Request::new(Code::UPDATE_AND_CREATE_TOPIC_LIST).json(json!({"topicConfigList": topics}))
    };
    let show = || with(Code::GET_TOPIC_CONFIG, TopicRequest { topic: "A" });
    assert_eq!(
        tool.call(list([topic("A", 3), topic("B", -1)])).await.status(),
        ResponseCode::INVALID_PARAMETER
    );
    assert_eq!(tool.call(show()).await.status(), ResponseCode::TOPIC_NOT_EXIST);
    tool.ok(list([topic("A", 3), topic("B", 2)])).await;
    let config: TopicConfig = ask!(tool, show());
    assert_eq!((config.read_queue_nums, &*config.attributes["grayQueueSize"]), (3, "1"));
}

#[tokio::test]
async fn the_one_offset_is_the_first_that_some_lane_has_not_consumed() {
    let (_server, tool, old, new) = release().await;
    for (body, properties) in [("a", &[][..]), ("marked", &MARKED), ("b", &[])] {
        tool.send("T", body, properties).await;
    }
    old.expect("T", &["a", "b"]).await;
    let behind = progress(&tool, "G").await;
    assert_eq!([behind.consumer_offset, behind.pull_offset, behind.broker_offset], [1, 3, 3]);
    let all: BrokerConsumeStats = ask!(tool, Request::of(BrokerConsumeStatsRequest::default()));
    assert_eq!(all.total_diff, 2);

    tool.ok(Request::of(CloneOffsetsRequest {
        src_group: "G",
        dest_group: "Heir",
        topic: None,
        offline: false,
    }))
    .await;
    new.expect("T", &["marked"]).await;
    let AllOffsets { offset_table } = ask!(tool, Request::new(Code::GET_ALL_CONSUMER_OFFSET));
    assert_eq!([offset_table["T@G"][&0], offset_table["T@Heir"][&0]], [3, 1]);
}

#[tokio::test]
async fn a_reset_moves_every_lane_and_outlasts_stale_commits() {
    let (_server, tool, old, new) = release().await;
    for (body, properties) in [("a", &[][..]), ("x", &MARKED), ("b", &[]), ("y", &MARKED)] {
        tool.send("T", body, properties).await;
    }
    old.expect("T", &["a", "b"]).await;
    new.expect("T", &["x", "y"]).await;

    let OffsetTable { offset_table } = reset(&tool, -1, Some(2)).await.json().unwrap();
    assert_eq!(Vec::from_iter(offset_table.into_values()), [2]);
    for (member, again) in [(&old, "b"), (&new, "y")] {
        member.commit("G", "T", 4).await;
        assert_eq!(member.pull("G", "T", 4).await.status(), ResponseCode::PULL_OFFSET_MOVED);
        member.expect("T", &[again]).await;
    }
    reset(&tool, 0, None).await.success().unwrap();
    new.expect("T", &["x", "y"]).await;
    reset(&tool, -1, None).await.success().unwrap();
    assert_eq!(progress(&tool, "G").await.consumer_offset, 4);
    assert_contains(&reset(&tool, -1, Some(9)).await.remark, "use 0 to 4");
}

#[tokio::test]
async fn a_group_of_canaries_alone_is_online() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let tool = server.wire("normal").await;
    let connections = || Request::of(ConsumerConnectionsRequest { consumer_group: "G" });
    assert_eq!(tool.call(connections()).await.status(), ResponseCode::CONSUMER_NOT_ONLINE);

    let _new = server.wire("gray").await.join("new", "G", &[("T", "B")]).await;
    let GroupList { group_list } =
        ask!(tool, with(Code::QUERY_TOPIC_CONSUME_BY_WHO, TopicRequest { topic: "T" }));
    assert_eq!((group_list, tool.members("G").await), (vec!["G".into()], vec!["new".into()]));
    let shown = async || {
        let shown: ConsumerConnections = ask!(tool, connections());
        let clients: Vec<_> =
            shown.connection_set.into_iter().map(|client| client.client_id).collect();
        format!("{} take {}", clients.join(" and "), shown.subscription_table["T"].sub_string)
    };
    assert_eq!(shown().await, "new take B");
    let _old = server.wire("normal").await.join("old", "G", &[("T", "A")]).await;
    assert_eq!(shown().await, "old and new take A");
}

#[tokio::test]
async fn producers_are_listed() {
    let server = Server::start(&[]).await;
    let wire = server.wire("normal").await;
    let connections = || Request::of(ProducerConnectionsRequest { producer_group: "P" });
    assert_contains(&wire.call(connections()).await.remark, "not online");
    let producers = vec![ProducerData { group_name: "P".into() }];
    wire.beat(&Heartbeat { client_id: "sender".into(), producers, ..Heartbeat::default() }).await;
    let ProducerConnections { connection_set } = ask!(wire, connections());
    let ProducerTable { data } = ask!(wire, Request::new(Code::GET_ALL_PRODUCER_INFO));
    assert_eq!([&connection_set[0].client_id, &data["P"][0].client_id], ["sender"; 2]);
}

#[tokio::test]
async fn a_groups_settings_and_its_deletion_survive_a_kill() {
    let mut server = Server::on_disk(&["--topic", "T:1"]).await;
    let tool = server.wire("normal").await;
    tool.send("T", "body", &[]).await;
    let put = |config| Request::new(Code::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP).json(config);
    tool.ok(put(json!({"groupName": "Off", "attributes": {"+a": "1", "+b": "2"}}))).await;
    tool.ok(put(json!({"groupName": "Off", "consumeEnable": false, "brokerId": 3, "attributes": {"-a": ""}}))).await;
    for (group_name, clean_offset) in [("Gone", true), ("Kept", false)] {
        tool.pull(group_name, "T", 0).await;
        tool.commit(group_name, "T", 1).await;
        tool.ok(Request::of(DeleteGroupRequest { group_name, clean_offset })).await;
    }
    assert_eq!(groups(&tool).await, ["Off"]);

    server.restart().await;
    let tool = server.wire("normal").await;
    assert_eq!(groups(&tool).await, ["Off"]);
    let off: GroupConfig =
        ask!(tool, with(Code::GET_SUBSCRIPTIONGROUP_CONFIG, GroupRequest { group: "Off" }));
    assert_eq!((off.broker_id, Vec::from_iter(off.attributes.into_keys())), (3, vec!["b".into()]));
    assert_eq!(tool.pull("Off", "T", 0).await.status(), ResponseCode::NO_PERMISSION);
    for (group, offset) in [("Gone", None), ("Kept", Some(1))] {
        assert_eq!(bodies(&tool.pull(group, "T", 0).await), ["body"]);
        assert_eq!(tool.offset(group, "T").await, offset);
    }
    assert_eq!(groups(&tool).await, ["Gone", "Kept", "Off"]);
}

#[tokio::test]
async fn the_members_of_a_deleted_group_are_refused_until_it_is_created_again() {
    let server = Server::start(&[
        "--topic",
        "T:1",
        "--group",
        "G",
        "--set",
        "autoCreateSubscriptionGroup=false",
    ])
    .await;
    let member = server.wire("normal").await.join("c", "G", &[("T", "*")]).await;
    member.send("T", "body", &[]).await;
    member.ok(Request::of(DeleteGroupRequest { group_name: "G", clean_offset: true })).await;
    assert_eq!(member.pull("G", "T", 0).await.status(), ResponseCode::SUBSCRIPTION_GROUP_NOT_EXIST);
    let list = json!({"groupConfigList": [{"groupName": "G"}]});
    member.ok(Request::new(Code::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST).json(list)).await;
    member.expect("T", &["body"]).await;
}

#[tokio::test]
async fn settings_change_at_once_and_together() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let (tool, name_server) = (server.wire("normal").await, server.name_server("normal").await);
    let update = |text| Request::new(Code::UPDATE_BROKER_CONFIG).body(text);
    let route = |topic| Request::of(RouteRequest { topic, ..RouteRequest::default() });
    assert_contains(
        &tool.call(update("autoCreateTopicEnable=false\nbrokerName=b\n")).await.remark,
        "brokerName",
    );
    name_server.ok(route("TBW102")).await;

    tool.ok(update("brokerIP1=127.0.0.9\nlistenPort=4711\nautoCreateTopicEnable=false\n")).await;
    let found: TopicRoute = ask!(name_server, route("T"));
    assert_eq!(found.broker_datas[0].broker_addrs[&0], "127.0.0.9:4711");
    assert_eq!(name_server.call(route("TBW102")).await.status(), ResponseCode::TOPIC_NOT_EXIST);
    let shown = server.wire("normal").await.ok(Request::new(Code::GET_BROKER_CONFIG)).await;
    assert_contains(
        str::from_utf8(&shown.body).unwrap(),
        "\nbrokerIP1=127.0.0.9\nlistenPort=4711\n",
    );
}

#[tokio::test]
async fn questions_are_relayed_to_a_member_of_any_lane() {
    let (_server, tool, _old, mut new) = release().await;
    let running_info = |client_id| {
        Request::of(RunningInfoRequest { consumer_group: "G", client_id, jstack_enable: false })
    };
    let (reply, ()) = tokio::join!(tool.ok(running_info("new")), async {
        new.wire
            .asked(Code::GET_CONSUMER_RUNNING_INFO)
            .await
            .reply(Reply::success().body("{not json"));
    });
    assert_eq!(*reply.body, *b"{not json");
    assert_contains(&tool.call(running_info("nobody")).await.remark, "not online");

    let sent = tool.send("T", "try this", &[]).await;
    let msg_id = Some(sent.header::<SendReply>().unwrap().msg_id);
    let header = ConsumeDirectlyRequest {
        consumer_group: "G",
        client_id: Some("new"),
        msg_id,
        ..Default::default()
    };
    let (reply, ()) = tokio::join!(tool.call(Request::of(header)), async {
        let asked = new.wire.asked(Code::CONSUME_MESSAGE_DIRECTLY).await;
        assert_eq!(bodies(&asked.request), ["try this"]);
        asked.reply(Reply::error(ResponseCode::SYSTEM_ERROR, "no listener"));
    });
    assert_eq!((reply.status(), &*reply.remark), (ResponseCode::SYSTEM_ERROR, "no listener"));

    let held =
        [(MessageQueue { broker_name: "broker-a".into(), queue_id: 0, topic: "T".into() }, 7)];
    let header = ConsumerStatusRequest { topic: "T", group: "G", client_addr: Some("new") };
    let (reply, ()) =
        tokio::join!(tool.ok(with(Code::INVOKE_BROKER_TO_GET_CONSUMER_STATUS, header)), async {
            let status = ConsumerStatus { message_queue_table: held.clone().into() };
            new.wire
                .asked(Code::GET_CONSUMER_STATUS_FROM_CLIENT)
                .await
                .reply(Reply::success().json(status));
        });
    assert_eq!(
        reply.json::<MemberOffsets>().unwrap().consumer_table,
        [("new".into(), held.into())].into()
    );
}

#[tokio::test]
async fn each_delay_level_shows_how_far_it_has_delivered() {
    let server = Server::start(&["--topic", "T:1", "--set", "messageDelayLevel=1s 1d"]).await;
    let wire = server.wire("normal").await;
    for level in ["1", "1", "2"] {
        wire.send("T", "delayed", &[("DELAY", level)]).await;
    }
    until("the first level", async || wire.end("T").await == 2).await;
    let DelayOffsets { offset_table } = ask!(wire, Request::new(Code::GET_ALL_DELAY_OFFSET));
    assert_eq!(offset_table, [(1, 2), (2, 0)].into());
}

#[tokio::test]
async fn a_transaction_that_was_given_up_is_asked_about_again_once() {
    let flags =
        ["--topic", "T:1", "--set", "transactionTimeOut=0", "--set", "transactionCheckMax=0"];
    let server = Server::start(&flags).await;
    let mut wire = server.wire("normal").await;
    let producers = vec![ProducerData { group_name: "P".into() }];
    wire.beat(&Heartbeat { client_id: "sender".into(), producers, ..Heartbeat::default() }).await;
    wire.send("T", "undecided", &[("TRAN_MSG", "true"), ("PGROUP", "P")]).await;
    let id = eventually("the broker to give up", async || {
        let pulled = wire.pull("Tool", "TRANS_CHECK_MAX_TIME_TOPIC", 0).await;
        let record = records(&pulled.body).next()?.unwrap();
        Some(
            OffsetId { store_host: record.store_host, log_position: record.log_position as u64 }
                .to_string(),
        )
    })
    .await;

    wire.ok(Request::new(Code::UPDATE_BROKER_CONFIG).body("transactionCheckMax=5")).await;
    let resume = || Request::of(ResumeCheckRequest { msg_id: &id });
    wire.ok(resume()).await;
    assert_eq!(bodies(&wire.asked(Code::CHECK_TRANSACTION_STATE).await.request), ["undecided"]);
    assert_contains(&wire.call(resume()).await.remark, "resumed already");
}
