//! The audit log, and the guards of the test controls.

use std::io::Write;
use std::net::TcpStream;

use graymq_remoting::{Request, RequestCode};
use serde_json::Value;

use crate::support::{Server, assert_contains, until};

const FLAGS: [&str; 6] = ["--topic", "T:1", "--group", "G", "--log-format", "json"];

/// Each audit line as its outcome and its command. Every caller must be a port of this machine.
fn audited(server: &Server) -> Vec<String> {
    let log = server.log();
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let audited = lines.filter_map(|line| {
        let command = line["message"].as_str()?.strip_prefix("audit: ")?;
        assert!(line["caller"].as_str().unwrap().starts_with("127.0.0.1:"), "{line}");
        Some(format!("{} {command}", line["outcome"].as_str().unwrap()))
    });
    audited.collect()
}

#[tokio::test]
async fn http_commands_that_change_something_are_logged_and_those_that_read_are_not() {
    let server = Server::start(&FLAGS).await;
    server.ctl(&["status"]);
    server.ctl(&["wait", "G", "--members", "0"]);
    server.ctl(&["gray", "route", "T", "--percent", "5"]);
    server.refused(&["topic", "delete", "Missing"]);
    server.ctl(&["send", "T", "a customer's address"]);
    server.ctl(&["reset"]);
    assert_eq!(
        audited(&server),
        [
            r#"200 PUT /api/v1/topics/T/rules/gray {"percent":5}"#,
            "404 DELETE /api/v1/topics/Missing",
            "200 POST /api/v1/topics/T/messages",
            "200 POST /api/v1/reset",
        ]
    );

    server.http("PUT", "/api/v1/switch", &[], &"茶".repeat(10_000));
    let line = audited(&server).pop().unwrap();
    assert!(line.len() < 1100 && line.ends_with("茶..."), "{line}");
}

#[tokio::test]
async fn a_line_has_the_address_of_a_caller_that_did_not_wait_for_the_answer() {
    let server = Server::start(&FLAGS).await;
    let mut stream = TcpStream::connect(server.address("normal", "http")).unwrap();
    let caller = format!(r#""caller":"{}""#, stream.local_addr().unwrap());
    let start = "PUT /api/v1/switch HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{";
    stream.write_all(start.as_bytes()).unwrap();
    drop(stream);
    until("the audit line", async || server.log().contains(&caller)).await;
}

#[tokio::test]
async fn admin_requests_are_logged_without_their_secrets() {
    let server = Server::start(&FLAGS).await;
    let broker = server.wire("normal").await.signed("ops", "key");
    broker.send("T", "x", &[]).await;
    broker.ok(Request::new(RequestCode::GET_BROKER_CONFIG)).await;
    let update = |text| Request::new(RequestCode::UPDATE_BROKER_CONFIG).body(text);
    broker.ok(update("autoCreateTopicEnable=false")).await;
    broker.call(update(r#"initAuthenticationUser={"username":"a","password":"hunter2"}"#)).await;

    let name_server = server.name_server("normal").await;
    let key = [("namespace", "N"), ("key", "k"), ("value", "v")];
    name_server.ok(Request::new(RequestCode::PUT_KV_CONFIG).fields(key)).await;
    name_server.ok(Request::new(RequestCode::GET_KV_CONFIG).fields(key)).await;
    assert_eq!(
        audited(&server),
        [
            "accepted UPDATE_BROKER_CONFIG AccessKey=ops autoCreateTopicEnable=false",
            "refused UPDATE_BROKER_CONFIG AccessKey=ops initAuthenticationUser=******",
            "accepted PUT_KV_CONFIG namespace=N key=k value=v",
        ]
    );
}

#[tokio::test]
async fn a_setting_turns_the_test_controls_off() {
    let server = Server::start(&["--topic", "T:1", "--set", "testControlsEnable=false"]).await;
    let wire = server.wire("normal").await;
    wire.send("T", "kept", &[]).await;
    let turn_on = Request::new(RequestCode::UPDATE_BROKER_CONFIG).body("testControlsEnable=true");
    assert!(wire.call(turn_on).await.success().is_err());
    for control in ["reset", "clock advance 1h", "fault add send --code 14"] {
        let words: Vec<_> = control.split(' ').collect();
        assert_contains(&server.refused(&words), "testControlsEnable=false");
    }
    wire.send("T", "later", &[]).await;
    assert_eq!(wire.dump("T").await, ["kept", "later"]);
}

#[cfg(unix)]
mod on_a_terminal {
    use std::fs::File;
    use std::io::Read;
    use std::os::unix::fs::OpenOptionsExt;

    use rustix::fs::OFlags;
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

    use super::*;

    /// Runs `reset` with `typed` as the user's input. Returns whether it worked, and whether it asked.
    fn reset(server: &Server, flags: &[&str], typed: &str) -> (bool, bool) {
        let mut user = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        grantpt(&user).and_then(|()| unlockpt(&user)).unwrap();
        let path = ptsname(&user, Vec::new()).unwrap().into_string().unwrap();
        let mut options = File::options();
        options.read(true).write(true).custom_flags(OFlags::NOCTTY.bits().cast_signed());
        let mut terminal = options.open(path).unwrap();
        user.write_all(typed.as_bytes()).unwrap();

        let mut command = server.command(&[&["reset"], flags].concat());
        command.stdin(terminal.try_clone().unwrap()).stderr(terminal.try_clone().unwrap());
        let has_worked = command.output().unwrap().status.success();
        terminal.write_all(b"\0").unwrap();
        let shown = std::io::BufReader::new(user).bytes().map(Result::unwrap);
        let shown = String::from_utf8(shown.take_while(|&byte| byte != 0).collect()).unwrap();
        (has_worked, shown.contains("[y/N]"))
    }

    #[tokio::test]
    async fn reset_asks_before_it_deletes_from_a_data_folder() {
        let server = Server::on_disk(&["--topic", "T:1"]).await;
        let wire = server.wire("normal").await;
        wire.send("T", "kept", &[]).await;
        for typed in ["\n", "no\n"] {
            assert_eq!(reset(&server, &[], typed), (false, true));
        }
        assert_eq!(wire.dump("T").await, ["kept"]);
        assert_eq!(reset(&server, &[], " Y\n"), (true, true));
        assert_eq!(server.ctl(&["peek", "T"]), "No messages.\n");

        assert_eq!(reset(&server, &["--yes"], "no\n"), (true, false));
        assert_eq!(reset(&Server::start(&[]).await, &[], "no\n"), (true, false));
    }
}
