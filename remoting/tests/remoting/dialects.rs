//! Frames and bodies in the forms that each client writes, and those that each needs in return.

use graymq_remoting::fastjson::{self, StandardJson};
use graymq_remoting::frame::{self, Envelope, Kind};
use graymq_remoting::messages::*;
use graymq_remoting::{Command, Encoding, Language, Reply, Request, RequestCode};

use crate::{decoded, encoded, raw_frame};

fn json_command(header: &str) -> Command<'static> {
    decoded(&raw_frame(0, header, b""))
}

fn plain_send() -> SendRequest<'static> {
    SendRequest {
        producer_group: "pg",
        topic: "Orders",
        queue_id: 3,
        born_timestamp: 1_700_000_000_000,
        properties: "TAGS\u{1}订😀\u{2}",
        ..SendRequest::default()
    }
}

#[test]
fn every_clients_send_reads_the_same() {
    let java = r#"{"code":310,"extFields":{"a":"pg","b":"Orders","c":"TBW102","d":"4","e":"3","f":"0",
        "g":"1700000000000","h":"0","i":"TAGS\u0001订😀\u0002","j":"0","k":"false","m":"false","ReqT":"0"},
        "flag":0,"language":"JAVA","opaque":7,"serializeTypeCurrentRPC":"JSON","version":513}"#;
    let go = r#"{"code":10,"language":"GO","version":317,"opaque":7,"flag":0,"remark":"","extFields":{"batch":"false",
        "bornTimestamp":"1700000000000","defaultTopic":"TBW102","defaultTopicQueueNums":"4","flag":"0",
        "producerGroup":"pg","properties":"TAGS\u0001订😀\u0002","queueId":"3","reconsumeTimes":"0","sysFlag":"0",
        "topic":"Orders","unitMode":"false","bname":""}}"#;
    let cpp = r#"{"code":310,"extFields":{"AccessKey":"","OnsChannel":"ALIYUN","a":"pg","b":"Orders","c":"TBW102",
        "d":4,"e":3,"f":0,"g":"1700000000000","h":0,"i":"TAGS\u0001订😀\u0002","j":"0","k":"0","m":"false"},
        "flag":0,"language":"CPP","opaque":7,"remark":"","version":333}
"#;
    let python = r#"{"code": 310, "language": "PYTHON", "version": 409, "opaque": 7, "flag": 0, "remark": null,
        "extFields": {"a": "pg", "b": "Orders", "e": "3", "f": "0", "g": "1700000000000", "h": "0", "l": null,
        "i": "TAGS\u0001\u8ba2\ud83d\ude00\u0002"}}"#;
    let rows = [
        (java, Language::Java),
        (go, Language::Go),
        (cpp, Language::Cpp),
        (python, Language::Python),
    ];
    for (header, language) in rows {
        let command = json_command(header);
        assert_eq!(command.header(), Ok(plain_send()), "{language:?}");
        assert_eq!(
            (command.envelope.language, command.envelope.opaque, &*command.remark),
            (language, 7, "")
        );
    }
    // A signature covers unknown fields, and C++'s numbers as decimal text.
    let cpp = json_command(cpp);
    assert_eq!((cpp.fields.get("OnsChannel"), cpp.fields.get("e")), (Some("ALIYUN"), Some("3")));
}

#[test]
fn both_forms_of_a_send_round_trip_in_both_encodings() {
    let send = SendRequest {
        max_reconsume_times: Some(2),
        batch: true,
        broker_name: Some("b"),
        ..plain_send()
    };
    for encoding in [Encoding::Json, Encoding::Binary] {
        let envelope = Envelope { encoding, ..Envelope::default() };
        let short = decoded(&encoded(envelope, Request::of(send)));
        let long = decoded(&encoded(envelope, Request::of(LongSendRequest(send))));
        assert_eq!(
            (short.code().0, short.fields.get("b"), short.header()),
            (310, Some("Orders"), Ok(send))
        );
        assert_eq!(
            (long.code().0, long.fields.get("topic"), long.header()),
            (10, Some("Orders"), Ok(send))
        );
    }
}

#[test]
fn a_binary_header_restores_pop_codes_and_drops_empty_values() {
    let header = |code: i16| {
        let numbers: [&[u8]; 6] =
            [&code.to_be_bytes(), &[0], &[2, 1], &[0, 0, 0, 9], &[0, 0, 0, 2], b"\0\0\0\x02hi"];
        [&numbers.concat()[..], b"\0\0\0\x16", b"\0\x05topic\0\0\0\x01T", b"\0\x04none\0\0\0\0"]
            .concat()
    };
    for (arrived, meant) in
        [(3442, 200_050), (3443, 200_051), (3445, 200_053), (3543, 200_151), (11, 11), (-5, -5)]
    {
        assert_eq!(decoded(&raw_frame(1, header(arrived), b"")).code(), RequestCode(meant));
    }
    let command = decoded(&raw_frame(1, header(11), b""));
    let Envelope { kind, opaque, language, version, .. } = command.envelope;
    assert_eq!(
        (kind, opaque, language, version, &*command.remark),
        (Kind::Oneway, 9, Language::Java, 513, "hi")
    );
    assert_eq!(command.fields.iter().collect::<Vec<_>>(), [("topic", "T")]);
}

#[test]
fn text_that_is_not_unicode_is_mended_as_java_mends_it() {
    let command =
        decoded(&raw_frame(0, b"{\"extFields\":{\"gbk\":\"a\xB6\",\"half\":\"\\ud83dx\"}}", b""));
    assert_eq!(
        command.fields.iter().collect::<Vec<_>>(),
        [("gbk", "a\u{FFFD}"), ("half", "\u{FFFD}x")]
    );
}

#[test]
fn the_later_of_two_fields_counts_however_it_is_read() {
    let command = json_command(r#"{"extFields":{"topic":"first","topic":"second"}}"#);
    assert_eq!(command.fields.get("topic"), Some("second"));
    assert_eq!(command.header(), Ok(TopicRequest { topic: "second" }));
}

#[test]
fn a_header_reads_the_same_with_and_without_spaces() {
    let compact = r#"{"flag":0,"code":310,"remark":null,"opaque":2147483647,"version":-4,"extFields":{"a":"1","b":"","c":null,"d":7,"e":"x\u0001\"","f":"y"},"language":"GO"}"#;
    for header in [compact.to_owned(), compact.replace(',', " , ").replace(':', " : ")] {
        let command = json_command(&header);
        let (opaque, version) = (command.envelope.opaque, command.envelope.version);
        assert_eq!((command.code().0, opaque, version, &*command.remark), (310, i32::MAX, -4, ""));
        let fields = [("a", "1"), ("b", ""), ("d", "7"), ("e", "x\u{1}\""), ("f", "y")];
        assert_eq!(command.fields.iter().collect::<Vec<_>>(), fields);
        let too_large = crate::raw_frame(0, header.replace("47", "48").as_bytes(), b"");
        assert!(graymq_remoting::frame::decode(&too_large).is_err());
    }
}

#[test]
fn a_bad_field_is_named_with_its_value() {
    let error = |fields: &str| {
        json_command(&format!(r#"{{"extFields":{{{fields}}}}}"#))
            .header::<QueueRequest>()
            .unwrap_err()
            .to_string()
    };
    assert_eq!(error(r#""queueId":1"#), "the header field topic is missing");
    assert_eq!(
        error(r#""topic":"T","queueId":"one""#),
        r#"the header field queueId must be a 32-bit integer, not "one""#
    );
    assert!(error(&format!(r#""topic":"T","queueId":"{}""#, "订".repeat(9999))).len() < 200);
}

#[test]
fn empty_text_means_unset() {
    let command =
        json_command(r#"{"extFields":{"clientID":"c","producerGroup":"","consumerGroup":"g"}}"#);
    let expected =
        UnregisterClientRequest { client_id: "c", producer_group: None, consumer_group: Some("g") };
    assert_eq!(command.header(), Ok(expected));
}

#[test]
fn reply_fields_go_out_as_strings() {
    let envelope = Envelope {
        kind: Kind::Reply,
        opaque: 7,
        language: Language::Java,
        version: 513,
        ..Envelope::default()
    };
    let reply = Reply::success().fields(SendReply {
        msg_id: "AB",
        queue_id: 3,
        queue_offset: 9,
        ..SendReply::default()
    });
    let mut out = Vec::new();
    frame::encode(&mut out, &envelope, &reply).unwrap();
    let header = concat!(
        r#"{"code":0,"flag":1,"opaque":7,"version":513,"language":"JAVA","extFields":{"msgId":"AB","queueId":"3","#,
        r#""queueOffset":"9","MSG_REGION":"DefaultRegion","TRACE_ON":"true"},"serializeTypeCurrentRPC":"JSON"}"#
    );
    assert_eq!(out, raw_frame(0, header, b""));
}

#[test]
fn every_clients_heartbeat_reads() {
    let java = r#"{"clientID":"c","consumerDataSet":[{"consumeFromWhere":"CONSUME_FROM_FIRST_OFFSET",
        "consumeType":"CONSUME_PASSIVELY","groupName":"g","messageModel":"BROADCASTING","subscriptionDataSet":[
        {"classFilterMode":false,"codeSet":[65],"expressionType":"TAG","subString":"A","subVersion":17,
        "tagsSet":["A"],"topic":"T"}],"unitMode":false}],"heartbeatFingerprint":0,"producerDataSet":[],"withoutSub":false}"#;
    let go = r#"{"clientID":"c","producerDataSet":null,"consumerDataSet":[{"groupName":"g","consumeType":"PUSH",
        "messageModel":"BroadCasting","consumeFromWhere":"UNKNOWN","subscriptionDataSet":[{"topic":"T","subString":"A",
        "tagsSet":null,"codeSet":["65"],"subVersion":1700000000123456789,"expressionType":""}]}]}"#;
    let cpp = r#"{"clientID":"c","consumerDataSet":[{"consumeFromWhere":5,"consumeType":1,"groupName":"g",
        "messageModel":0,"subscriptionDataSet":[{"codeSet":[65],"subString":"A","subVersion":"17","topic":"T"}]}]}
"#;
    let rows = [
        (java, ConsumeFromWhere::FirstOffset, 17),
        (go, ConsumeFromWhere::LastOffset, 1_700_000_000_123_456_789),
        (cpp, ConsumeFromWhere::Timestamp, 17),
    ];
    for (body, from, version) in rows {
        let beat: Heartbeat = fastjson::from_slice(body.as_bytes()).unwrap();
        let [consumer] = &beat.consumers[..] else { panic!("{beat:?}") };
        let [subscription] = &consumer.subscriptions[..] else { panic!("{beat:?}") };
        assert_eq!(
            (consumer.consume_type, consumer.message_model),
            (ConsumeType::Push, MessageModel::Broadcasting)
        );
        assert_eq!((consumer.consume_from_where, subscription.sub_version), (from, version));
        assert_eq!((&*subscription.sub_string, &subscription.code_set[..]), ("A", &[65][..]));
        assert_eq!(fastjson::from_slice(&fastjson::to_vec(&beat).unwrap()), Ok(beat));
    }
}

#[test]
fn a_gray_flag_may_be_a_boolean_or_a_lane() {
    let body = br#"{"clientID":"c","grayFlag":true,"consumerDataSet":[
        {"groupName":"a","grayFlag":"blue"},{"groupName":"b","grayFlag":false},{"groupName":"c","grayFlag":null}]}"#;
    let beat: Heartbeat = fastjson::from_slice(body).unwrap();
    assert_eq!(beat.gray_flag.as_deref(), Some("true"));
    let flags: Vec<_> =
        beat.consumers.iter().map(|consumer| consumer.gray_flag.as_deref()).collect();
    assert_eq!(flags, [Some("blue"), Some("false"), None]);
}

#[test]
fn a_route_has_bare_keys_for_old_clients_and_quoted_ones_for_new() {
    let bare = concat!(
        r#"{"brokerDatas":[{"brokerAddrs":{0:"10.0.0.1:10911",1:"h:1"},"brokerName":"b","cluster":"c","#,
        r#""enableActingMaster":false}],"#,
        r#""filterServerTable":{},"queueDatas":[{"brokerName":"b","perm":6,"readQueueNums":4,"writeQueueNums":4,"#,
        r#""topicSysFlag":0}]}"#
    );
    let quoted = bare.replace("{0:", r#"{"0":"#).replace(",1:", r#","1":"#);
    let route: TopicRoute = fastjson::from_slice(bare.as_bytes()).unwrap();
    assert_eq!(fastjson::from_slice(quoted.as_bytes()).as_ref(), Ok(&route));

    let request = || Request::new(RequestCode::GET_ROUTEINFO_BY_TOPIC);
    assert_eq!(
        decoded(&encoded(Envelope::default(), request().json(&route))).body,
        bare.as_bytes()
    );
    assert_eq!(
        decoded(&encoded(Envelope::default(), request().body(StandardJson(&route)))).body,
        quoted.as_bytes()
    );

    let asks = RouteRequest { topic: "T", accept_standard_json_only: None };
    assert_eq!(
        [317, 400, 401].map(|version| asks.wants_standard_json(version)),
        [false, false, true]
    );
    assert!(
        RouteRequest { accept_standard_json_only: Some(true), ..asks }.wants_standard_json(317)
    );
}

#[test]
fn reset_offsets_have_objects_as_keys() {
    let keyed = r#"{"offsetTable":{{"brokerName":"b","queueId":0,"topic":"T"}:7,{"brokerName":"b","queueId":1,"topic":"T"}:9}}"#;
    let table: OffsetTable = fastjson::from_slice(keyed.as_bytes()).unwrap();
    assert_eq!(fastjson::to_vec(&table).unwrap(), keyed.as_bytes());
}

#[test]
fn the_keys_of_a_json_header_may_have_another_letter_case() {
    let command = json_command(r#"{"Code":105,"Opaque":7,"ExtFields":{"topic":"Orders"}}"#);
    assert_eq!(command.code(), RequestCode::GET_ROUTEINFO_BY_TOPIC);
    assert_eq!(command.envelope.opaque, 7);
    assert_eq!(command.fields.get("topic"), Some("Orders"));
}

/// Apache only logs an absent field, even one that it marks as required. The request then fails
/// only if the field is no Java primitive and is used.
#[test]
fn a_field_that_apache_can_do_without_may_be_absent() {
    let with = |fields: &str| json_command(&format!(r#"{{"extFields":{{{fields}}}}}"#));

    let pop = with(r#""consumerGroup":"g","topic":"T""#);
    let expected = PopRequest { consumer_group: "g", topic: "T", ..PopRequest::default() };
    assert_eq!(pop.header(), Ok(expected));
    let send = with(r#""b":"T","e":"0","f":"0","g":"0","h":"0""#);
    assert_eq!(send.header(), Ok(SendRequest { topic: "T", ..SendRequest::default() }));
    let pull = with(
        r#""consumerGroup":"g","topic":"T","queueId":"0","queueOffset":"0","maxMsgNums":"0","sysFlag":"0""#,
    );
    let expected = PullRequest { consumer_group: "g", topic: "T", ..PullRequest::default() };
    assert_eq!(pull.header(), Ok(expected));
    let index = with(r#""topic":"T""#);
    assert_eq!(index.header(), Ok(QueueIndexRequest { topic: "T", ..Default::default() }));
    let queue: MessageQueue = fastjson::from_slice(br#"{"topic":"T"}"#).unwrap();
    assert_eq!(queue.queue_id, 0);

    assert!(with(r#""consumerGroup":"g""#).header::<PopRequest>().is_err());
}
