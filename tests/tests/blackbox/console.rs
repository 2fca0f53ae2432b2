//! The console's files, and the parts of the API that only it uses. A browser tests the pages
//! themselves, in `tests/interop/console`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Server, assert_contains};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../broker/console");

/// Makes a request that must succeed.
fn call(server: &Server, method: &str, path: &str, body: &str) -> Value {
    let headers = [("Content-Type", "application/json")];
    let (status, answer) = server.http(method, &format!("/api/v1{path}"), &headers, body);
    assert_eq!(status, 200, "{answer}");
    serde_json::from_str(&answer).unwrap()
}

#[tokio::test]
async fn every_file_is_served_without_the_token_under_a_strict_policy() {
    let server = Server::start(&["--http-token", "s3cret"]).await;
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    for file in fs::read_dir(FOLDER).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        let (path, content_type) = match name.rsplit_once('.').unwrap().1 {
            "html" => ("/".to_owned(), "text/html"),
            "css" => (format!("/console/{name}"), "text/css"),
            "js" => (format!("/console/{name}"), "text/javascript"),
            "svg" => (format!("/console/{name}"), "image/svg+xml"),
            _ => continue,
        };
        let mut response = agent.get(server.url() + &path).call().expect(&name);
        let header = |name: &str| response.headers()[name].to_str().unwrap();
        assert_contains(header("content-type"), content_type);
        assert_contains(header("content-security-policy"), "default-src 'none'");
        assert_contains(header("content-security-policy"), "frame-ancestors 'none'");
        assert!(!header("content-security-policy").contains("unsafe"));
        assert_eq!(header("x-content-type-options"), "nosniff");
        let served = response.body_mut().read_to_string().unwrap();
        assert_eq!(served, fs::read_to_string(file.path()).unwrap(), "{name}");
    }
    assert_eq!(server.http("GET", "/api/v1/timers", &[], "").0, 401);
}

#[tokio::test]
async fn timers_are_listed_soonest_first_until_they_are_delivered() {
    let server = Server::start(&[]).await;
    let call = |method, path, body: &str| call(&server, method, path, body);
    let send = |message: Value| call("POST", "/topics/Orders/messages", &message.to_string());
    let late = send(json!({"body": "in two hours", "properties": {"DELAY": "18"}}));
    let soon =
        send(json!({"body": "in one", "lane": "gray", "properties": {"TIMER_DELAY_SEC": "3600"}}));

    let listed = call("GET", "/timers", "");
    assert_eq!(listed["pending"], 2);
    let (first, second) = (&listed["timers"][0], &listed["timers"][1]);
    assert_eq!((&first["id"], &second["id"]), (&soon["id"], &late["id"]));
    assert_eq!(first["topic"], "Orders");
    assert_eq!(first["mark"]["lane"], "gray");
    assert_eq!(first["half"], false);

    call("POST", "/clock/advance", r#"{"millis": 3600000}"#);
    let listed = call("GET", "/timers", "");
    assert_eq!(listed["pending"], 1);
    assert_eq!(listed["timers"][0]["id"], late["id"]);
    assert!((1..=3_600_000).contains(&listed["timers"][0]["due_in_millis"].as_u64().unwrap()));
}

#[tokio::test]
async fn the_exact_form_removes_one_flag_or_none() {
    let server = Server::start(&[]).await;
    let flag = |client, group: Option<&str>| json!({"client": client, "group": group, "lane": "a"});
    let others = [flag("canary", None), flag("canary", Some("G")), flag("*can*", Some("G"))];
    for flag in others.iter().chain([&flag("*can*", None)]) {
        call(&server, "PUT", "/flags", &flag.to_string());
    }
    let path = "/flags?client=*can*&exact=true";
    assert_eq!(call(&server, "DELETE", path, "")["flags"], json!(others));
    assert_eq!(server.http("DELETE", &format!("/api/v1{path}"), &[], "").0, 409);
    let left = call(&server, "DELETE", &format!("{path}&group=G"), "");
    assert_eq!(left["flags"], json!(others[..2]));
}

#[tokio::test]
async fn nothing_marks_a_message_that_is_sent_unmarked() {
    let server = Server::start(&["--topic", "Ruled", "--topic", "Plain", "--group", "G"]).await;
    call(&server, "PUT", "/topics/Ruled/rules/gray", r#"{"percent": 100}"#);
    let gray_queue = r#"{"queues": 2, "gray_queues": 1, "gray_routing": "client"}"#;
    call(&server, "PUT", "/topics/Queued", gray_queue);
    let flagged = json!({"body": "m", "properties": {"grayFlag": "true"}});
    for (topic, mut message) in [
        ("Ruled", json!({"body": "m"})),
        ("Queued", json!({"body": "m", "queue": 1})),
        ("Plain", flagged.clone()),
        ("%25RETRY%25G", flagged),
    ] {
        let path = format!("/topics/{topic}/messages");
        for (unmarked, lane) in [(false, json!("gray")), (true, Value::Null)] {
            message["unmarked"] = json!(unmarked);
            call(&server, "POST", &path, &message.to_string());
            let page = call(&server, "GET", &format!("{path}?newest_first=true"), "");
            assert_eq!(page["messages"][0]["body"], "m");
            assert_eq!(page["messages"][0]["mark"]["lane"], lane, "{topic} {message}");
        }
    }
    let in_normal_queue = call(&server, "GET", "/topics/Queued/messages?queue=0", "");
    assert_eq!(in_normal_queue["messages"].as_array().unwrap().len(), 1);

    let both = r#"{"body": "m", "unmarked": true, "lane": "gray"}"#;
    let (status, answer) = server.http("POST", "/api/v1/topics/Plain/messages", &[], both);
    assert_eq!(status, 400);
    assert_contains(&answer, "cannot have the lane gray");
}

#[tokio::test]
async fn the_plan_of_a_rollback_is_its_report_and_changes_nothing() {
    let server = Server::start(&["--topic", "T:1"]).await;
    let old = server.wire("normal").await.join("old", "G", &[("T", "paid")]).await;
    let canary = server.wire("gray").await.join("canary", "G", &[("T", "*")]).await;
    for tag in ["paid", "new", "new"] {
        let message = json!({"body": "m", "lane": "gray", "tag": tag});
        call(&server, "POST", "/topics/T/messages", &message.to_string());
    }
    canary.wire.client.close().await;
    call(&server, "POST", "/groups/G/wait", r#"{"until": {"members": 1}}"#);

    let skipped = json!({"topic": "T", "messages": 2, "normal_filter": "paid"});
    for method in ["GET", "GET", "POST"] {
        let report = call(&server, method, "/groups/G/lanes/gray/rollback", "");
        assert_eq!(report, json!({"handed_over": 3, "skipped": [skipped]}), "{method}");
    }
    old.expect("T", &["m"]).await;
}
