//! Running a plan: each board's cases in order, and the boards side by side.

use std::cell::RefCell;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Map, Value};

use super::{Board, Case, Plan, Step};
use crate::base::pattern;
use crate::dump;
use crate::tools::{self, Outcome};

/// The `error_kind`s of a program that is still where it went wrong.
const CRASHES: [&str; 4] = ["fault", "lockup", "unhandled_interrupt", "halted"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    Held,
    Failed(String),
    /// The run was stopped before or during this case.
    Unfinished,
}

impl Ending {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Failed(_) => "failed",
            Self::Unfinished => "unfinished",
        }
    }
}

/// One case on one board.
#[derive(Debug, Clone)]
pub struct Record {
    pub board: String,
    pub case: String,
    pub ending: Ending,
    pub time: Duration,
    /// Each tool that was called, and its result.
    pub calls: Vec<(&'static str, Value)>,
    /// If the case ended in a fault: its dump, or why there is none.
    pub dump: Option<Result<PathBuf, String>>,
}

pub struct Runner<'a, C> {
    /// Calls a tool by name. `None` once the run has been told to stop.
    pub call: C,
    pub dump_folder: &'a Path,
    /// Hears of each case as it ends, with the records of all.
    pub on_case: &'a dyn Fn(&Record, &[Record]),
}

impl Plan {
    /// The records of a run that has not begun, board by board.
    pub fn blank_records(&self) -> Vec<Record> {
        self.boards.iter().flat_map(|board| board.cases.iter().map(move |case| Record::blank(board, case))).collect()
    }
}

impl Record {
    fn blank(board: &Board, case: &Case) -> Self {
        let (board, case) = (board.name.clone(), case.name.clone());
        Self { board, case, ending: Ending::Unfinished, time: Duration::ZERO, calls: Vec::new(), dump: None }
    }

    pub fn is_simulated(&self) -> bool {
        self.calls.iter().any(|(_, result)| result["simulated"] == true)
    }
}

impl<C: AsyncFn(&'static str, Map<String, Value>) -> Option<Outcome>> Runner<'_, C> {
    pub async fn run(&self, plan: &Plan) -> Vec<Record> {
        let records = RefCell::new(plan.blank_records());
        join_all(plan.boards.iter().map(|board| self.run_board(board, &records))).await;
        records.into_inner()
    }

    async fn run_board(&self, board: &Board, records: &RefCell<Vec<Record>>) {
        // The calls that have used the board's probe, over all its cases.
        let mut history: Vec<&Step> = Vec::new();
        for (number, case) in (1..).zip(&board.cases) {
            let (started, mut record) = (Instant::now(), Record::blank(board, case));
            let dump_path = self.dump_path(board, number, case);
            // One from an earlier run would be taken for this run's.
            if dump::holds_dump(&dump_path).is_ok_and(|holds| holds) {
                let _ = std::fs::remove_file(&dump_path);
            }
            record.ending = self.run_case(board, case, &mut record.calls).await;
            let earlier = history.len();
            history.extend(case.steps[..record.calls.len()].iter().filter(|step| step.uses_probe()));
            if history.len() > earlier {
                record.dump = self.dump_if_faulted(board, &history, &record, dump_path).await;
            }
            record.time = started.elapsed();

            let mut records = records.borrow_mut();
            let own = records.iter_mut().filter(|other| other.board == record.board && other.case == record.case);
            own.for_each(|blank| *blank = record.clone());
            (self.on_case)(&record, &records);
        }
    }

    async fn run_case(&self, board: &Board, case: &Case, calls: &mut Vec<(&'static str, Value)>) -> Ending {
        for (number, step) in (1..).zip(&case.steps) {
            let mut arguments = step.arguments.clone();
            arguments.extend(probe_of(board).filter(|_| step.uses_probe()));
            let Some(outcome) = (self.call)(step.tool.name, arguments).await else { return Ending::Unfinished };
            let (is_lost, result) = (outcome.is_lost(), outcome.into_json());
            // That is not the `unverified` that a plan may accept from a tool.
            let shortfall = match is_lost {
                true => Some(format!("has no result: {}", tools::reason(&result))),
                false => step.expectation.shortfall(&result),
            };
            let is_cancelled = result["error_kind"] == "cancelled";
            calls.push((step.tool.name, result));
            match shortfall {
                _ if is_cancelled => return Ending::Unfinished,
                Some(shortfall) => return Ending::Failed(format!("call {number}, {}, {shortfall}", step.tool.name)),
                None => {}
            }
        }
        Ending::Held
    }

    fn dump_path(&self, board: &Board, number: usize, case: &Case) -> PathBuf {
        let words = pattern!("[^A-Za-z0-9]+").replace_all(&case.name, "-");
        self.dump_folder.join(format!("{}.{number}.{:.60}.core", board.name, words.trim_matches('-')))
    }

    async fn dump_if_faulted(
        &self,
        board: &Board,
        history: &[&Step],
        record: &Record,
        path: PathBuf,
    ) -> Option<Result<PathBuf, String>> {
        let latest = |names: &[&str]| {
            history.iter().rev().find_map(|step| names.iter().find_map(|name| step.arguments.get(*name).cloned()))
        };
        let mut arguments = Map::from_iter(probe_of(board));
        arguments
            .extend(["interface", "access_port"].into_iter().filter_map(|name| Some((name.into(), latest(&[name])?))));

        // A call that only listens, or only reads, does not say that the program has crashed.
        let says_so =
            CRASHES.iter().any(|kind| record.calls.last().is_some_and(|(_, last)| last["error_kind"] == *kind));
        let call = async |tool, arguments| (self.call)(tool, arguments).await.map(Outcome::into_json);
        if !says_so && call("read_fault_status", arguments.clone()).await?["any_fault_active"] != true {
            return None;
        }
        arguments.insert("dump_path".into(), path.to_string_lossy().into());
        arguments.extend(latest(&["elf_path", "image_path"]).filter(is_elf).map(|elf| ("elf_path".into(), elf)));
        let saved = call("save_dump", arguments).await?;
        Some(if saved["dump_path"].is_string() { Ok(path) } else { Err(tools::reason(&saved).to_owned()) })
    }
}

fn probe_of(board: &Board) -> Option<(String, Value)> {
    board.serial.as_ref().map(|serial| ("probe_serial".into(), serial.as_str().into()))
}

fn is_elf(path: &Value) -> bool {
    let mut magic = [0; 4];
    let path = Path::new(path.as_str().unwrap_or_default());
    // Opening a FIFO would block.
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == object::elf::ELFMAG
}
