//! One seeded bench with its server, on which calls are made under faults and handed to the judge.

use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use stlink_witness_sim::{Control, Mishap};

use crate::calls::{Call, Scene};
use crate::clients::{Clients, WITH_DAEMON};
use crate::faults::{self, Act, Fault, When};
use crate::judge::{self, Backups, Case, Finding, Said, Window};
use crate::processes::{self, GDB, GDB_SERVER, OPENOCD, PROGRAMMER, Process};
use crate::programs::Program;
use crate::shelves::{STORED_BYTES, Shelf, TABLE};
use crate::support::client::binary;
use crate::support::rig::Rig;
use crate::truth::{Log, Moment};

/// In seconds, where tools may hang. Elsewhere it is the product's own, which a loaded machine needs.
const SHORT_TIMEOUT: u64 = 2;
/// Of the board's own time. By then each program has shown how it behaves, so the choice of a call does not race with it.
const SETTLING_MS: u32 = 80;
const STALL_POLL: Duration = Duration::from_millis(3);

#[derive(Clone, Debug, Default)]
pub struct Setting {
    pub quirks: Vec<&'static str>,
    /// No quirk, and no fault in any call.
    pub is_calm: bool,
    pub may_hang: bool,
    /// Another board is attached, ahead of ours.
    pub has_bystander: bool,
    pub has_daemon: bool,
    pub has_dead_switch: bool,
}

pub struct Stage<'a> {
    clients: Clients,
    rig: Rig,
    control: Control,
    log: Log,
    shelf: &'a Shelf,
    pub serial: String,
    pub setting: Setting,
    backups: Backups,
    /// Where the last call's events end.
    judged_to: usize,
    /// A verified `run_until` has halted the core, and nothing has disturbed that.
    has_stop: bool,
    /// For each client that takes the core to be at a stop, the event from which on it does.
    stops: [Option<usize>; WITH_DAEMON],
    /// By the last result. It only steers the choice of the next call.
    is_held: bool,
    dumped: Option<Dumped>,
}

/// The call that wrote the dump file.
struct Dumped {
    file: Vec<u8>,
    events: Range<usize>,
}

#[derive(Default)]
struct Outcome {
    /// A call that is cancelled may get none, and one whose client is killed gets none.
    result: Option<Value>,
    beside: Option<Value>,
    has_acted: bool,
}

impl<'a> Stage<'a> {
    pub fn set_up(rng: &mut Rng, shelf: &'a Shelf, setting: Setting, first: &Program) -> Self {
        let (model, seed) = (shelf.model, rng.u64(..).to_string());
        let boards = &["f407", model.name][usize::from(!setting.has_bystander)..];
        let rig = Rig::start_with(boards, &[], &["--power-meter", "--seed", &seed]);
        let (control, serial) = (rig.control(), rig.serial(setting.has_bystander.into()).to_owned());
        setting.quirks.iter().for_each(|quirk| control.set_quirk(&serial, quirk, true).unwrap());
        control.follow(&serial, &shelf.followed()).unwrap();

        let argv =
            json!([rig.dir().join("bin/bench-power"), serial, if setting.has_dead_switch { "on" } else { "cycle" }]);
        let board_file =
            rig.file("boards.toml", format!("[[power_cycle]]\nprobe_serial = \"{serial}\"\nargv = {argv}\n"));
        let (home, mut env) = (rig.dir().to_owned(), rig.env());
        let mut set = |name: &str, value: String| env.push((format!("STLINK_MCP_{name}"), value));
        set("ALLOW", "write_memory,erase_flash,power_cycle,i2c_transfer".into());
        set("BOARDS", board_file.display().to_string());
        // Every backup that may be pruned is, at once.
        set("BACKUP_MIB", "0".into());
        if setting.may_hang {
            set("TOOL_TIMEOUT", SHORT_TIMEOUT.to_string());
        }
        let command = move || {
            let mut command = binary(&home);
            command.envs(env.clone());
            command
        };
        let stage = Stage {
            backups: Backups::with_earlier_ones(rig.dir(), &serial, model),
            clients: Clients::start(command, setting.has_daemon),
            log: Log::of(rig.dir(), &serial, &shelf.followed()),
            rig,
            control,
            shelf,
            serial,
            setting,
            judged_to: 0,
            has_stop: false,
            stops: [None; WITH_DAEMON],
            is_held: false,
            dumped: None,
        };
        stage.put_in_flash(rng, first);
        stage
    }

    /// As the board's owner would, with data and debug bits of their own.
    pub fn put_in_flash(&self, rng: &mut Rng, program: &Program) {
        self.shelf.stored_data().into_iter().for_each(|address| self.poke(address, &noise(rng)));
        self.poke(self.shelf.table(), &TABLE);
        for register in self.shelf.model.debug_registers() {
            self.poke(register.address, &register.owners_bit.to_le_bytes());
        }
        self.control.strike(&self.serial, faults::reflash(self.shelf, program)).unwrap();
    }

    fn poke(&self, address: u32, bytes: &[u8]) {
        self.control.write_memory(&self.serial, address, bytes).unwrap();
    }

    /// Logs the present moment, and returns its place among the events.
    fn mark(&mut self) -> usize {
        self.control.log_truth(&self.serial).unwrap();
        self.log.catch_up();
        self.log.events.iter().rposition(|event| event.moment.is_some() && !event.is_read()).unwrap()
    }

    fn moment(&self, mark: usize) -> &Moment {
        self.log.events[mark].moment.as_ref().unwrap()
    }

    fn dump_path(&self) -> PathBuf {
        self.rig.dir().join("dump.core")
    }

    pub fn steps(&self) -> u64 {
        self.control.steps(&self.serial).unwrap()
    }

    /// Lets the program settle, and says what the next call will meet.
    pub fn scene(&mut self, rng: &mut Rng) -> Scene<'a> {
        self.control.let_pass(&self.serial, SETTLING_MS).unwrap();
        let mark = self.mark();
        let now = self.moment(mark).clone();
        let running = self.shelf.programs.iter().find(|program| now.is_in(program));
        // As a program would, so that no earlier reading passes for this one.
        self.poke(self.shelf.scratch(), &noise(rng));
        let value = rng.u32(1..1 << 31).to_le_bytes();
        running.and_then(Program::variable).into_iter().for_each(|address| self.poke(address, &value));
        let is_held = self.is_held || self.has_stop || !processes::of(self.rig.dir(), &[GDB_SERVER]).is_empty();
        Scene { shelf: self.shelf, now, running, is_held, dump: self.dump_path() }
    }

    /// Makes the call, and gives it to `report` with what the judge finds.
    pub fn play<T>(
        &mut self,
        rng: &mut Rng,
        call: &Call,
        fault: Option<&Fault>,
        report: impl FnOnce(&Case, Vec<Finding>) -> T,
    ) -> T {
        let client = if self.setting.has_daemon { rng.usize(..WITH_DAEMON) } else { 0 };
        self.clients.get(client);
        match fault.cloned() {
            Some(Fault::Mishap(When::JustBefore, mishap)) => {
                self.control.strike(&self.serial, mishap).unwrap();
                // On a busy host the core could still be at its reset vector when a tool connects, as no real one is.
                self.control.let_pass(&self.serial, 1).unwrap();
            }
            Some(Fault::Quirk(name)) => self.control.set_quirk(&self.serial, name, true).unwrap(),
            _ => {}
        }
        self.control.let_pass(&self.serial, 0).unwrap();
        let (start, first_step) = (self.mark(), self.steps());
        self.log.elsewhere.clear();
        let outcome = self.make(client, call, fault);
        self.control.mend(&self.serial).unwrap();
        if let Some(Fault::Quirk(name)) = fault {
            self.control.set_quirk(&self.serial, name, false).unwrap();
        }
        let (end, steps) = (self.mark() + 1, self.steps() - first_step);

        let events = &self.log.events;
        let window = |range: Range<usize>| Window { earlier: &events[..range.start], during: &events[range] };
        let has_reset = |range: Range<usize>| events[range].iter().any(|event| event.kind == "reset");
        let was_struck = outcome.has_acted
            || matches!(fault, Some(Fault::Mishap(When::JustBefore, _)))
            || events[start..end].iter().any(|event| event.kind == "mishap" && event.text("kind") != "stall");
        let (result, beside) = (outcome.result.map(Said::of), outcome.beside.map(Said::of));
        let case = Case {
            call,
            result: result.as_ref(),
            beside: beside.as_ref(),
            fault: fault.filter(|_| was_struck),
            steps,
            setting: &self.setting,
            had_stop: self.has_stop,
            has_missed_reset: self.stops[client].is_some_and(|since| has_reset(since..start)),
            shelf: self.shelf,
            bench: self.rig.dir(),
            serial: &self.serial,
            window: window(start..end),
            unasked: &events[self.judged_to..start],
            elsewhere: &self.log.elsewhere,
            dumped: self.dumped.as_ref().filter(|_| call.reads_dump()).map(|dumped| window(dumped.events.clone())),
        };
        let findings = judge::call(&case).into_iter().chain(self.backups.after_call(&case)).collect();
        let reported = report(&case, findings);

        // A reset ends a stop, even if the core then fails to go on.
        let has_left = case.saw("resume") || case.during().iter().any(|event| event.is_reset_by_tool());
        let is_stopped = case.is_verified() && call.tool == "run_until" || self.has_stop && !has_left;
        self.has_stop = is_stopped && case.fault.is_none() && case.after().is_halted();
        let ends_own_stop = matches!(call.tool, "run_until" | "release_probe") || has_reset(start..end);
        self.stops[client] = match call.tool == "run_until" && case.after().is_halted() {
            true => Some(end),
            false => self.stops[client].filter(|_| !ends_own_stop),
        };
        self.is_held = case.tells_of_hold();
        self.judged_to = end;
        let is_new = |file: &Vec<u8>| self.dumped.as_ref().is_none_or(|dumped| dumped.file != *file);
        if let Some(file) =
            (call.tool == "save_dump").then(|| std::fs::read(self.dump_path()).ok()).flatten().filter(is_new)
        {
            self.dumped = Some(Dumped { file, events: start..end });
        }
        reported
    }

    fn make(&mut self, client: usize, call: &Call, fault: Option<&Fault>) -> Outcome {
        match fault.cloned() {
            Some(Fault::Mishap(When::AtStep(step), mishap)) => {
                self.control.set_trap(&self.serial, step, mishap).unwrap()
            }
            Some(Fault::Act(When::AtStep(step), _)) => {
                self.control.set_trap(&self.serial, step, Mishap::Stall).unwrap()
            }
            _ => {}
        }
        let id = self.clients.get(client).begin(call.tool, call.arguments.clone());
        let has_acted = match fault.cloned() {
            Some(Fault::Mishap(when @ When::After(_), mishap)) if self.lasts_until(client, id, when) => {
                self.control.strike(&self.serial, mishap).is_ok()
            }
            Some(Fault::Act(when, act)) if self.lasts_until(client, id, when) => return self.act(client, id, act),
            // A flash write would wait for minutes.
            Some(Fault::Quirk(name @ ("hang" | "write-waits")))
                if self.lasts_until(client, id, When::After(Duration::from_secs(SHORT_TIMEOUT + 1))) =>
            {
                self.control.set_quirk(&self.serial, name, false).is_ok()
            }
            Some(Fault::Quirk(name)) => name != "write-waits",
            _ => false,
        };
        Outcome { result: Some(self.clients.finish(client, id)), beside: None, has_acted }
    }

    /// Waits for `when`, unless the call ends first.
    fn lasts_until(&mut self, client: usize, id: u64, when: When) -> bool {
        let started = Instant::now();
        while !self.clients.get(client).replies_within(id, STALL_POLL) {
            match when {
                When::After(delay) if started.elapsed() < delay => {}
                When::AtStep(_) if !self.control.is_stalled(&self.serial).unwrap() => {}
                _ => return true,
            }
        }
        false
    }

    /// Acts while the tool waits at its step, and lets it go on.
    fn act(&mut self, client: usize, id: u64, act: Act) -> Outcome {
        let (control, serial, bench) = (self.control.clone(), self.serial.clone(), self.rig.dir().to_owned());
        let go_on = || control.mend(&serial).unwrap();
        let mut outcome = Outcome { has_acted: true, ..Outcome::default() };
        let (other, scratch) =
            ((client + 1) % WITH_DAEMON, json!({"address": self.shelf.scratch(), "probe_serial": serial}));
        match act {
            Act::Cancel => {
                self.clients.cancel(client, id);
                go_on();
                outcome.result = self.clients.finish_cancelled(client, id);
            }
            Act::KillDebugger => {
                let debuggers = processes::of(&bench, &[GDB, OPENOCD]);
                outcome.has_acted = debuggers.iter().any(|it| kill(Pid::from_raw(it.pid), Signal::SIGKILL).is_ok());
                go_on();
                outcome.result = Some(self.clients.finish(client, id));
            }
            Act::KillClient => {
                let pid = self.clients.kill(client);
                go_on();
                self.clients.wait_for_orphan(pid, id);
                if self.clients.has_daemon() {
                    // It queues behind the daemon's tidying.
                    outcome.beside = Some(self.clients.get(other).call("read_memory", scratch));
                } else {
                    // A flash write that has begun is finished.
                    processes::lasting(|| processes::of(&bench, &[PROGRAMMER, GDB_SERVER, GDB, OPENOCD]));
                }
            }
            Act::OtherClient => {
                let other_id = self.clients.get(other).begin("read_memory", scratch);
                self.clients.get(other).request("ping", json!({}));
                go_on();
                outcome.result = Some(self.clients.finish(client, id));
                outcome.beside = Some(self.clients.finish(other, other_id));
                if !self.clients.has_daemon() {
                    self.clients.close(other);
                }
            }
        }
        outcome
    }

    /// Once the servers have ended, nothing that they started may run.
    pub fn end(mut self) -> Vec<Finding> {
        self.clients.close_all();
        // stlink-server is everyone's, and ends by itself some time after its last client.
        let is_ours = |process: &Process| process.program != "stlink-server";
        judge::left_behind(|| processes::on(self.rig.dir()).into_iter().filter(is_ours).collect())
    }
}

/// With no byte that is zero or blank.
fn noise(rng: &mut Rng) -> Vec<u8> {
    std::iter::repeat_with(|| rng.u8(1..0xFF)).take(STORED_BYTES).collect()
}
