//! The dispatcher that every call goes through, from MCP or from the command line.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use tokio_util::task::TaskTracker;

use super::arguments::Arguments;
use super::{Call, Outcome, TOOLS, Tool};
use crate::base::{ErrorKind, Failure, nearest};
use crate::flash;
use crate::probe::{Entries, Errand, Station};
use crate::verify::Verdict;

/// Longer than a child takes to be stopped by force.
const WIND_UP_LIMIT: Duration = Duration::from_secs(10);
/// Running and queued together. Each keeps its arguments and files in memory.
const CALL_LIMIT: usize = 128;

#[derive(Clone)]
pub struct Toolbox {
    station: Arc<Station>,
    tools: Vec<&'static Tool>,
    calls: TaskTracker,
}

impl Toolbox {
    pub fn new(station: Arc<Station>) -> Self {
        Self { station, tools: TOOLS.to_vec(), calls: TaskTracker::new() }
    }

    #[must_use]
    pub fn with(mut self, tool: &'static Tool) -> Self {
        self.tools.push(tool);
        self
    }

    pub fn station(&self) -> &Arc<Station> {
        &self.station
    }

    /// The tools that may be called.
    pub fn offered(&self) -> impl Iterator<Item = &'static Tool> + '_ {
        self.tools.iter().copied().filter(|tool| self.station.settings.allows(tool.name))
    }

    /// Also finds a tool that is not offered, so that calling it can say why.
    pub fn find(&self, name: &str) -> Result<&'static Tool, String> {
        self.tools.iter().copied().find(|tool| tool.name == name).ok_or_else(|| no_such_tool(name, self.offered()))
    }

    /// A context for one call, which ends early when the server does.
    pub fn errand(&self, caller: &str) -> Errand {
        Errand::new(caller, self.station.closing.child_token())
    }

    /// Runs a tool. Dropping the future does not stop it: cancel the errand for that.
    pub async fn call(&self, tool: &'static Tool, given: Map<String, Value>, errand: Arc<Errand>) -> Outcome {
        if self.calls.len() >= CALL_LIMIT {
            let failure = Failure::new(ErrorKind::TooManyCalls, format!("{CALL_LIMIT} calls are running or queued"))
                .next("Wait for some to return, or cancel them, and call again.");
            return Outcome::new(failure.into(), Entries::default(), self.station.is_simulated());
        }
        let (station, journal) = (self.station.clone(), errand.journal.clone());
        let whole_call = self.calls.spawn(async move {
            let verdict = run(tool, &given, &station, &errand).await.unwrap_or_else(Verdict::Failed);
            let succeeded = verdict.is_verified() && errand.check_cancelled().is_ok();
            let named = given.get("probe_serial").and_then(Value::as_str);
            flash::report_unfinished(&station.settings, &errand.journal, named, succeeded);
            station.tidy(&errand).await;
            verdict
        });
        let verdict = whole_call.await.unwrap_or_else(|error| internal(tool, &error).into());
        Outcome::new(verdict, journal.entries(), self.station.is_simulated())
    }

    /// Cancels the calls in progress and lets go of every probe.
    pub async fn close(&self) {
        self.station.closing.cancel();
        self.calls.close();
        let wind_up = async {
            tokio::join!(self.calls.wait(), self.station.close());
            // A call may have started a server before it saw the cancellation.
            self.station.close().await;
        };
        let _ = tokio::time::timeout(WIND_UP_LIMIT, wind_up).await;
    }
}

/// Finds a tool whatever the settings are.
pub fn named(name: &str) -> Result<&'static Tool, String> {
    TOOLS.into_iter().find(|tool| tool.name == name).ok_or_else(|| no_such_tool(name, TOOLS.into_iter()))
}

fn no_such_tool(name: &str, tools: impl Iterator<Item = &'static Tool>) -> String {
    let names: Vec<&str> = tools.map(|tool| tool.name).collect();
    match nearest(name, names.iter().copied()) {
        Some(meant) => format!("there is no tool {name:?}; did you mean {meant}?"),
        None => format!("there is no tool {name:?}; the tools are {}", names.join(", ")),
    }
}

async fn run(
    tool: &Tool,
    given: &Map<String, Value>,
    station: &Arc<Station>,
    errand: &Arc<Errand>,
) -> Result<Verdict, Failure> {
    if !station.settings.allows(tool.name) {
        return Err(Failure::new(ErrorKind::NotAllowed, format!("{} is turned off", tool.name)).next(format!(
            "Only the person who configures this server can turn it on, with STLINK_MCP_ALLOW={}.",
            tool.name
        )));
    }
    let args = Arguments::check(tool.params, given)?.confined(&station.settings)?;
    let call = Call { station: station.clone(), errand: errand.clone(), args };
    // In a task of its own, a panic costs this call and no more.
    tokio::spawn((tool.run)(call)).await.map_err(|error| internal(tool, &error))?
}

fn internal(tool: &Tool, error: &tokio::task::JoinError) -> Failure {
    Failure::new(ErrorKind::Internal, format!("a bug in stlink-witness stopped {}: {error}", tool.name))
        .next("Call board_state to see how the target was left, and report this.")
}
