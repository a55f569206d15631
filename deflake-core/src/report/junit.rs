//! JUnit XML in Maven Surefire's conventions.
//!
//! A case has a `failure` or an `error` exactly when it blocks, so that a dashboard agrees with the exit status.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use quick_xml::events::{BytesDecl, BytesText, Event};
use quick_xml::writer::ElementWriter;

use super::{generator, summary};
use crate::model::{Attempt, Failure, FailureKind, Outcome, Run, Strategy, TestId, TestResult, Verdict, text};

type Xml<'a> = quick_xml::Writer<&'a mut dyn Write>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Passed,
    Skipped,
    Failure,
    Error,
}

impl Status {
    fn of(test: &TestResult) -> Self {
        let passed = test.here().any(Attempt::passed);
        match test.first_failure() {
            Some(failure) if test.blocking && is_error(failure) => Self::Error,
            _ if test.blocking => Self::Failure,
            _ if test.first().outcome == Outcome::Ignored => Self::Skipped,
            _ if passed || test.verdict == Some(Verdict::Flaky) => Self::Passed,
            // Exempt, but by no account working.
            _ => Self::Skipped,
        }
    }
}

fn is_error(failure: &Failure) -> bool {
    failure.kind != FailureKind::Assertion
}

pub(super) fn write(out: &mut dyn Write, run: &Run) -> io::Result<()> {
    let problems: Vec<_> = run.problems.iter().enumerate().map(|(index, text)| problem(index + 1, text)).collect();
    let tests: Vec<_> = run.tests.iter().chain(&problems).collect();
    let mut suites: BTreeMap<&str, Vec<&TestResult>> = BTreeMap::new();
    for test in &tests {
        suites.entry(&test.id.binary).or_default().push(test);
    }

    let started = run.started.strftime("%Y-%m-%dT%H:%M:%S").to_string();
    let mut xml = Xml::new_with_indent(out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    write!(xml.get_mut(), "\n<!-- {} -->", generator())?;
    with_totals(xml.create_element("testsuites"), "deflake", &tests, run.duration).write_inner_content(|xml| {
        for (name, tests) in &suites {
            let time = tests.iter().map(|test| test.first().duration).sum();
            with_totals(xml.create_element("testsuite"), name, tests, time)
                .with_attribute(("timestamp", started.as_str()))
                .write_inner_content(|xml| tests.iter().try_for_each(|test| write_case(xml, test)))?;
        }
        Ok(())
    })?;
    writeln!(xml.get_mut())
}

/// A reason to block that belongs to no test needs a case of its own to be seen.
fn problem(number: usize, problem: &str) -> TestResult {
    let failure = Failure { kind: FailureKind::Infrastructure, message: problem.to_owned(), output: String::new() };
    let name = format!("problem {number}");
    let attempt = Attempt::unwatched(Strategy::First, Duration::ZERO, Some(failure));
    let test = TestResult::new(TestId::new("deflake", &name), name, attempt);
    TestResult { blocking: true, reason: "the run as a whole blocks".to_owned(), ..test }
}

fn with_totals<'a, W>(
    element: ElementWriter<'a, W>,
    name: &str,
    tests: &[&TestResult],
    time: Duration,
) -> ElementWriter<'a, W> {
    let count = |status| tests.iter().filter(|test| Status::of(test) == status).count().to_string();
    element.with_attribute(("name", text::printable(name))).with_attributes([
        ("tests", tests.len().to_string().as_str()),
        ("failures", &count(Status::Failure)),
        ("errors", &count(Status::Error)),
        ("skipped", &count(Status::Skipped)),
        ("time", &seconds(time)),
    ])
}

fn write_case(xml: &mut Xml, test: &TestResult) -> io::Result<()> {
    let case = xml
        .create_element("testcase")
        .with_attributes([("name", text::printable(&test.name)), ("classname", text::printable(&test.id.binary))])
        .with_attributes(test.source.as_deref().map(|source| ("file", text::printable(source))))
        .with_attribute(("time", seconds(test.first().duration).as_str()));
    let status = Status::of(test);
    let here = test.here();
    let failures: Vec<_> = here.filter_map(|attempt| attempt.failure.as_ref()).collect();
    if status == Status::Passed && failures.is_empty() {
        return case.write_empty().map(drop);
    }
    case.write_inner_content(|xml| {
        let explanation = summary::explanation(test);
        let first = failures.first();
        let error = first.map_or("", |failure| &failure.message);
        match status {
            Status::Passed => {
                let name = |failure| if is_error(failure) { "flakyError" } else { "flakyFailure" };
                failures.iter().try_for_each(|failure| write_retry(xml, name(failure), test, failure))?;
                return write_text(xml.create_element("system-out"), &explanation);
            }
            Status::Skipped => {
                let message = first.map(|_| ("message", text::printable(&explanation)));
                xml.create_element("skipped").with_attributes(message).write_empty()?;
            }
            Status::Failure | Status::Error => {
                let element = xml.create_element(if status == Status::Error { "error" } else { "failure" });
                write_text(with_error(element, test, error), &format!("{error}\n\n{explanation}"))?;
                let name = |failure| if is_error(failure) { "rerunError" } else { "rerunFailure" };
                failures.iter().skip(1).try_for_each(|failure| write_retry(xml, name(failure), test, failure))?;
            }
        }
        first.map_or(Ok(()), |failure| write_text(xml.create_element("system-out"), &failure.output))
    })
    .map(drop)
}

fn write_retry(xml: &mut Xml, name: &str, test: &TestResult, failure: &Failure) -> io::Result<()> {
    let retry = with_error(xml.create_element(name), test, &failure.message).write_inner_content(|xml| {
        write_text(xml.create_element("stackTrace"), &failure.message)?;
        write_text(xml.create_element("system-out"), &failure.output)
    });
    retry.map(drop)
}

fn with_error<'a, W>(element: ElementWriter<'a, W>, test: &TestResult, error: &str) -> ElementWriter<'a, W> {
    element.with_attributes([("message", text::printable(error)), ("type", summary::label(test).into())])
}

fn write_text<W: Write>(element: ElementWriter<'_, W>, content: &str) -> io::Result<()> {
    element.write_text_content(BytesText::new(&text::printable(content))).map(drop)
}

fn seconds(duration: Duration) -> String {
    format!("{:.3}", duration.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use quick_xml::XmlVersion;

    use super::*;
    use crate::report::sample;

    /// Each case's name, followed by the elements inside it.
    fn outline(xml: &str) -> Vec<String> {
        let mut reader = quick_xml::Reader::from_str(xml);
        let mut cases: Vec<String> = Vec::new();
        loop {
            match reader.read_event().unwrap() {
                Event::Start(tag) | Event::Empty(tag) => match tag.name().as_ref() {
                    "testcase" => {
                        let name = tag.try_get_attribute("name").unwrap().unwrap();
                        cases.push(name.normalized_value(XmlVersion::Implicit1_0).unwrap().into_owned());
                    }
                    "testsuites" | "testsuite" | "stackTrace" | "system-out" => {}
                    child => *cases.last_mut().unwrap() += &format!(" {child}"),
                },
                Event::Eof => return cases,
                _ => {}
            }
        }
    }

    #[test]
    fn exactly_what_blocks_is_a_failure() {
        let mut bytes = Vec::new();
        write(&mut bytes, &Run { problems: vec!["no results".to_owned()], ..sample::run() }).unwrap();
        let xml = String::from_utf8(bytes).unwrap();
        assert_eq!(
            outline(&xml),
            [
                "adds",
                "slow skipped",
                "reconnects flakyFailure",
                "old_bug skipped",
                &format!("{} failure rerunFailure", text::printable(sample::MARKUP)),
                "resolves flakyFailure",
                "races failure",
                "problem 1 error",
            ]
        );
        assert!(xml.contains(r#"<testsuites name="deflake" tests="8" failures="2" errors="1" skipped="2""#), "{xml}");
        assert!(!xml.contains(['\0', '\x1b']) && !xml.contains("]]>"));
    }
}
