use graymq_commitlog::tag_hash;

use super::error::MAX_EXPRESSION_BYTES;
use super::{Filter, FilterError};

/// The property text of a record.
pub(super) fn properties(pairs: &[(&str, &str)]) -> String {
    pairs.iter().map(|(name, value)| format!("{name}\u{1}{value}\u{2}")).collect()
}

fn tags(expression: &str) -> Filter {
    Filter::parse("TAG", expression).unwrap()
}

fn tagged(tag: &str) -> String {
    properties(&[("KEYS", "k"), ("TAGS", tag)])
}

#[test]
fn a_star_or_nothing_takes_every_message() {
    for filter in [tags("*"), tags(""), Filter::parse("", "*").unwrap()] {
        assert_eq!(filter, Filter::default());
        assert!(filter.admits_tag_hash(5) && filter.matches("") && !filter.needs_properties());
        assert_eq!(filter.tags().count(), 0);
    }
}

#[test]
fn tags_are_a_set() {
    let filter = tags(" 退款 ||a|| || a\t||");
    assert_eq!(filter, Filter::parse("tag", "a||退款").unwrap());
    assert_ne!(filter, tags("A||退款"));
    assert_eq!(filter.tags().collect::<Vec<_>>(), ["a", "退款"]);
    assert_eq!((filter.expression_type(), filter.to_string().as_str()), ("TAG", "a || 退款"));
    for (tag, wanted) in [("a", true), ("退款", true), ("A", false), ("a ", false)] {
        assert_eq!(filter.admits_tag_hash(tag_hash(tag)), wanted, "{tag}");
        assert_eq!(filter.matches(&tagged(tag)), wanted, "{tag}");
    }
    assert!(!filter.matches(""));
}

#[test]
fn the_text_settles_a_collision_of_hashes() {
    assert!(tags("Aa").admits_tag_hash(tag_hash("BB")));
    assert!(!tags("Aa").matches(&tagged("BB")));
}

#[test]
fn near_misses_of_a_star_are_not_wildcards_and_are_not_shown_as_one() {
    for expression in [" * ", " ", "a || *", "a|b", "a|||b"] {
        let filter = tags(expression);
        assert!(!filter.matches(&tagged("b")), "{expression}");
        assert_eq!(tags(&filter.to_string()), filter);
    }
}

#[test]
fn sql_is_known_by_its_trimmed_text() {
    let filter = Filter::parse("sql92", " n > 1\r\n").unwrap();
    assert_eq!(filter, Filter::sql("n > 1").unwrap());
    assert_ne!(filter, Filter::sql("n>1").unwrap());
    assert_ne!(filter, tags("n > 1"));
    assert_eq!((filter.expression_type(), filter.to_string().as_str()), ("SQL92", "n > 1"));
    assert!(filter.admits_tag_hash(5) && filter.needs_properties());
}

#[test]
fn refusals() {
    assert_eq!(Filter::parse("XPATH", "a"), Err(FilterError::UnknownType("XPATH".into())));
    assert_eq!(Filter::parse("TAG", "||"), Err(FilterError::NoTags));
    for kind in ["TAG", "SQL92"] {
        let longest = "a".repeat(MAX_EXPRESSION_BYTES);
        assert!(Filter::parse(kind, &longest).is_ok());
        let error = Filter::parse(kind, &(longest + "a")).unwrap_err();
        assert_eq!(error.to_string(), "the expression has 262145 bytes; the limit is 262144");
    }
}

#[test]
fn the_stored_form_does_not_change() {
    for (filter, stored) in [
        (Filter::default(), r#""all""#),
        (tags("b||a"), r#"{"tags":["a","b"]}"#),
        (Filter::sql("TAGS = 'a'").unwrap(), r#"{"sql":"TAGS = 'a'"}"#),
    ] {
        assert_eq!(serde_json::to_string(&filter).unwrap(), stored);
        let read: Filter = serde_json::from_str(stored).unwrap();
        assert_eq!(read, filter);
        assert!(read.admits_tag_hash(tag_hash("a")) && read.matches(&tagged("a")));
    }
    assert!(serde_json::from_str::<Filter>(r#"{"sql":"TAGS ="}"#).is_err());
}
