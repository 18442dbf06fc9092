//! A few random calls on one stage. An episode depends on nothing but the seed and its number.

use fastrand::Rng;
use serde_json::json;

use crate::Run;
use crate::faults::{self, Fault};
use crate::judge::Case;
use crate::programs::Behaviour;
use crate::stage::{Setting, Stage};

pub const CALLS_PER_EPISODE: u64 = 20;
const FAULT_PERCENT: u8 = 70;

/// A failed assertion of the rig does not say in which episode it was.
struct ReplayOnPanic<'a>(&'a str);

impl Drop for ReplayOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("FINDING: Breakdown, as printed above\n{}", self.0);
        }
    }
}

/// Returns the course that it took: each call with its fault and its verdict.
pub fn play(run: &Run, number: u64) -> Vec<String> {
    let (options, shelves) = (run.options, run.shelves);
    let mut rng = Rng::with_seed(Rng::with_seed(options.seed).u64(..) ^ number.wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let (round, shelf) = (number as usize / shelves.len(), &shelves[number as usize % shelves.len()]);
    let mut setting = choose_setting(&mut rng, round, options.quirk);
    if options.harsh {
        let quirks = rng.choose_multiple(faults::HARSH_QUIRKS, 2);
        setting = Setting { quirks, is_calm: false, ..setting };
    }
    let has_tasks = shelf.name == "f407" && round.is_multiple_of(3);
    let first =
        shelf.pick(&mut rng, |it| if has_tasks { it.behaviour == Behaviour::Tasks } else { shelf.is_for_flash(it) });
    let replay = format!("{} --episode {number} ({} {})", options.for_replay(), shelf.name, describe(&setting));
    let _on_breakdown = ReplayOnPanic(&replay);
    let mut stage = Stage::set_up(&mut rng, shelf, setting.clone(), first);
    let mut course = Vec::new();
    for index in (0..CALLS_PER_EPISODE).take_while(|_| !run.has_found_enough()) {
        let mut rng = rng.fork();
        let scene = stage.scene(&mut rng);
        let (mut call, mut fault_rng) = (scene.next_call(&mut rng.fork(), options.tool), rng.fork());
        let names_probe = !setting.quirks.contains(&"odd-serial") && (setting.has_bystander || rng.u8(..10) > 0);
        if call.takes_probe() && (names_probe || call.tool == "disassemble") {
            call.arguments["probe_serial"] = json!(stage.serial);
        }
        let fault = (!setting.is_calm && fault_rng.u8(..100) < FAULT_PERCENT)
            .then(|| Fault::pick(&mut fault_rng, shelf, call.steps, setting.may_hang))
            // With ours gone, a call that names no probe would rightly go to the other.
            .filter(|fault| names_probe || !setting.has_bystander || fault.name() != "unplug");
        stage.play(&mut rng, &call, fault.as_ref(), |case: &Case, findings| {
            course.push(format!("{} with {:?}: {}", call.tool, case.fault.map(Fault::describe), case.verdict()));
            run.report(&format!("{replay}, call {index}"), case, &findings);
        });
    }
    run.report_ending(&replay, &stage.end());
    course
}

fn choose_setting(rng: &mut Rng, round: usize, quirk: Option<&'static str>) -> Setting {
    // Of five rounds of the shelves, one is calm, one has only faults, and three have quirks too.
    let (is_calm, has_quirks) = (round % 5 == 1 && quirk.is_none(), matches!(round % 5, 0 | 2 | 4));
    let quirks = if has_quirks && quirk.is_none() { faults::quirks(rng, round) } else { quirk.into_iter().collect() };
    Setting {
        quirks,
        is_calm,
        may_hang: !is_calm && rng.u8(..4) == 0,
        has_bystander: rng.u8(..6) == 0,
        has_daemon: rng.u8(..3) == 0,
        has_dead_switch: !is_calm && rng.u8(..6) == 0,
    }
}

fn describe(setting: &Setting) -> String {
    let traits = [(setting.is_calm, "calm"), (setting.has_daemon, "daemon"), (setting.may_hang, "short time-outs")];
    let traits = traits.into_iter().filter_map(|(applies, name)| applies.then_some(name));
    format!("{:?}", traits.chain(setting.quirks.iter().copied()).collect::<Vec<_>>())
}
