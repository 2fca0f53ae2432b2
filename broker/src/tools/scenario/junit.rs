//! The JUnit XML report, which CI systems show as test results.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::outcome::Outcome;

pub(crate) fn junit_report(
    outcomes: &[Outcome],
    duration: Duration,
) -> Result<String, SerializeError> {
    let mut suite = TestSuite::new("graymq");
    suite.set_time(duration).add_test_cases(outcomes.iter().map(test_case));
    let mut report = Report::new("graymq");
    report.set_time(duration).add_test_suite(suite);
    report.to_string()
}

fn test_case(outcome: &Outcome) -> TestCase {
    let mut status = TestCaseStatus::success();
    if let Some(failure) = &outcome.failure {
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status
            .set_message(&failure.error.cause)
            .set_description(outcome.failure_report().join("\n"));
    }
    let file = outcome.file.display().to_string();
    let mut case = TestCase::new(outcome.description.as_ref().unwrap_or(&file), status);
    case.set_classname(&file).set_time(outcome.duration);
    case.extra.insert("file".into(), file.into());
    case
}
