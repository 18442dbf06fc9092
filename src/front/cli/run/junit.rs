//! The JUnit report of a run. It never looks like a pass unless the run was verified.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;

use quick_xml::Writer;
use serde_json::{Value, json};

use crate::base::{drafts, files, pattern};
use crate::front::junit::{self, element, inert, text};
use crate::program::testing::{Case, Outcome};
use crate::tools;

const REPORT_LIMIT: u64 = 256 << 20;

pub struct Report {
    path: PathBuf,
    /// Of the program.
    name: String,
}

impl Report {
    /// Writes a report of a run that has not ended, so that a job which is killed leaves no older pass behind.
    pub fn begin(path: PathBuf, name: String) -> Result<Self, String> {
        let is_report = |xml: Vec<u8>| {
            xml.is_empty() || pattern!("<testsuites?[ >]").is_match(&files::decode_text(&xml[..xml.len().min(1024)]))
        };
        if path.symlink_metadata().is_ok() && !files::read(&path, REPORT_LIMIT).is_ok_and(is_report) {
            return Err(format!("--junit: {} exists and is not a JUnit report; give a new file name", path.display()));
        }
        let report = Self { path, name };
        report.finish(&json!({"status": "unverified", "unverified_because": "the run did not come to its end"}))?;
        Ok(report)
    }

    pub fn finish(&self, result: &Value) -> Result<(), String> {
        let write = || {
            let folder = self.path.parent().unwrap_or(&self.path);
            std::fs::create_dir_all(folder)?;
            let mut draft = drafts::ordinary_file_in(folder)?;
            let mut out = self.write(BufWriter::new(draft.as_file_mut()), result)?;
            writeln!(out).and_then(|()| out.flush())?;
            drop(out);
            drafts::place(draft, &self.path, true)
        };
        write().map_err(|error| format!("cannot write {}: {error}", self.path.display()))
    }

    fn write<W: Write>(&self, out: W, result: &Value) -> io::Result<W> {
        let count = |field: &str| result[field].as_u64().unwrap_or(0);
        let (passed, failed, skipped) = (count("passed"), count("failed"), count("skipped"));
        let is_verified = result["status"] == "verified";
        // The run is a case of its own where no test stands for its verdict.
        let has_own_case = if is_verified { passed == 0 } else { failed == 0 };
        let totals = [
            ("name", self.name.clone()),
            ("tests", (passed + failed + skipped + u64::from(has_own_case)).to_string()),
            ("failures", failed.to_string()),
            ("errors", u64::from(has_own_case && !is_verified).to_string()),
            ("skipped", skipped.to_string()),
            ("time", format!("{:.3}", result["seconds"].as_f64().unwrap_or(0.0))),
        ];
        let mut xml = junit::document(out)?;
        element(&mut xml, "testsuites", &totals, |xml| {
            element(xml, "testsuite", &totals, |xml| {
                if result["simulated"] == true {
                    junit::mark_simulated(xml)?;
                }
                self.cases(
                    xml,
                    result,
                    [(Outcome::Passed, passed), (Outcome::Failed, failed), (Outcome::Skipped, skipped)],
                )?;
                if has_own_case {
                    let (why, attributes) =
                        (tools::reason(result), [("name", "the run".into()), ("classname", self.name.clone())]);
                    element(xml, "testcase", &attributes, |xml| {
                        if is_verified { Ok(()) } else { text(xml, "error", Some(why), &inert(why)) }
                    })?;
                }
                let attachment = result["dump_path"].as_str().map(|path| format!("\n[[ATTACHMENT|{path}]]"));
                text(xml, "system-out", None, &(inert(&format!("{result:#}")) + &attachment.unwrap_or_default()))
            })
        })?;
        Ok(xml.into_inner())
    }

    /// Those that were printed with a name, and then as many without one as `counts` has room for.
    fn cases<W: Write>(&self, xml: &mut Writer<W>, result: &Value, mut counts: [(Outcome, u64); 3]) -> io::Result<()> {
        let file = result["cases_file"].as_str().and_then(|path| File::open(path).ok());
        let lines = file.into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
        for case in lines.filter_map(|line| serde_json::from_str::<Case>(&line).ok()) {
            counts
                .iter_mut()
                .filter(|(outcome, _)| *outcome == case.outcome)
                .for_each(|(_, left)| *left = left.saturating_sub(1));
            self.case(xml, &case)?;
        }
        let unnamed = counts.into_iter().flat_map(|(outcome, left)| (0..left).map(move |_| outcome));
        (1..)
            .zip(unnamed)
            .try_for_each(|(number, outcome)| self.case(xml, &Case::new(outcome, &format!("unnamed test {number}"))))
    }

    fn case<W: Write>(&self, xml: &mut Writer<W>, case: &Case) -> io::Result<()> {
        let mut attributes = vec![("name", case.name.clone()), ("classname", self.name.clone())];
        attributes.extend(
            case.file
                .clone()
                .map(|file| ("file", file))
                .into_iter()
                .chain(case.line.map(|line| ("line", line.to_string()))),
        );
        element(xml, "testcase", &attributes, |xml| match case.outcome {
            Outcome::Passed => Ok(()),
            Outcome::Failed => text(xml, "failure", case.message.lines().next(), &inert(&case.message)),
            Outcome::Skipped => text(xml, "skipped", case.message.lines().next(), ""),
        })
    }
}
