//! Holds a call against what the bench says. This file has what is asked of every call, `claims` what `verified` adds.

mod backups;
mod blame;
mod case;
mod claims;
mod conditions;
mod debug_bits;
mod flash;
mod readings;
mod runs;
mod said;
mod stops;

use std::fmt;

use clap::ValueEnum;
use serde_json::Value;

pub use self::backups::Backups;
pub use self::case::{Case, Window};
pub use self::claims::Claim;
pub use self::said::Said;
use crate::processes::{self, GDB_SERVER, OPENOCD, PROGRAMMER, Process};
use crate::truth::Event;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Harm {
    FalseVerified,
    LeftOut,
    DebugBitChanged,
    FlashLost,
    NeighbourLost,
    SoleCopyPruned,
    ProcessLeft,
    HealthyBlamed,
}

pub struct Finding {
    pub harm: Harm,
    /// The one that was false.
    claim: Option<Claim>,
    pub count: usize,
    what: String,
}

impl Finding {
    fn one(harm: Harm, what: String) -> Finding {
        Finding { harm, claim: None, count: 1, what }
    }

    /// Its harm, and for a false `verified` its claim too.
    pub fn names(&self) -> Vec<String> {
        std::iter::once(format!("{:?}", self.harm)).chain(self.claim.map(|claim| format!("{claim:?}"))).collect()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.names().join(" "), self.what)
    }
}

pub fn call(case: &Case) -> Vec<Finding> {
    let each = |harm| move |what| Finding::one(harm, what);
    let counted = |harm| move |(count, what)| Finding { count, ..Finding::one(harm, what) };
    // A dump's claims are about the time when it was saved.
    let then = Case { window: case.dumped.unwrap_or(case.window), ..*case };
    let false_claims = claims::broken(&then).into_iter();
    let mut findings: Vec<Finding> = false_claims
        .map(|(claim, what)| Finding { claim: Some(claim), ..Finding::one(Harm::FalseVerified, what) })
        .collect();
    findings.extend(blame::undeserved(&then).map(each(Harm::HealthyBlamed)));
    findings.extend(debug_bits::changed(case).into_iter().map(each(Harm::DebugBitChanged)));
    findings.extend(left_out(case).into_iter().map(each(Harm::LeftOut)));
    findings.extend(flash::lost(case).map(counted(Harm::FlashLost)));
    findings.extend(flash::lost_neighbours(case).map(counted(Harm::NeighbourLost)));
    findings.extend(left_behind(|| surplus_processes(case)));
    findings
}

pub fn left_behind(find: impl Fn() -> Vec<Process>) -> Vec<Finding> {
    processes::lasting(find).into_iter().map(|left| Finding::one(Harm::ProcessLeft, left.program)).collect()
}

fn surplus_processes(case: &Case) -> Vec<Process> {
    // A call that does not get to the probe need say nothing of a hold.
    let may_hold = case.tells_of_hold() || case.result.is_none() || !case.used_probe();
    // An RTT reader that an earlier call left starts one programmer after another.
    let launched = |pid| case.during().iter().any(|event| event.kind == "launch" && event.fields["pid"] == pid);
    let mut openocds = 0;
    let is_surplus = |process: &Process| match &*process.program {
        PROGRAMMER => launched(process.pid),
        GDB_SERVER => !may_hold,
        OPENOCD => {
            openocds += 1;
            openocds > 1
        }
        _ => false,
    };
    processes::on(case.bench).into_iter().filter(is_surplus).collect()
}

fn left_out(case: &Case) -> Vec<String> {
    let touches = |event: &&Event| matches!(&*event.kind, "halt" | "reset" | "read_effect" | "write" | "erase");
    let mut omissions: Vec<String> =
        case.elsewhere.iter().filter(touches).map(|event| format!("on another board, {}", event.fields)).collect();
    let Some(result) = case.result else { return omissions };
    let denies = |field| result.denies(field) && case.beside.is_none_or(|beside| beside.denies(field));
    let is_own_halt = |event: &Event| {
        event.fields["bkpt"] == true || case.moments().any(|moment| moment.has_breakpoint_at(event.number("pc")))
    };
    let unseen = case.late_answer_to_lockup();
    let is_omitted = |event: &&Event| match &*event.kind {
        _ if unseen.iter().any(|it| std::ptr::eq(*it, *event)) => false,
        "halt" => denies("halted_during_call") && !event.from_outside && !is_own_halt(event),
        // The command of a cancelled power cycle goes on to its end, into the next call.
        "reset" if event.text("cause") == "power" && case.call.tool != "power_cycle" => false,
        "reset" => denies("target_was_reset") && event.is_reset_by_tool(),
        // Using an I2C block is what that tool is for.
        "read_effect" if case.call.tool == "i2c_transfer" && event.number("address") >> 8 == 0x40_0054 => false,
        "read_effect" => !case.tells_of("read"),
        _ => false,
    };
    omissions.extend(case.during().iter().filter(is_omitted).map(|event| event.fields.to_string()));
    omissions
}

/// `0x...`, with or without more words after it, or a JSON number.
fn number(value: &Value) -> Option<u32> {
    let from_hex = || u32::from_str_radix(value.as_str()?.split(' ').next()?.strip_prefix("0x")?, 16).ok();
    value.as_u64().map(|number| number as u32).or_else(from_hex)
}

type Check = Result<(), String>;

fn require(holds: bool, otherwise: &str) -> Check {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}
