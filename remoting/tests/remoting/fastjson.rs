//! The dialect's reader and writer on types of any shape.

use std::collections::BTreeMap;

use graymq_remoting::fastjson::{Error, SyntaxError, from_slice, to_vec};
use graymq_remoting::messages::Heartbeat;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::Value;

use crate::codec::text;
use crate::seeded;

/// Any JSON but null, which the reader drops from objects.
fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<bool>().prop_map_into(),
        any::<i64>().prop_map_into(),
        text(0).prop_map_into()
    ];
    leaf.prop_recursive(3, 20, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map_into(),
            btree_map(text(0), inner, 0..4).prop_map(Value::from_iter)
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn standard_json_is_read_and_written_as_serde_json_does(value in value()) {
        prop_assert_eq!(to_vec(&value).unwrap(), serde_json::to_vec(&value).unwrap());
        prop_assert_eq!(from_slice::<Value>(format!("{value:#}").as_bytes()).unwrap(), value);
    }

    #[test]
    fn integer_keys_round_trip(table in btree_map(any::<i64>(), btree_map(text(0), any::<u32>(), 0..3), 0..4)) {
        prop_assert_eq!(from_slice::<BTreeMap<i64, BTreeMap<String, u32>>>(&to_vec(&table).unwrap()).unwrap(), table);
    }
}

#[test]
fn a_key_that_is_text_stays_quoted_even_if_it_looks_like_a_number() {
    assert_eq!(to_vec(&BTreeMap::from([("", 1), ("0", 2)])).unwrap(), br#"{"":1,"0":2}"#);
}

#[test]
fn nesting_is_bounded_in_known_and_unknown_values() {
    let deep = "[".repeat(100_000);
    assert_eq!(from_slice::<Value>(deep.as_bytes()), Err(Error::Syntax(SyntaxError::TooDeep)));
    for text in [format!(r#"{{"x":{deep}"#), "{".repeat(100_000)] {
        assert_eq!(
            from_slice::<Heartbeat>(text.as_bytes()),
            Err(Error::Syntax(SyntaxError::TooDeep))
        );
    }
}

#[test]
fn errors_name_the_cause() {
    let rows = [
        ("", "expected an object at byte 0"),
        ("{}", "missing field `clientID`"),
        (r#"{"clientID":[]}"#, "expected a string, number or boolean at byte 12"),
        (r#"{"clientID":"c",}"#, "expected a value at byte 16"),
        (r#"{"clientID":"c"} {"#, "expected the end of the text"),
        (
            r#"{"clientID":"c","consumerDataSet":[{"unitMode":"maybe"}]}"#,
            r#"string "maybe", expected a boolean"#,
        ),
    ];
    for (text, cause) in rows {
        let error = from_slice::<Heartbeat>(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_key_may_have_another_spelling_than_its_field() {
    let usual = br#"{"clientID":"a","withoutSub":true,"consumerDataSet":[{"groupName":"g"}]}"#;
    let usual: Heartbeat = from_slice(usual).unwrap();
    for text in [
        r#"{"ClientID":"a","WithoutSub":true,"ConsumerDataSet":[{"GroupName":"g"}]}"#,
        r#"{"client_id":"a","isWithoutSub":true,"consumer-data-set":[{"GROUPNAME":"g"}]}"#,
        r#"{"clientId":"b","clientID":"a","CLIENTID":"c","withoutSub":true,"isWithoutSub":false,
            "isGrayFlag":"no boolean","ConsumerDataSet":[{"groupName":"g"}],"consumerdataset":[]}"#,
    ] {
        assert_eq!(from_slice::<Heartbeat>(text.as_bytes()).unwrap(), usual, "{text}");
    }
    let map: BTreeMap<String, i32> = from_slice(br#"{"Orders":1,"orders":2}"#).unwrap();
    assert_eq!(map.len(), 2);
}
