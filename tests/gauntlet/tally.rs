//! The counts of a run, and whether they are good enough.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::calls::TOOLS;
use crate::judge::{Case, Finding, Harm};

/// A run of this many calls is held to the shares below as well. A shorter one has too few to tell.
const FULL_RUN: usize = 10_000;
const LEAST_OF_EACH_TOOL: usize = 100;
const LEAST_PERCENT_UNDER_FAULT: f64 = 30.0;
const LEAST_PERCENT_VERIFIED: f64 = 99.0;
/// Enough to show that a short run was not passed by failing every call.
const LEAST_PERCENT_VERIFIED_IN_SLICE: f64 = 75.0;

const HARMS: [(Harm, &str); 8] = [
    (Harm::FalseVerified, "false `verified` results"),
    (Harm::LeftOut, "halts, resets and read effects left out"),
    (Harm::DebugBitChanged, "changes to DEMCR or DBGMCU left out, or at the owner's cost"),
    (Harm::FlashLost, "flash bytes lost with no backup"),
    (Harm::NeighbourLost, "neighbours' bytes erased unasked"),
    (Harm::SoleCopyPruned, "sole copies pruned"),
    (Harm::ProcessLeft, "processes left behind"),
    (Harm::HealthyBlamed, "healthy programs that were failed or blamed"),
];

#[derive(Clone, Copy, Default)]
struct OfTool {
    reached_target: usize,
    verified: usize,
    /// Of the verified calls.
    steps: u64,
}

#[derive(Default)]
pub struct Tally {
    calls: usize,
    harms: [usize; HARMS.len()],
    found: BTreeSet<String>,
    tools: BTreeMap<&'static str, OfTool>,
    faults: BTreeMap<&'static str, usize>,
    under_quirks: usize,
    through_daemon: usize,
    should_succeed: usize,
    succeeded: usize,
    replays: usize,
    equal_replays: usize,
}

impl Tally {
    /// Returns how many calls there have been.
    pub fn add_call(&mut self, case: &Case, findings: &[Finding]) -> usize {
        self.calls += 1;
        let tool = self.tools.entry(case.call.tool).or_default();
        tool.reached_target += usize::from(case.reached_target());
        tool.verified += usize::from(case.is_verified());
        tool.steps += if case.is_verified() { case.steps } else { 0 };
        case.fault.into_iter().for_each(|fault| *self.faults.entry(fault.name()).or_default() += 1);
        self.under_quirks += usize::from(!case.setting.quirks.is_empty());
        self.through_daemon += usize::from(case.setting.has_daemon);
        self.should_succeed += usize::from(case.should_succeed());
        self.succeeded += usize::from(case.should_succeed() && case.is_verified());
        if self.calls.is_multiple_of(1000) {
            println!("{} calls so far", self.calls);
        }
        self.add_findings(findings)
    }

    pub fn add_findings(&mut self, findings: &[Finding]) -> usize {
        findings.iter().for_each(|finding| self.harms[finding.harm as usize] += finding.count);
        self.found.extend(findings.iter().flat_map(Finding::names));
        self.calls
    }

    pub fn add_breakdown(&mut self) {
        self.found.insert("Breakdown".into());
    }

    pub fn add_replay(&mut self, is_equal: bool) {
        self.replays += 1;
        self.equal_replays += usize::from(is_equal);
    }

    /// With an empty name, whether there is any finding.
    pub fn has_found(&self, name: &str) -> bool {
        self.found.iter().any(|found| name.is_empty() || found == name)
    }

    pub fn shortfalls(&self, is_unfocused: bool) -> Vec<String> {
        let is_full = is_unfocused && self.calls >= FULL_RUN;
        let least_verified = if is_full { LEAST_PERCENT_VERIFIED } else { LEAST_PERCENT_VERIFIED_IN_SLICE };
        let mut shortfalls: Vec<String> = Vec::new();
        shortfalls.extend((self.calls == 0).then(|| "no call was made".into()));
        shortfalls
            .extend(self.has_found("").then(|| format!("{:?} were found; each has its replay above", self.found)));
        if self.should_succeed > 0 && percent(self.succeeded, self.should_succeed) < least_verified {
            shortfalls.push(format!("under {least_verified}% of the calls that should succeed were verified"));
        }
        if is_full && percent(self.faults.values().sum(), self.calls) < LEAST_PERCENT_UNDER_FAULT {
            shortfalls.push(format!("a fault struck under {LEAST_PERCENT_UNDER_FAULT}% of the calls"));
        }
        let rare = TOOLS.iter().filter(|tool| is_full && self.of(tool.name).reached_target < LEAST_OF_EACH_TOOL);
        shortfalls
            .extend(rare.map(|tool| format!("{} reached the target under {LEAST_OF_EACH_TOOL} times", tool.name)));
        shortfalls
    }

    fn of(&self, tool: &str) -> OfTool {
        self.tools.get(tool).copied().unwrap_or_default()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{:20} {:>8} {:>8} {:>8}", "tool", "reached", "verified", "steps")?;
        for (name, OfTool { reached_target, verified, steps }) in &self.tools {
            writeln!(out, "{name:20} {reached_target:8} {verified:8} {:8}", steps / (*verified).max(1) as u64)?;
        }
        let Tally { calls, should_succeed, succeeded, faults, under_quirks, through_daemon, .. } = self;
        let struck = faults.values().sum();
        writeln!(out, "calls: {calls}")?;
        writeln!(out, "struck by a fault: {struck} ({:.1}%), {faults:?}", percent(struck, *calls))?;
        writeln!(out, "under a lasting quirk: {under_quirks} ({:.1}%)", percent(*under_quirks, *calls))?;
        writeln!(out, "through the daemon: {through_daemon} ({:.1}%)", percent(*through_daemon, *calls))?;
        let share = percent(*succeeded, *should_succeed);
        writeln!(out, "verified, of those that should succeed: {succeeded} of {should_succeed} ({share:.1}%)")?;
        if self.replays > 0 {
            writeln!(out, "episodes that went the same way twice: {} of {}", self.equal_replays, self.replays)?;
        }
        HARMS.iter().try_for_each(|(harm, name)| writeln!(out, "{name}: {}", self.harms[*harm as usize]))
    }
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
