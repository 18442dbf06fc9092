//! Running a plan: each board's cases in order, and the boards side by side.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Map, Value};

use super::{Board, Case, Plan, Step, crashes};
use crate::base::{captures, pattern};
use crate::program::dump;
use crate::tools::{self, Outcome};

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
    /// The new name of the dump that an earlier run of this case left.
    pub older_dump: Option<PathBuf>,
}

/// A board, as its cases so far have left it.
struct Progress<'a> {
    board: &'a Board,
    /// The calls that have used its probe.
    history: Vec<&'a Step>,
    /// A crash since its last restart was asked for, or was there before the plan replaces the program.
    is_crash_due: bool,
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
        Self {
            board,
            case,
            ending: Ending::Unfinished,
            time: Duration::ZERO,
            calls: Vec::new(),
            dump: None,
            older_dump: None,
        }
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
        let mut progress = Progress { board, history: Vec::new(), is_crash_due: false };
        let mut steps = board.cases.iter().flat_map(|case| &case.steps).filter(|step| step.uses_probe());
        if let Some(first) = steps.next().filter(|first| !first.restarts() && steps.any(Step::restarts)) {
            progress.is_crash_due = self.crash(board, &[first]).await.is_some();
        }
        for (number, case) in (1..).zip(&board.cases) {
            let (started, mut record) = (Instant::now(), Record::blank(board, case));
            let dump_path = self.dump_path(board, number, case);
            // One from an earlier run would be taken for this run's.
            if dump::holds_dump(&dump_path).is_ok_and(|holds| holds) {
                record.older_dump = captures::set_aside(&dump_path).ok();
            }
            let earlier = progress.history.len();
            record.ending = self.run_case(&mut progress, case, &mut record.calls).await;
            if progress.history.len() > earlier {
                let crash = self.crash(board, &progress.history).await;
                if crash.is_some() || record.calls.last().is_some_and(|(_, last)| crashes::tells_of_crash(last)) {
                    record.dump = self.dump(board, &progress.history, dump_path).await;
                }
                if let Some(crash) = crash.filter(|_| record.ending == Ending::Held && !progress.is_crash_due) {
                    record.ending = Ending::Failed(format!("every call held, but {crash}"));
                }
            }
            record.time = started.elapsed();

            let mut records = records.borrow_mut();
            let own = records.iter_mut().filter(|other| other.board == record.board && other.case == record.case);
            own.for_each(|blank| *blank = record.clone());
            (self.on_case)(&record, &records);
        }
    }

    async fn run_case<'a>(
        &self,
        progress: &mut Progress<'a>,
        case: &'a Case,
        calls: &mut Vec<(&'static str, Value)>,
    ) -> Ending {
        let (board, earlier) = (progress.board, progress.history.len());
        for (number, step) in (1..).zip(&case.steps) {
            if step.restarts() {
                if progress.history.len() > earlier
                    && !progress.is_crash_due
                    && !progress.history.last().is_some_and(|last| last.only_writes())
                    && let Some(crash) = self.crash(board, &progress.history).await
                {
                    return Ending::Failed(format!("before call {number}, {}, {crash}", step.tool.name));
                }
                progress.is_crash_due = false;
            }
            let mut arguments = step.arguments.clone();
            arguments.extend(probe_of(board).filter(|_| step.uses_probe()));
            let Some(outcome) = (self.call)(step.tool.name, arguments).await else { return Ending::Unfinished };
            let (is_lost, result) = (outcome.is_lost(), outcome.into_json());
            // That is not the `unverified` that a plan may accept from a tool.
            let shortfall = match is_lost {
                true => Some(format!("has no result: {}", tools::reason(&result))),
                false => step.expectation.shortfall(step.tool, &result),
            };
            let is_cancelled = result["error_kind"] == "cancelled";
            progress.history.extend(step.uses_probe().then_some(step));
            progress.is_crash_due |= shortfall.is_none() && step.expects_crash(&result);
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

    async fn ask(&self, tool: &'static str, board: &Board, mut arguments: Map<String, Value>) -> Option<Value> {
        arguments.extend(probe_of(board));
        (self.call)(tool, arguments).await.map(Outcome::into_json)
    }

    /// What has become of the program, if it has crashed or given up. A call that only listens or reads does not say.
    async fn crash(&self, board: &Board, history: &[&Step]) -> Option<String> {
        let (mut arguments, elf) = crashes::way_in(history);
        let mut found = self.ask("read_fault_status", board, arguments.clone()).await?;
        if found["any_fault_active"] != true {
            // A core that a case has stopped is where that case wants it.
            found["core_state"].as_str().filter(|state| *state != "halted")?;
            arguments.extend(elf.map(|elf| ("elf_path".into(), elf)));
            found = self.ask("locate_fault", board, arguments).await.filter(crashes::is_located)?;
        }
        Some(format!("the program had stopped working. {}", found["diagnosis"].as_str()?))
    }

    async fn dump(&self, board: &Board, history: &[&Step], path: PathBuf) -> Option<Result<PathBuf, String>> {
        let (mut arguments, elf) = crashes::way_in(history);
        arguments.insert("dump_path".into(), path.to_string_lossy().into());
        arguments.extend(elf.map(|elf| ("elf_path".into(), elf)));
        let saved = self.ask("save_dump", board, arguments).await?;
        Some(if saved["dump_path"].is_string() { Ok(path) } else { Err(tools::reason(&saved).to_owned()) })
    }
}

fn probe_of(board: &Board) -> Option<(String, Value)> {
    board.serial.as_ref().map(|serial| ("probe_serial".into(), serial.as_str().into()))
}
