//! The JUnit XML report, which CI systems show as test results.

use std::io;
use std::time::Duration;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::Outcome;

pub(crate) fn junit_report(outcomes: &[Outcome], duration: Duration) -> io::Result<Vec<u8>> {
    let failures = outcomes.iter().filter(|outcome| outcome.failure.is_some()).count();
    let (tests, failures, time) =
        (outcomes.len().to_string(), failures.to_string(), seconds(duration));
    let totals = [
        ("name", "graymq"),
        ("tests", &tests),
        ("failures", &failures),
        ("errors", "0"),
        ("time", &time),
    ];
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals).write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(totals);
        suite
            .write_inner_content(|xml| {
                outcomes.iter().try_for_each(|outcome| write_case(xml, outcome))
            })
            .map(drop)
    })?;
    Ok(xml.into_inner())
}

fn write_case(xml: &mut Writer<Vec<u8>>, outcome: &Outcome) -> io::Result<()> {
    let file = legal(&outcome.file.display().to_string());
    let name = outcome.description.as_deref().map_or(file.clone(), legal);
    let attributes = [
        ("name", name.as_str()),
        ("classname", &file),
        ("file", &file),
        ("time", &seconds(outcome.duration)),
    ];
    let case = xml.create_element("testcase").with_attributes(attributes);
    let Some(failure) = &outcome.failure else { return case.write_empty().map(drop) };
    case.write_inner_content(|xml| {
        let element = xml
            .create_element("failure")
            .with_attribute(("message", legal(&failure.mistake.cause).as_str()));
        element
            .write_text_content(BytesText::new(&legal(&outcome.failure_report().join("\n"))))
            .map(drop)
    })?;
    Ok(())
}

fn seconds(duration: Duration) -> String {
    format!("{:.3}", duration.as_secs_f64())
}

/// XML cannot hold most control characters, even escaped.
fn legal(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() && c != '\n' && c != '\t' || matches!(c, '\u{fffe}' | '\u{ffff}'),
        "\u{fffd}",
    )
}
