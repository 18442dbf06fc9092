//! One bench, one server and a few calls. An episode depends on nothing but the seed and its number.

use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use stlink_witness_sim::Control;

use crate::Options;
use crate::calls::{Call, Scene};
use crate::faults::{self, Fault};
use crate::judge::{self, Backups, Case, Finding, Said, Source};
use crate::models::STORED_BYTES;
use crate::programs::{Behaviour, Shelf};
use crate::support::client::Client;
use crate::support::rig::Rig;
use crate::support::session::binary_on;
use crate::tally::Tally;
use crate::truth::{self, Log, Moment};

pub const CALLS_PER_EPISODE: u64 = 20;
const FAULT_PERCENT: u8 = 70;
/// In seconds, where tools may hang. Elsewhere it is the product's own, which a loaded machine needs.
const SHORT_TIMEOUT: u64 = 2;
const LONGEST_CALL: Duration = Duration::from_secs(90);

struct Episode<'a> {
    client: Client,
    rig: Rig,
    control: Control,
    log: Log,
    shelf: &'a Shelf,
    serial: String,
    quirks: Vec<&'a str>,
    /// No quirk and no fault.
    is_calm: bool,
    may_hang: bool,
    /// Another board is attached, ahead of ours.
    has_bystander: bool,
    is_held: bool,
    dumped: Option<Dumped>,
}

/// The call that wrote the dump file.
struct Dumped {
    file: Vec<u8>,
    before: Moment,
    after: Moment,
    events: Range<usize>,
}

pub fn run(options: &Options, number: u64, shelves: &[Shelf], tally: &Mutex<Tally>) {
    let (seed, is_verbose) = (options.seed, options.episode.is_some());
    let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..) ^ number.wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let (round, shelf) = (number as usize / shelves.len(), &shelves[number as usize % shelves.len()]);
    let mut episode = Episode::set_up(&mut rng, shelf, round, options.quirk.as_deref());
    let replay = format!("--seed {seed} --episode {number} ({} {:?})", shelf.model.name, episode.quirks);
    let report = |findings: Vec<Finding>, story: &dyn Fn() -> String| {
        let calls = tally.lock().unwrap().add_findings(&findings);
        findings.iter().for_each(|finding| println!("FINDING after {calls} calls, {replay}: {finding}\n{}", story()));
    };
    let mut backups = Backups::with_earlier_ones(episode.rig.dir(), &episode.serial, shelf.model);
    for index in 0..CALLS_PER_EPISODE {
        episode.play(&mut rng.fork(), |case| {
            if is_verbose {
                println!("call {index}: {}", case.story());
            } else if case.should_succeed && !case.is_verified() {
                println!("not verified, {replay}, call {index}: {}", case.summary());
            }
            tally.lock().unwrap().add_call(case);
            let findings = judge::call(case).into_iter().chain(backups.after_call(case)).collect();
            report(findings, &|| format!("call {index}: {}", case.story()));
        });
    }
    episode.client.close_stdin();
    episode.client.wait();
    report(judge::ending(episode.rig.dir()), &|| "after the server had ended".to_owned());
}

impl<'a> Episode<'a> {
    fn set_up(rng: &mut Rng, shelf: &'a Shelf, round: usize, quirk: Option<&'a str>) -> Self {
        let model = shelf.model;
        // Of five rounds of the models, one is calm, one has only faults, and three have quirks too.
        let (is_calm, has_quirks) = (round % 5 == 1 && quirk.is_none(), matches!(round % 5, 0 | 2 | 4));
        let mut quirks = if has_quirks { faults::quirks(rng, round) } else { Vec::new() };
        quirks.extend(quirk);
        let (may_hang, has_bystander) = (!is_calm && rng.u8(..4) == 0, rng.u8(..6) == 0);
        let boards = ["f407", model.name];
        let rig = Rig::start_with(&boards[usize::from(!has_bystander)..], &[], &["--power-meter"]);
        let (control, serial) = (rig.control(), rig.serial(has_bystander.into()).to_owned());
        quirks.iter().for_each(|quirk| control.set_quirk(&serial, quirk, true).unwrap());

        for address in model.stored_data() {
            control.write_memory(&serial, address, &noise(rng)).unwrap();
        }
        for register in model.debug_registers() {
            control.write_memory(&serial, register.address, &register.owners_bit.to_le_bytes()).unwrap();
        }
        let has_tasks = model.name == "f407" && round.is_multiple_of(2);
        let first = shelf.pick(rng, |program| match has_tasks {
            true => program.behaviour == Behaviour::Tasks,
            false => faults::is_for_flash(shelf, program),
        });
        control.strike(&serial, faults::reflash(shelf, first)).unwrap();

        let switch = rig.dir().join("bin/bench-power");
        let argv = json!([switch, serial, if !is_calm && rng.u8(..6) == 0 { "on" } else { "cycle" }]);
        let board_file = rig.dir().join("boards.toml");
        std::fs::write(&board_file, format!("[[power_cycle]]\nprobe_serial = \"{serial}\"\nargv = {argv}\n")).unwrap();
        let mut server = binary_on(&rig);
        server
            .env("STLINK_MCP_ALLOW", "write_memory,erase_flash,power_cycle,i2c_transfer")
            .env("STLINK_MCP_BOARDS", board_file);
        // Every backup that may be pruned is, at once.
        server.env("STLINK_MCP_BACKUP_MIB", "0");
        server.envs(may_hang.then(|| ("STLINK_MCP_TOOL_TIMEOUT", SHORT_TIMEOUT.to_string())));
        let (client, mut log) = (Client::start(server), Log::of(rig.dir()));
        log.catch_up();
        let (is_held, dumped) = (false, None);
        Episode { client, rig, control, log, shelf, serial, quirks, is_calm, may_hang, has_bystander, is_held, dumped }
    }

    fn moment(&self) -> Moment {
        Moment::now(&self.control, &self.serial, self.shelf)
    }

    fn play(&mut self, rng: &mut Rng, judge: impl FnOnce(&Case)) {
        let (shelf, previous_end, now) = (self.shelf, self.log.events.len(), self.moment());
        let running = shelf.programs.iter().find(|program| now.is_in(program));
        // As a program would, so that no earlier reading passes for this one.
        self.control.write_memory(&self.serial, shelf.model.scratch(), &noise(rng)).unwrap();
        let value = rng.u32(1..).to_le_bytes();
        if let Some(setting) = running.and_then(|program| program.symbol("setting")) {
            self.control.write_memory(&self.serial, setting.start, &value).unwrap();
        }
        let dump = self.rig.dir().join("dump.core");
        let scene = Scene { shelf, now: &now, running, is_held: self.is_held, dump: &dump };
        let (mut call, mut fault_rng) = (scene.next_call(&mut rng.fork()), rng.fork());
        let names_probe = !self.quirks.contains(&"odd-serial") && (self.has_bystander || rng.u8(..10) > 0);
        if call.tool != "list_probes" && !call.reads_dump() && (names_probe || call.tool == "disassemble") {
            call.arguments["probe_serial"] = json!(self.serial);
        }
        let fault = (!self.is_calm && fault_rng.u8(..100) < FAULT_PERCENT)
            .then(|| Fault::pick(&mut fault_rng, shelf, call.steps, self.may_hang))
            // With ours gone, a call that names no probe would rightly go to the other.
            .filter(|fault| names_probe || !self.has_bystander || fault.name() != "unplug");
        match fault.clone() {
            Some(Fault::JustBefore(mishap)) => self.control.strike(&self.serial, mishap).unwrap(),
            Some(Fault::AtStep(steps, mishap)) => self.control.set_trap(&self.serial, steps, mishap).unwrap(),
            Some(Fault::Quirk(name)) => self.control.set_quirk(&self.serial, name, true).unwrap(),
            _ => {}
        }

        let (start, before) = (self.log.catch_up(), self.moment());
        let (result, was_struck) = self.make(&call, fault.as_ref());
        self.control.mend(&self.serial).unwrap();
        if let Some(Fault::Quirk(name)) = fault {
            self.control.set_quirk(&self.serial, name, false).unwrap();
        }
        let after = self.moment();
        self.log.catch_up();
        let events = &self.log.events;
        let was_struck = was_struck || events[previous_end..].iter().any(|event| event.kind == "mishap");
        let is_ours =
            |event: &&truth::Event| event.fields["serial"].is_null() || event.fields["serial"] == *self.serial;
        let source = self.dumped.as_ref().filter(|_| call.reads_dump()).map(|dumped| Source {
            before: &dumped.before,
            after: &dumped.after,
            during: events[dumped.events.clone()].iter().filter(is_ours).collect(),
        });
        let result = result.map(Said::of);
        let case = Case {
            call: &call,
            result: result.as_ref(),
            should_succeed: self.is_calm && call.should_succeed,
            fault: fault.as_ref().filter(|_| was_struck),
            has_quirks: !self.quirks.is_empty(),
            was_held: self.is_held,
            model: shelf.model,
            programs: &shelf.programs,
            bench: self.rig.dir(),
            serial: &self.serial,
            boards: 1 + usize::from(self.has_bystander),
            before: &before,
            after: &after,
            earlier: events[..start].iter().filter(is_ours).collect(),
            unasked: events[previous_end..start].iter().collect(),
            during: events[start..].iter().filter(is_ours).collect(),
            elsewhere: events[start..].iter().filter(|event| !is_ours(event)).collect(),
            source,
        };
        judge(&case);
        self.is_held = case.live_launches("ST-LINK_gdbserver").next().is_some();
        let is_new = |file: &Vec<u8>| self.dumped.as_ref().is_none_or(|dumped| dumped.file != *file);
        if let Some(file) = (call.tool == "save_dump").then(|| std::fs::read(dump).ok()).flatten().filter(is_new) {
            self.dumped = Some(Dumped { file, before, after, events: start..events.len() });
        }
    }

    /// The result, which a cancelled call may not get, and whether a fault that is not the bench's struck in time.
    fn make(&mut self, call: &Call, fault: Option<&Fault>) -> (Option<Value>, bool) {
        let id = self.client.begin(call.tool, call.arguments.clone());
        let mut lasts = |delay| !self.client.replies_within(id, delay);
        let was_struck = match fault.cloned() {
            Some(Fault::After(delay, mishap)) if lasts(delay) => self.control.strike(&self.serial, mishap).is_ok(),
            Some(Fault::KillGdb(delay)) if lasts(delay) => {
                let gdb = truth::tool_processes(self.rig.dir()).into_iter().find(|(_, line)| line.contains("eabi-gdb"));
                gdb.is_some_and(|(pid, _)| kill(Pid::from_raw(pid), Signal::SIGKILL).is_ok())
            }
            Some(Fault::Cancel(delay)) if lasts(delay) => return (self.cancel(id), true),
            // A flash write would wait for minutes.
            Some(Fault::Quirk(name @ ("hang" | "write-waits"))) if lasts(Duration::from_secs(SHORT_TIMEOUT + 1)) => {
                self.control.set_quirk(&self.serial, name, false).is_ok()
            }
            Some(Fault::Quirk(name)) => name != "write-waits",
            _ => false,
        };
        (Some(self.client.finish(id)), was_struck)
    }

    /// The protocol owes a cancelled call no answer, so its end is taken from the server's log.
    fn cancel(&mut self, id: u64) -> Option<Value> {
        self.client.notify("notifications/cancelled", json!({"requestId": id}));
        let started = Instant::now();
        while !self.client.log().contains(&format!("request {id}]")) {
            assert!(started.elapsed() < LONGEST_CALL, "a cancelled call did not end:\n{}", self.client.log());
            std::thread::sleep(Duration::from_millis(10));
        }
        self.client.request("ping", json!({}));
        self.client.replies_within(id, Duration::ZERO).then(|| self.client.finish(id))
    }
}

/// With no byte that is zero or blank.
fn noise(rng: &mut Rng) -> Vec<u8> {
    std::iter::repeat_with(|| rng.u8(1..0xFF)).take(STORED_BYTES).collect()
}
