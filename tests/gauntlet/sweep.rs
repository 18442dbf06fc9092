//! One call of a tool, made again and again with a fault at each of its steps in turn.

use clap::ValueEnum;
use fastrand::Rng;
use serde_json::json;
use stlink_witness_sim::Mishap;

use crate::Run;
use crate::calls::{Call, Scene};
use crate::faults::{self, Act, Fault, When};
use crate::programs::{Behaviour, Program};
use crate::shelves::Shelf;
use crate::stage::{Setting, Stage};

/// A stage serves this many steps, which bounds its log and what a replay has to go through.
const STEPS_PER_STAGE: u32 = 25;
/// How many calls are drawn, of which the one with the most arguments is swept.
const DRAWS: usize = 12;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Blow {
    Reset,
    Reflash,
    Kill,
    Cancel,
    Unplug,
}

/// What each call of a sweep finds.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Opening {
    /// A program in flash, and a free probe
    Free,
    /// That program, held at a stop of run_until
    Stopped,
    /// A program in RAM, whose start has kept the probe
    Kept,
}

/// Strikes at one stage's share of the steps. False once the call ends before its fault is due.
pub fn part(run: &Run, shelf: &Shelf, tool: &'static str, blow: Blow, number: u32) -> bool {
    let wanted = |program: &&Program| match tool {
        "list_tasks" => program.task_count().is_some() && program.is_steady(),
        "locate_fault" => program.behaviour == Behaviour::Crashes,
        _ => program.is_sound(),
    };
    let Some(program) = shelf.programs.iter().filter(|program| !program.in_ram).find(wanted) else { return false };
    let (replay, name, opening) = (run.options.for_replay(), name_of(blow), name_of(run.options.opening));
    let replay =
        format!("{replay} --sweep {name} --opening {opening} --shelf {} --tool {tool} --episode {number}", shelf.name);
    let mut rng = Rng::with_seed(run.options.seed ^ u64::from(number) << 32);
    let setting = Setting { quirks: run.options.quirk.into_iter().collect(), ..Setting::default() };
    let mut sweep = Sweep { run, stage: Stage::set_up(&mut rng, shelf, setting, program), rng, replay, program };
    let mut steps = number * STEPS_PER_STAGE..(number + 1) * STEPS_PER_STAGE;
    let has_more = steps.all(|step| sweep.strike(shelf, tool, blow, step));
    run.report_ending(&sweep.replay, &sweep.stage.end());
    has_more
}

fn name_of(value: impl ValueEnum) -> String {
    value.to_possible_value().unwrap().get_name().to_owned()
}

struct Sweep<'a> {
    run: &'a Run<'a>,
    stage: Stage<'a>,
    rng: Rng,
    replay: String,
    program: &'a Program,
}

impl<'a> Sweep<'a> {
    /// Whether the call lasted until that step.
    fn strike(&mut self, shelf: &Shelf, tool: &'static str, blow: Blow, step: u32) -> bool {
        let program = self.program;
        if self.stage.scene(&mut self.rng).is_held {
            self.call(Call::plain("release_probe", json!({}), None), None, step);
        }
        self.stage.put_in_flash(&mut self.rng, program);
        self.open(shelf, tool, step);
        let Some(call) = fullest_call(&self.stage.scene(&mut self.rng), tool, self.run.options.seed) else {
            return false;
        };
        let when = When::AtStep(step);
        let fault = match blow {
            Blow::Reset => Fault::Mishap(when, Mishap::Reset),
            Blow::Cancel => Fault::Act(when, Act::Cancel),
            Blow::Unplug => Fault::Mishap(when, Mishap::Unplug),
            Blow::Kill => faults::kill(when),
            Blow::Reflash if self.rng.bool() => {
                Fault::Mishap(when, faults::reflash_one_byte(&mut self.rng, shelf, Some(program)))
            }
            Blow::Reflash => {
                Fault::Mishap(when, faults::reflash(shelf, shelf.pick(&mut self.rng, |it| shelf.is_for_flash(it))))
            }
        };
        let named = call.program.unwrap_or(program);
        let was_struck = self.call(call, Some(&fault), step);
        // What the ledger has made of it shows in the next call.
        self.stage.scene(&mut self.rng);
        self.call(Call::plain("board_state", json!({}), Some(named)), None, step);
        was_struck
    }

    fn open(&mut self, shelf: &Shelf, tool: &str, step: u32) {
        let (opening, in_ram) = (self.run.options.opening, shelf.programs.iter().find(|it| it.in_ram && it.is_sound()));
        // An N6 boots nothing from flash, so its program has to be started in RAM.
        let started = in_ram.filter(|_| opening == Opening::Kept || !shelf.model.boots_from_flash());
        if started.is_some() {
            self.stage.scene(&mut self.rng);
            let arguments = json!({"keep_probe": opening == Opening::Kept, "console_seconds": 0.05});
            self.call(Call::plain("run_firmware", arguments, started), None, step);
        }
        if opening == Opening::Stopped || opening == Opening::Free && tool == "release_probe" {
            self.stage.scene(&mut self.rng);
            self.call(Call::plain("run_until", json!({"location": "now"}), started.or(Some(self.program))), None, step);
        }
    }

    fn call(&mut self, mut call: Call, fault: Option<&Fault>, step: u32) -> bool {
        if call.takes_probe() {
            call.arguments["probe_serial"] = json!(self.stage.serial);
        }
        self.stage.play(&mut self.rng, &call, fault, |case, findings| {
            self.run.report(&format!("{}, step {step}", self.replay), case, &findings);
            case.fault.is_some()
        })
    }
}

fn fullest_call<'a>(scene: &Scene<'a>, tool: &'static str, seed: u64) -> Option<Call<'a>> {
    let mut rng = Rng::with_seed(seed);
    let calls = std::iter::repeat_with(|| scene.call(tool, &mut rng)).take(20 * DRAWS);
    // At a stop many tools have nothing to succeed in, and must still tell the truth.
    let calls = calls.filter(|call| (call.should_succeed || scene.now.is_halted()) && !call.reads_dump()).take(DRAWS);
    calls.max_by_key(|call| (call.should_succeed, call.arguments.as_object().unwrap().len()))
}
