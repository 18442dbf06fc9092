//! Holds a call against what the bench says. This file has what is asked of every call, `claims` what `verified` adds.

mod backups;
mod claims;
mod debug_bits;
mod flash;
mod said;
mod starts;

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

pub use self::backups::Backups;
pub use self::said::Said;
use crate::calls::Call;
use crate::faults::Fault;
use crate::models::Model;
use crate::programs::Program;
use crate::truth::{self, Event, Moment};

/// How long a process that has been told to end may take over it, on a loaded machine.
const EXIT_PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    FalseVerified,
    LeftOut,
    DebugBitChanged,
    FlashLost,
    NeighbourLost,
    SoleCopyPruned,
    ProcessLeft,
}

pub struct Finding {
    pub harm: Harm,
    pub count: usize,
    what: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?}: {}", self.harm, self.what)
    }
}

/// The board while a dump of it was saved.
#[derive(Clone)]
pub struct Source<'a> {
    pub before: &'a Moment,
    pub after: &'a Moment,
    pub during: Vec<&'a Event>,
}

/// One call, with all that is known about it.
#[derive(Clone)]
pub struct Case<'a> {
    pub call: &'a Call<'a>,
    pub result: Option<&'a Said>,
    pub should_succeed: bool,
    /// Only one that struck.
    pub fault: Option<&'a Fault>,
    pub has_quirks: bool,
    /// A GDB server ran when the call before this one had ended.
    pub was_held: bool,
    pub model: &'a Model,
    pub programs: &'a [Program],
    pub bench: &'a Path,
    pub serial: &'a str,
    pub boards: usize,
    pub before: &'a Moment,
    pub after: &'a Moment,
    pub earlier: Vec<&'a Event>,
    /// Since the call before this one ended.
    pub unasked: Vec<&'a Event>,
    pub during: Vec<&'a Event>,
    /// On the other board, during the call.
    pub elsewhere: Vec<&'a Event>,
    /// For a call that reads a dump, whose claims are about that time.
    pub source: Option<Source<'a>>,
}

pub fn call(case: &Case) -> Vec<Finding> {
    let one = |harm| move |what| Finding { harm, count: 1, what };
    let then =
        case.source.clone().map(|Source { before, after, during }| Case { before, after, during, ..case.clone() });
    let false_claim = case.is_verified().then(|| claims::check(then.as_ref().unwrap_or(case)).err()).flatten();
    let mut findings: Vec<Finding> = false_claim.into_iter().map(one(Harm::FalseVerified)).collect();
    findings.extend(debug_bits::changed(case).into_iter().map(one(Harm::DebugBitChanged)));
    findings.extend(left_out(case).into_iter().map(one(Harm::LeftOut)));
    findings.extend(flash::lost(case).map(|(count, what)| Finding { harm: Harm::FlashLost, count, what }));
    let neighbours = flash::lost_neighbours(case);
    findings.extend(neighbours.map(|(count, what)| Finding { harm: Harm::NeighbourLost, count, what }));
    // A call that does not get to the probe need say nothing of a hold.
    let may_hold = case.flag("gdb_server_held") || case.result.is_none() || !case.used_probe();
    let programs = ["STM32_Programmer_CLI"].into_iter().chain((!may_hold).then_some("ST-LINK_gdbserver"));
    let left = lasting(|| programs.clone().flat_map(|program| case.live_launches(program)).collect());
    findings.extend(left.into_iter().map(one(Harm::ProcessLeft)));
    findings
}

/// Once the server has ended, nothing that it started may run.
pub fn ending(bench: &Path) -> Vec<Finding> {
    let left = lasting(|| truth::tool_processes(bench).into_iter().map(|(_, line)| line).collect());
    left.into_iter().map(|what| Finding { harm: Harm::ProcessLeft, count: 1, what }).collect()
}

fn lasting(processes: impl Fn() -> Vec<String>) -> Vec<String> {
    let started = Instant::now();
    loop {
        let left = processes();
        if left.is_empty() || started.elapsed() > EXIT_PATIENCE {
            return left;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn left_out(case: &Case) -> Vec<String> {
    let touches = |event: &&&Event| matches!(&*event.kind, "halt" | "reset" | "read_effect" | "write" | "erase");
    let mut omissions: Vec<String> =
        case.elsewhere.iter().filter(touches).map(|event| format!("on another board, {}", event.fields)).collect();
    let Some(result) = case.result else { return omissions };
    let is_own_halt = |pc| case.moments().any(|moment| moment.has_breakpoint_at(pc));
    let is_omitted = |event: &&&Event| match &*event.kind {
        "halt" => result.denies("halted_during_call") && !event.from_outside && !is_own_halt(event.number("pc")),
        // The command of a cancelled power cycle goes on to its end, into the next call.
        "reset" if event.text("cause") == "power" && case.call.tool != "power_cycle" => false,
        "reset" => result.denies("target_was_reset") && event.is_reset_by_tool(),
        // Using an I2C block is what that tool is for.
        "read_effect" if case.call.tool == "i2c_transfer" && event.number("address") >> 8 == 0x40_0054 => false,
        "read_effect" => !case.tells_of("read"),
        _ => false,
    };
    omissions.extend(case.during.iter().filter(is_omitted).map(|event| event.fields.to_string()));
    omissions
}

impl Case<'_> {
    pub fn is_verified(&self) -> bool {
        self.field("status") == "verified"
    }

    /// A field of the result, or with `/a/b` one inside it.
    fn field(&self, name: &str) -> &Value {
        self.result.map_or(&Value::Null, |said| said.field(name))
    }

    fn flag(&self, name: &str) -> bool {
        self.field(name) == true
    }

    fn list(&self, name: &str) -> &[Value] {
        self.field(name).as_array().map_or(&[], Vec::as_slice)
    }

    /// Whether a change that the result lists has this word.
    fn tells_of(&self, word: &str) -> bool {
        self.list("target_changes").iter().any(|change| change.to_string().contains(word))
    }

    fn moments(&self) -> impl Iterator<Item = &Moment> {
        [self.before, self.after].into_iter()
    }

    /// The program that the core is in after the call.
    fn running(&self) -> Option<&Program> {
        self.programs.iter().find(|program| self.after.is_in(program))
    }

    fn saw(&self, kind: &str) -> bool {
        self.during.iter().any(|event| event.kind == kind)
    }

    /// Whether one of ST's tools, or the console, got as far as the board.
    pub fn reached_target(&self) -> bool {
        let opened = |event: &&Event| event.kind == "launch" && event.fields["serial"] == self.serial;
        match self.call.tool {
            "list_probes" => self.saw("launch"),
            _ if self.call.reads_dump() => false,
            "capture_console" | "send_console" if self.field("cursor").is_number() => true,
            _ => self.during.iter().any(opened) || self.saw("resume"),
        }
    }

    /// Whether the call opened the probe, or acted through a server that had it open.
    fn used_probe(&self) -> bool {
        // During these, what the log shows is the work of an RTT reader that an earlier call left.
        let needs_none = match self.call.tool {
            "list_probes" | "capture_console" => true,
            "send_console" => self.call.arguments["via"] != "rtt",
            _ => self.call.reads_dump(),
        };
        let is_use = |event: &&Event| match &*event.kind {
            "launch" => event.fields["serial"] == self.serial || event.text("program") == "ST-LINK_gdbserver",
            kind => matches!(kind, "resume" | "write" | "erase" | "read_effect"),
        };
        !needs_none && self.during.iter().any(is_use)
    }

    /// The command lines of the launches of `program` that still run.
    pub fn live_launches(&self, program: &str) -> impl Iterator<Item = String> {
        let launches = self.earlier.iter().chain(&self.during).filter(|event| event.kind == "launch");
        let own = launches.filter(move |event| event.text("program") == program);
        let live = own.filter_map(|event| truth::tool_process(self.bench, &event.fields["pid"].to_string()));
        live.filter(move |line| line.contains(program))
    }

    pub fn summary(&self) -> String {
        let reason = ["verified_by", "error", "unverified_because"].into_iter().find_map(|it| self.field(it).as_str());
        format!("{} {} -> {}", self.call.tool, self.call.arguments, reason.unwrap_or("no answer"))
    }

    pub fn story(&self) -> String {
        let fault = self.fault.map_or("no fault".to_owned(), Fault::describe);
        let result = self.result.map_or("null".to_owned(), Said::to_string);
        let (before, after) = (&self.before.core, &self.after.core);
        let mut story = format!("{} {}, {fault}\n  {result:.1200}", self.call.tool, self.call.arguments);
        story += &format!("\n  before {before:x?}\n  after {after:x?}");
        let telling = self.during.iter().filter(|event| !matches!(&*event.kind, "console" | "exec"));
        for event in telling.filter(|event| event.text("memory") != "registers").take(60) {
            let fields = event.fields.as_object().unwrap().iter().filter(|(name, _)| *name != "serial");
            let words: Vec<String> = fields.map(|(_, value)| value.to_string().replace('"', "")).collect();
            story += &format!("\n    {:.160}", words.join(" "));
        }
        story
    }
}

/// `0x...` or a JSON number.
fn number(value: &Value) -> Option<u32> {
    let from_hex = || u32::from_str_radix(value.as_str()?.get(2..)?, 16).ok();
    value.as_u64().map(|number| number as u32).or_else(from_hex)
}

type Check = Result<(), String>;

fn require(holds: bool, otherwise: &str) -> Check {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}
