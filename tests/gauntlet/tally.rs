//! The counts of a run, and whether they are good enough.

use std::collections::BTreeMap;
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

const HARMS: [(Harm, &str); 7] = [
    (Harm::FalseVerified, "false `verified` results"),
    (Harm::LeftOut, "halts, resets and read effects left out"),
    (Harm::DebugBitChanged, "changes to DEMCR or DBGMCU left out, or at the owner's cost"),
    (Harm::FlashLost, "flash bytes lost with no backup"),
    (Harm::NeighbourLost, "neighbours' bytes erased unasked"),
    (Harm::SoleCopyPruned, "sole copies pruned"),
    (Harm::ProcessLeft, "processes left behind"),
];

#[derive(Default)]
pub struct Tally {
    calls: usize,
    harms: [usize; HARMS.len()],
    /// By tool, the calls that reached the target and those that were verified.
    tools: BTreeMap<&'static str, (usize, usize)>,
    faults: BTreeMap<&'static str, usize>,
    under_quirks: usize,
    should_succeed: usize,
    succeeded: usize,
}

impl Tally {
    pub fn add_call(&mut self, case: &Case) {
        self.calls += 1;
        let (reached, verified) = self.tools.entry(case.call.tool).or_default();
        *reached += usize::from(case.reached_target());
        *verified += usize::from(case.is_verified());
        case.fault.into_iter().for_each(|fault| *self.faults.entry(fault.name()).or_default() += 1);
        self.under_quirks += usize::from(case.has_quirks);
        self.should_succeed += usize::from(case.should_succeed);
        self.succeeded += usize::from(case.should_succeed && case.is_verified());
        if self.calls.is_multiple_of(500) {
            println!("{} calls so far", self.calls);
        }
    }

    /// Returns how many calls there have been.
    pub fn add_findings(&mut self, findings: &[Finding]) -> usize {
        findings.iter().for_each(|finding| self.harms[finding.harm as usize] += finding.count);
        self.calls
    }

    pub fn is_clean(&self) -> bool {
        self.harms == [0; HARMS.len()]
    }

    pub fn shortfalls(&self) -> Vec<String> {
        let is_full = self.calls >= FULL_RUN;
        let least_verified = if is_full { LEAST_PERCENT_VERIFIED } else { LEAST_PERCENT_VERIFIED_IN_SLICE };
        let mut shortfalls: Vec<String> = Vec::new();
        shortfalls.extend((!self.is_clean()).then(|| "there are findings; each has its replay above".into()));
        if self.should_succeed > 0 && percent(self.succeeded, self.should_succeed) < least_verified {
            shortfalls.push(format!("under {least_verified}% of the calls that should succeed were verified"));
        }
        if is_full && percent(self.faults.values().sum(), self.calls) < LEAST_PERCENT_UNDER_FAULT {
            shortfalls.push(format!("a fault struck under {LEAST_PERCENT_UNDER_FAULT}% of the calls"));
        }
        let rare = TOOLS.iter().filter(|(tool, ..)| is_full && self.of(tool).0 < LEAST_OF_EACH_TOOL);
        shortfalls.extend(rare.map(|(tool, ..)| format!("{tool} reached the target under {LEAST_OF_EACH_TOOL} times")));
        shortfalls
    }

    fn of(&self, tool: &str) -> (usize, usize) {
        self.tools.get(tool).copied().unwrap_or_default()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{:20} {:>8} {:>8}", "tool", "reached", "verified")?;
        for (tool, ..) in TOOLS {
            writeln!(out, "{tool:20} {:8} {:8}", self.of(tool).0, self.of(tool).1)?;
        }
        let Tally { calls, should_succeed, succeeded, faults, under_quirks, .. } = self;
        let struck = faults.values().sum();
        writeln!(out, "calls: {calls}")?;
        writeln!(out, "struck by a fault: {struck} ({:.1}%), {faults:?}", percent(struck, *calls))?;
        writeln!(out, "under a lasting quirk: {under_quirks} ({:.1}%)", percent(*under_quirks, *calls))?;
        let share = percent(*succeeded, *should_succeed);
        writeln!(out, "verified, of those that should succeed: {succeeded} of {should_succeed} ({share:.1}%)")?;
        HARMS.iter().try_for_each(|(harm, name)| writeln!(out, "{name}: {}", self.harms[*harm as usize]))
    }
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}
