//! What a core that has crashed, hung or exited can tell: where it is, in which test, and a dump.

use super::serve::string_at;
use crate::base::{ErrorKind, Failure, Span, word_of};
use crate::ops::inspect::halt::{self, IdentifiedLook};
use crate::ops::inspect::{capture_held, standstill};
use crate::ops::stops::Runner;
use crate::ops::{faults, health};
use crate::program::health::Condition;
use crate::program::stack::Place;
use crate::program::testing::{Counts, NameTrail, Tally, test_on_stack};
use crate::program::thumb::Spot;
use crate::session::Readable;
use crate::session::debugger::Debugger;
use crate::verify::{self, Verdict};

/// A test's own frame can lie far above the place of a crash.
const FRAMES_SEARCHED: usize = 48;
const NAME_LIMIT: u32 = 200;

#[derive(Default)]
pub struct Scene {
    /// Innermost first. Those of a fault begin where it happened.
    pub frames: Vec<Place>,
    pub backtrace: Vec<String>,
    pub notes: Vec<String>,
    /// The test that the memory shows to be running.
    pub test: Option<String>,
    /// The tests before it, by the framework's own count.
    pub ended: Option<Counts>,
    pub trouble: Option<Failure>,
    /// The place that the trouble is about, if that is not the innermost.
    pub place: Option<Place>,
    /// It is in a loop with no way out, and no kernel or handler has the core.
    pub is_spinning: bool,
    /// Its dead end is more than an empty loop or an exit, with which a healthy suite can end too.
    pub has_given_up: bool,
    /// It has called an `exit` that has nobody to tell.
    pub exit_code: Option<i32>,
    /// How far the tests had got.
    pub progress: u64,
    pub dump: Option<Result<Vec<u8>, Failure>>,
}

impl Scene {
    /// Of a core that has been reset, whose stack is gone.
    pub async fn after_reset(runner: &mut Runner, tally: &Tally) -> Result<Self, Failure> {
        Self::with_test(runner, Vec::new(), tally).await
    }

    async fn with_test(runner: &mut Runner, frames: Vec<Place>, tally: &Tally) -> Result<Self, Failure> {
        let test = running_test(runner, &frames, tally).await?;
        Ok(Self { test, ended: ended_by_own_count(runner).await, frames, ..Self::default() })
    }

    pub async fn of(runner: &mut Runner, tally: &Tally) -> Result<Self, Failure> {
        let (program, look) = (Some(runner.program.clone()), runner.inspector.target.look().await?);
        let seen = || IdentifiedLook::of(look.clone(), program.clone());
        let session = runner.inspector.target.board.probe.session.clone();
        let places = |view: &halt::HaltedView<'_>| {
            let whole = view.unwind(FRAMES_SEARCHED);
            let stack =
                view.unwinder.fault(&whole, view.look.faults, view.initial_sp).map_or(whole, |fault| fault.stack);
            stack.frames.into_iter().map(|frame| frame.place).collect::<Vec<_>>()
        };
        let frames = halt::stopped(&mut runner.inspector, seen(), places).await?.found;
        let mut scene = Self::with_test(runner, frames, tally).await?;

        if faults::has_crashed(&look) {
            let (found, _) = faults::locate(&session, &mut runner.inspector, seen()).await?;
            let finding = faults::finding(&look, &found);
            let message = finding.trim_end_matches('.').replacen("The core", "the core", 1);
            scene.trouble = Some(
                Failure::new(ErrorKind::Fault, message)
                    .next("Call locate_fault with this dump_path, for the variables."),
            );
            (scene.backtrace, scene.notes) = (found.place.stack.brief(), found.place.notes);
            return Ok(scene);
        }
        let (found, stack) = standstill(&mut runner.inspector, &look, program.clone()).await?.found;
        let registers = &runner.stop.registers;
        scene.is_spinning =
            matches!(found.spot, Spot::Endless(_)) && registers.sp() == registers.msp && found.exception.is_none();
        (scene.backtrace, scene.notes) = (stack.brief(), found.overflow);
        if let Some(end) = found.dead_end {
            (scene.exit_code, scene.place) = (end.exit_code, end.callers.first().filter(|_| end.is_named).cloned());
            scene.has_given_up = end.is_named && !end.is_exit() || end.is_default_handler;
            let condition = Condition::DeadEnd(end.into());
            if let Verdict::Failed(mut failure) =
                health::verdict(&session, &mut runner.inspector, condition, program.as_deref()).await?
            {
                // The backtrace says as much.
                failure.details.clear();
                scene.trouble = Some(failure);
            }
        }
        Ok(scene)
    }

    /// The core is still where this scene was taken.
    pub async fn add_dump(&mut self, runner: &mut Runner, elf_name: String) -> Result<(), Failure> {
        let taking = async {
            let identity = verify::still(runner.check_image().await?, runner.inspector.target.ledger());
            capture_held(&mut runner.inspector, identity, elf_name).await?.dump.to_file()
        };
        self.dump = Some(taking.await);
        runner.inspector.target.board.call().check_cancelled()
    }
}

async fn running_test(runner: &mut Runner, frames: &[Place], tally: &Tally) -> Result<Option<String>, Failure> {
    let (trail, debugger) = (runner.program.functions().and_then(NameTrail::of), &mut runner.inspector.target);
    let kept = match trail {
        Some(NameTrail::Unity(pointer)) => text_behind(debugger, pointer).await,
        Some(NameTrail::CppUTest(pointer)) => match pointer_at(debugger, pointer).await {
            Some(test) => {
                let group = text_behind(debugger, test.wrapping_add(4)).await;
                group
                    .zip(text_behind(debugger, test.wrapping_add(8)).await)
                    .map(|(group, name)| format!("TEST({group}, {name})"))
            }
            None => None,
        },
        None => None,
    };
    debugger.board.call().check_cancelled()?;
    let is_current = |name: &String| trail.is_some_and(|trail| trail.is_current(name, frames, tally));
    Ok(kept.filter(is_current).or_else(|| test_on_stack(frames)))
}

/// Counts that make no sense are of memory that has been overwritten.
async fn ended_by_own_count(runner: &mut Runner) -> Option<Counts> {
    let (trail, mut counts) = (NameTrail::of(runner.program.functions()?)?, [0; 3]);
    for (count, path) in counts.iter_mut().zip(trail.counters()) {
        let span = runner.inspector.variable(path).await.ok()?.span();
        *count = word_of(&runner.inspector.target.unaligned(span).await.ok()?).into();
    }
    trail.ended(counts)
}

async fn pointer_at(debugger: &mut Debugger, address: u32) -> Option<u32> {
    Some(word_of(&debugger.unaligned(Span::word(address)).await.ok()?)).filter(|&pointer| pointer != 0)
}

/// `None` unless the pointer at `address` leads to a short line of text.
async fn text_behind(debugger: &mut Debugger, address: u32) -> Option<String> {
    let pointer = pointer_at(debugger, address).await?;
    let text = String::from_utf8(string_at(debugger, pointer, NAME_LIMIT).await.ok()?.ok()?).ok()?;
    Some(text).filter(|text| (1..NAME_LIMIT as usize).contains(&text.len()) && !text.contains(char::is_control))
}
