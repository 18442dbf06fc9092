//! The dispatcher that every call goes through, from MCP or from the command line.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use tokio_util::task::TaskTracker;

use super::activity::Activity;
use super::arguments::confine;
use super::tool::Ending;
use super::{FOR_COMMANDS, Outcome, TOOLS, Tool};
use crate::base::{Advice, Call, ErrorKind, Failure, ProbeSerial, When, nearest};
use crate::ops::flash;
use crate::reports::{Common, Nested};
use crate::session::{Host, Session, pause};
use crate::verify::{self, Verdict};

/// Longer than a child takes to be stopped by force.
const WIND_UP_LIMIT: Duration = Duration::from_secs(10);
/// Running and queued together. Each keeps its arguments and files in memory.
const CALL_LIMIT: usize = 128;

#[derive(Clone)]
pub struct Toolbox {
    host: Arc<Host>,
    tools: Vec<&'static Tool>,
    calls: TaskTracker,
}

impl Toolbox {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, tools: TOOLS.to_vec(), calls: TaskTracker::new() }
    }

    #[must_use]
    pub fn with(mut self, tool: &'static Tool) -> Self {
        self.tools.push(tool);
        self
    }

    pub fn host(&self) -> &Arc<Host> {
        &self.host
    }

    /// The tools that may be called.
    pub fn offered(&self) -> impl Iterator<Item = &'static Tool> + '_ {
        let allowed = self.tools.iter().copied().filter(|tool| self.host.settings.allows(tool.name));
        allowed.filter(|tool| self.host.check_equipment(tool.name).is_ok())
    }

    /// Also finds a tool that is not offered, so that calling it can say why.
    pub fn find(&self, name: &str) -> Result<&'static Tool, String> {
        self.tools.iter().copied().find(|tool| tool.name == name).ok_or_else(|| no_such_tool(name, self.offered()))
    }

    /// Also finds those that only this program's own commands call.
    pub fn find_for_command(&self, name: &str) -> Result<&'static Tool, String> {
        FOR_COMMANDS.iter().copied().find(|tool| tool.name == name).map_or_else(|| self.find(name), Ok)
    }

    /// A context for one call, which ends early when the server does.
    pub fn new_call(&self, caller: &str) -> Call {
        Call::new(caller, self.host.closing.child_token())
    }

    /// Runs a tool. Dropping the future does not stop it: cancel the call for that.
    pub async fn call(&self, tool: &'static Tool, given: Map<String, Value>, call: Arc<Call>) -> Outcome {
        if self.calls.len() >= CALL_LIMIT {
            let failure = Failure::new(ErrorKind::TooManyCalls, format!("{CALL_LIMIT} calls are running or queued"))
                .next("Wait for some to return, or cancel them, and call again.");
            return Outcome::refused(failure, self.host.is_simulated());
        }
        let whole_call = self.calls.spawn(dispatch(tool, given, Session::new(self.host.clone(), call)));
        whole_call
            .await
            .unwrap_or_else(|error| Outcome::lost(tool.name, internal(tool, &error).message, self.host.is_simulated()))
    }

    /// Cancels the calls in progress and lets go of every probe.
    pub async fn close(&self) {
        self.host.closing.cancel();
        self.calls.close();
        let wind_up = async {
            tokio::join!(self.calls.wait(), self.host.close());
            // A call may have started a server before it saw the cancellation.
            self.host.close().await;
        };
        let _ = tokio::time::timeout(WIND_UP_LIMIT, wind_up).await;
    }
}

/// Finds a tool whatever the settings are.
pub fn named(name: &str) -> Result<&'static Tool, String> {
    TOOLS.iter().copied().find(|tool| tool.name == name).ok_or_else(|| no_such_tool(name, TOOLS.iter().copied()))
}

fn no_such_tool(name: &str, tools: impl Iterator<Item = &'static Tool>) -> String {
    let names: Vec<&str> = tools.map(|tool| tool.name).collect();
    match nearest(name, names.iter().copied()) {
        Some(meant) => format!("there is no tool {name:?}; did you mean {meant}?"),
        None => format!("there is no tool {name:?}; the tools are {}", names.join(", ")),
    }
}

/// Down to the board, back up, and past the ledger before anything is said.
async fn dispatch(tool: &'static Tool, given: Map<String, Value>, session: Session) -> Outcome {
    let activity = Activity::begin(&session, tool, &given);
    let (ending, pause) = pause::cancelling(&session, run(tool, &given, &session)).await;
    let (verdict, report) = match ending {
        Ok((verdict, report)) => (verdict.unwrap_or_else(Verdict::Failed), Some(report)),
        Err(refusal) => (refusal.into(), None),
    };
    let verdict = match (verdict, pause) {
        (Verdict::Failed(Failure { kind: ErrorKind::Cancelled, details, .. }), Some(pause)) => {
            Failure { details, ..pause }.into()
        }
        (verdict, _) => verdict,
    };
    let verdict = session.with_ledger(|ledger, lost| verify::seal(verdict, ledger, lost));
    let is_verified = verdict.verdict().is_verified();
    let named = given.get("probe_serial").and_then(Value::as_str).and_then(ProbeSerial::parse);
    let interrupted = flash::interrupted_write(&session, named, is_verified && session.call.check_cancelled().is_ok());
    let log = session.end().await;

    let common = Common {
        interrupted_write: Nested(interrupted.unwrap_or_default()),
        ..Common::of(&session, &log, is_verified)
    };
    let reports: Vec<_> = report.as_deref().into_iter().chain([&common as _]).collect();
    let simulated = log.simulated.unwrap_or_else(|| session.host.is_simulated());
    let has = |name| tool.is_given(name, &given) || name == "elf_path" && common.remembered_elf.is_some();
    let is_so = |condition| match condition {
        When::Given(name) => has(name),
        When::Absent(name) => !has(name),
        When::NotTaken(name) => tool.param(name).is_none_or(|param| param.name != name),
        When::In(name) => name == tool.name,
    };
    let outcome = Outcome::new(verdict, &log.effects, simulated, &reports, &is_so);
    activity.into_iter().for_each(|activity| activity.end(&session.host.settings, &outcome));
    outcome
}

async fn run(tool: &Tool, given: &Map<String, Value>, session: &Session) -> Result<Ending, Failure> {
    let settings = &session.host.settings;
    if !settings.allows(tool.name) {
        return Err(Failure::new(ErrorKind::NotAllowed, format!("{} is turned off", tool.name)).next(format!(
            "Only the person who configures this server can turn it on, with STLINK_MCP_ALLOW={}.",
            tool.name
        )));
    }
    session.host.check_equipment(tool.name)?;
    let mut checked = tool.check_arguments(given)?;
    confine(tool, &mut checked, settings)?;
    // In a task of its own, a panic costs this call and no more.
    tokio::spawn((tool.body.run)(session.clone(), checked)).await.map_err(|error| internal(tool, &error))
}

fn internal(tool: &Tool, error: &tokio::task::JoinError) -> Failure {
    Failure::new(ErrorKind::Internal, format!("a bug in stlink-witness stopped {}: {error}", tool.name))
        .next(Advice::to_ask_the_board("Call board_state to see how the target was left.").and("Report this."))
}
