use std::fs;

use super::*;

const CLEAN: &str = "\
# 账户
globalWhiteRemoteAddresses:
  - 10.1.2.*
accounts:
  - accessKey: shop
    secretKey: 012345678
    whiteRemoteAddress:
    admin: false
    defaultTopicPerm: DENY
    defaultGroupPerm: SUB
    topicPerms:
      - Orders=PUB|SUB
      - Audit=PUB
    groupPerms:
      - Billing=DENY
  - accessKey: ops
    secretKey: hush-hush
    whiteRemoteAddress: 10.9.0.1
    admin: true
";

const SUMMARY: [&str; 3] = [
    "unchecked from 10.1.2.0 to 10.1.2.255",
    "account ops: admin; unchecked from 10.9.0.1",
    "account shop: topics Audit=PUB Orders=PUB|SUB *=DENY; groups Billing=DENY *=SUB",
];

fn load_with(settings: Settings, files: &[(&str, &[u8])]) -> Result<Acl, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    let settings = Settings { acl_enable: true, acl_path: Some(folder.path().into()), ..settings };
    let acl = Sources::read(&settings).and_then(|sources| Acl::new(&settings, &sources));
    acl.map_err(|error| error.to_string())
}

fn load(bytes: impl AsRef<[u8]>) -> Result<Acl, String> {
    load_with(Settings::default(), &[("plain_acl.yml", bytes.as_ref())])
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; _] = [
        CLEAN.into(),
        format!("\u{feff}{}", CLEAN.replace('\n', "  \r\n\r\n")).into(),
        utf16,
        CLEAN.replace(' ', "\u{a0}").into(),
        [b"# \xc5\xe4\xd6\xc3\n", CLEAN.as_bytes()].concat(),
        CLEAN.replace("Key", "_KEY").replace("PUB|SUB", " sub | pub").replace("true", "Yes").into(),
        CLEAN.replace("Address:\n", "Address: null\n").into(),
        format!("---\n{CLEAN}dataVersion:\n- {{counter: 1, timestamp: 2}}\n").into(),
        CLEAN.replace("Perm: DENY", "Perm: &no DENY").replace("admin: false", "").into(),
    ];
    for (number, bytes) in variants.iter().enumerate() {
        assert_eq!(load(bytes).unwrap().summary(), SUMMARY, "variant {number}");
    }
}

#[test]
fn a_secret_in_another_encoding_is_refused_and_not_repeated() {
    let error = load(b"accounts:\n- accessKey: ops\n  secretKey: hush\xe9t\n").err().unwrap();
    assert!(
        error.contains("line 3: secretKey") && error.ends_with("save the file as UTF-8"),
        "{error}"
    );
    assert!(!error.contains("hush"), "{error}");
}

#[test]
fn a_fault_names_its_line_and_never_a_secret() {
    for (clean, faulty, expected) in [
        ("secretKey: hush", "secretKey:hush", "invalid YAML"),
        ("secretKey: hush-hush", "secretKey: @hush", "line 17: invalid YAML"),
        ("secretKey: hush-hush", "secretKey: [hush]", "line 17: secretKey must be one value"),
        ("secretKey: hush-hush", "hush: hush", "line 17: an account has no such key"),
        ("secretKey: hush-hush", "secretKey:", "line 16: the account has no secretKey"),
        ("admin: true", "admin: hush", "line 19: admin: expected true or false"),
        ("admin: true", "accessKey: hush", "line 19: an account has accessKey twice"),
        ("Audit=PUB", "hush", "line 13: topicPerms: expected"),
        ("Audit=PUB", "Audit*=DENY", "line 13: topicPerms: expected a whole name"),
        ("- Billing=DENY", "Billing=DENY", "line 15: groupPerms must be a list"),
        ("10.1.2.*", "10.1.2.0/24", "line 3: globalWhiteRemoteAddresses: expected"),
        ("accounts:", "acounts:", "line 4: the file has no such key"),
        (CLEAN, "# nothing", "has no account"),
    ] {
        let error = load(CLEAN.replace(clean, faulty)).err().unwrap();
        assert!(error.contains(expected) && !error.contains("hush"), "{faulty}: {error}");
    }
}

#[test]
fn nesting_and_aliases_are_bounded() {
    assert!(load("- ".repeat(100_000)).err().unwrap().contains("nesting"));
    let doubling = (0..40).map(|n| format!("- &a{} [*a{n}, *a{n}]\n", n + 1)).collect::<String>();
    assert!(load(format!("- &a0 x\n{doubling}")).err().unwrap().contains("aliases"));
}

#[test]
fn files_under_acl_come_first_and_the_first_account_of_a_name_counts() {
    let early = b"accounts: [{accessKey: ops, secretKey: other, defaultTopicPerm: SUB}]";
    let files: [(_, &[u8]); _] =
        [("plain_acl.yml", CLEAN.as_bytes()), ("acl/team/a.yaml", early), ("acl/notes.txt", b"{")];
    let acl = load_with(Settings::default(), &files).unwrap();
    assert_eq!(acl.summary(), [SUMMARY[0], "account ops: topics *=SUB; groups *=DENY", SUMMARY[2]]);
    assert!(acl.warnings[0].contains("line 16: the account is ignored"), "{:?}", acl.warnings);
}

#[test]
fn authentication_adds_an_admin_and_lets_no_address_off() {
    let mut settings = Settings { authentication_enabled: true, ..Settings::default() };
    _ = settings.set("initAuthenticationUser", r#"{"username":"root","password":"x"}"#).unwrap();
    let acl = load_with(settings, &[("plain_acl.yml", CLEAN.as_bytes())]).unwrap();
    assert_eq!(acl.summary(), ["account ops: admin", "account root: admin", SUMMARY[2]]);
    assert_eq!(acl.warnings.len(), 1);
}

#[test]
fn a_named_permission_wins_over_the_default_and_a_retry_topic_is_its_groups() {
    let acl = load(CLEAN).unwrap();
    for (need, allowed) in [
        (Privilege::Publish("Audit"), true),
        (Privilege::Subscribe("Audit"), false),
        (Privilege::Inspect("Audit"), true),
        (Privilege::Inspect("Other"), false),
        (Privilege::Publish("orders"), false),
        (Privilege::Group("Shipping"), true),
        (Privilege::Group("Billing"), false),
        (Privilege::Publish("%RETRY%Shipping"), true),
        (Privilege::Subscribe("%RETRY%Billing"), false),
        (Privilege::Admin, false),
    ] {
        assert_eq!(acl.accounts["shop"].check(need).is_ok(), allowed, "{need:?}");
    }
}

#[test]
fn address_patterns_match_as_on_apache() {
    for (pattern, inside, outside) in [
        ("10.0.0.1", "::ffff:10.0.0.1", "10.0.0.10"),
        ("10.0.0.1, 10.0.0.7", "10.0.0.7", "10.0.0.2"),
        ("10.0.0.{1,7}", "10.0.0.7", "10.0.0.2"),
        ("10.0.0.5-9", "10.0.0.9", "10.0.0.4"),
        ("10.1-2.*.*", "10.2.255.255", "10.3.0.0"),
        ("10.*.*.*", "10.0.0.0", "a::"),
        ("fd00::1-F:*", "fd00::f:1", "fd00::10:1"),
        ("fd00::{1,b}", "fd00::b", "fd00::2"),
    ] {
        let list = WhiteList::parse(pattern).unwrap();
        assert!(list.contains(inside.parse().unwrap()), "{pattern}");
        assert!(!list.contains(outside.parse().unwrap()), "{pattern}");
    }
    let anywhere = WhiteList::parse("*").unwrap();
    assert!(["0.0.0.0", "::1"].iter().all(|address| anywhere.contains(address.parse().unwrap())));
    for wrong in ["10.*.0.1", "10.0.0.9-5", "10.0.0.256", "10.*", "::-5", "localhost", "1.2.3.4,"] {
        assert!(WhiteList::parse(wrong).is_none(), "{wrong}");
    }
}

#[test]
fn a_word_that_is_no_permission_grants_nothing_and_warns() {
    let text = CLEAN
        .replace("TopicPerm: DENY", "TopicPerm: PUB")
        .replace("GroupPerm: SUB", "GroupPerm: ALLOW")
        .replace("Audit=PUB", "Audit=PUB|hush");
    let acl = load(text).unwrap();
    assert_eq!(
        acl.summary()[2],
        "account shop: topics Audit=DENY Orders=PUB|SUB *=PUB; groups Billing=DENY *=DENY"
    );
    let warnings = acl.warnings.join("\n");
    for expected in ["line 10: defaultGroupPerm: the word grants nothing", "line 13: topicPerms"] {
        assert!(warnings.contains(expected) && !warnings.contains("hush"), "{warnings}");
    }
}
