//! JUnit XML: a suite for each board, and a test case for each of its cases.

use std::io;
use std::time::Duration;

use quick_xml::Writer;
use serde_json::Value;

use super::{Ending, Record};
use crate::base::printable;
use crate::front::junit::{self, element, inert, text};
use crate::tools::Typed;

type Xml = Writer<Vec<u8>>;

/// A report is passed on, so it has only the length of what was `typed`.
pub fn report_xml(plan: &str, records: &[Record], typed: &Typed) -> io::Result<Vec<u8>> {
    let records = &records.iter().map(|record| without(typed, record.clone())).collect::<Vec<_>>();
    let mut xml = junit::document(Vec::new())?;
    element(&mut xml, "testsuites", &totals(plan, records), |xml| {
        records.chunk_by(|a, b| a.board == b.board).try_for_each(|records| suite(xml, plan, records))
    })?;
    Ok([xml.into_inner(), b"\n".into()].concat())
}

/// Whether `xml` is a report of the plan with this name.
pub fn is_report_of(plan: &str, xml: &[u8]) -> bool {
    let name = printable(&inert(plan));
    let head = format!("<testsuites name=\"{}\"", quick_xml::escape::escape(&name));
    memchr::memmem::find(xml, head.as_bytes()).is_some()
}

/// The report of a plan that could not be run: one case, which failed.
pub fn refusal_xml(plan: &str, problem: &str) -> io::Result<Vec<u8>> {
    let record = Record {
        board: "plan".into(),
        case: "the plan can be run".into(),
        ending: Ending::Failed(problem.into()),
        time: Duration::ZERO,
        calls: Vec::new(),
        dump: None,
        older_dump: None,
    };
    report_xml(plan, &[record], &Typed::default())
}

fn without(typed: &Typed, mut record: Record) -> Record {
    fn hide(typed: &Typed, value: &mut Value) {
        match value {
            Value::String(text) => *text = typed.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| hide(typed, item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| hide(typed, field)),
            _ => {}
        }
    }
    record.calls.iter_mut().for_each(|(_, result)| hide(typed, result));
    if let Ending::Failed(why) = &mut record.ending {
        *why = typed.hide(why);
    }
    record
}

fn suite(xml: &mut Xml, plan: &str, records: &[Record]) -> io::Result<()> {
    let Some(first) = records.first() else { return Ok(()) };
    let name = format!("{plan}.{}", first.board);
    element(xml, "testsuite", &totals(&name, records), |xml| {
        if records.iter().any(Record::is_simulated) {
            junit::mark_simulated(xml)?;
        }
        records.iter().try_for_each(|record| case(xml, &name, record))
    })
}

fn case(xml: &mut Xml, suite: &str, record: &Record) -> io::Result<()> {
    let attributes = [("name", record.case.clone()), ("classname", suite.into()), ("time", seconds(record.time))];
    element(xml, "testcase", &attributes, |xml| {
        match &record.ending {
            Ending::Held => {}
            Ending::Failed(why) => {
                let console = record.calls.iter().rev().find_map(|(_, result)| result["console"].as_str());
                let console = console.map(|text| format!("\n\nThe console:\n{text}")).unwrap_or_default();
                text(xml, "failure", Some(why), &inert(&format!("{why}{console}")))?;
            }
            Ending::Unfinished => text(xml, "error", Some("the run ended before this case did"), "")?,
        }
        let mut log: String = record.calls.iter().map(|(tool, result)| format!("{tool}: {result:#}\n")).collect();
        log.extend(
            record.older_dump.iter().map(|path| format!("An earlier run's dump is kept as {}\n", path.display())),
        );
        log = inert(&log);
        match &record.dump {
            // The form by which Jenkins and GitLab attach a file to a case.
            Some(Ok(path)) => log += &format!("[[ATTACHMENT|{}]]\n", path.display()),
            Some(Err(why)) => log += &inert(&format!("No dump could be saved: {why}\n")),
            None => {}
        }
        text(xml, "system-out", None, &log)
    })
}

fn totals(name: &str, records: &[Record]) -> [(&'static str, String); 5] {
    let count = |is: fn(&Ending) -> bool| records.iter().filter(|record| is(&record.ending)).count().to_string();
    [
        ("name", name.into()),
        ("tests", records.len().to_string()),
        ("failures", count(|ending| matches!(ending, Ending::Failed(_)))),
        ("errors", count(|ending| *ending == Ending::Unfinished)),
        ("time", seconds(records.iter().map(|record| record.time).sum())),
    ]
}

fn seconds(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64())
}
