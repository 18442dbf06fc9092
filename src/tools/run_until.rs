use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::arguments::{List, Within, choice, one_of};
use super::prelude::*;
use super::shared::{BoardArgs, RunningElf};
use crate::base::hex;
use crate::cortexm::CoreState;
use crate::engine::Point;
use crate::ops::inspect::{Inspector, Naming, Program};
use crate::ops::stops::{self, Ending, Goal, RunProgress, Runner, Step, StopReport, Test, kept};
use crate::program::code::Site;
use crate::program::variables::{Condition, Resolution, Value};
use crate::session::debugger::{self, Halter};
use crate::session::{Recovery, breakpoints, look};
use crate::verify::StopClaim;

pub const TOOL: Tool = Tool {
    name: "run_until",
    description: "Run to a location, a write or the end of a step, and hold the core there, with its call stack, \
                  variables and registers. A fault or reset on the way ends the wait. Call again to go on; release_probe resumes.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Default: the last one.
        elf_path: RunningElf,
        /// A function, file.c:line, 0x address, "now" or "fault" (the next one).
        location: Option<String>,
        /// Several; the first reached stops it.
        locations: Option<List>,
        /// Kept list: add the locations and run to any; or run, show, clear.
        breakpoints: Option<Keeping>,
        /// Stop after a write to this variable (1, 2 or 4 bytes) or 0x address.
        watch: Option<String>,
        /// From where the core is.
        step: Option<Step>,
        /// Steps. Default 1.
        count: Option<Within<1, 1000>>,
        /// Stop only if, say, "len > 8"; an argument, local or global.
        condition: Option<String>,
        /// Restart the program first.
        from_reset: bool,
        /// false lets watchdogs run in a halt.
        freeze_watchdogs: Option<bool>,
        /// Longest wait. Default 10.
        seconds: Option<Duration>,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        /// What may have reset the target since the last stop.
        reset_before_call: Option<&'static str>,
        /// The location that was reached or waited for.
        location: Option<String>,
        /// Whether the core is there.
        at_location: Option<bool>,
        /// `hardware` or `software`.
        breakpoint: Option<&'static str>,
        /// The probe's kept breakpoints, if `breakpoints` was given. It is left out if there are none.
        breakpoints: Vec<String>,
        /// Those that this ELF has no place for, and why.
        breakpoints_not_set: Vec<String>,
        /// What was watched, with its value before and now.
        watched: Option<Json>,
        /// How many steps were made.
        steps_done: Option<u32>,
        /// At how many stops the condition did not hold.
        stops_passed: Option<u32>,
        /// The condition's item at the last of them.
        condition_value: Option<Json>,
        stop: StopReport,
        /// How long the program ran.
        seconds_waited: Option<f64>,
        /// They stop while the core is halted.
        watchdogs_frozen: bool,
    }
}

choice!(Step { "instruction" => Self::Instruction, "line" => Self::Line, "over" => Self::Over, "out" => Self::Out });

/// What to do with the probe's list of breakpoints.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Keeping {
    Add,
    Run,
    Show,
    Clear,
}

choice!(Keeping { "add" => Self::Add, "run" => Self::Run, "show" => Self::Show, "clear" => Self::Clear });

const DEFAULT_WAIT: Duration = Duration::from_secs(10);
const VALUE_BUDGET: usize = 200;

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let named = args.breakpoints.map(|keeping| named_for(keeping, args)).transpose()?;
    if let (Some(keeping @ (Keeping::Show | Keeping::Clear)), Some(named)) = (args.breakpoints, &named) {
        let probe = args.board.probe(session).await?;
        let list = if keeping == Keeping::Clear { kept::clear(&probe, named) } else { breakpoints::read(&probe) }?;
        report.breakpoints.clone_from(&list.names);
        return Ok(verify::breakpoints_kept(&list));
    }
    let mut test = args.condition.as_deref().map(Condition::parse).transpose()?.map(Test::new);
    let program = args.elf_path.needed(session).await?;
    let mut goal = goal(args, program.clone()).await?;
    program.names().await?;

    let wait = args.seconds.unwrap_or(DEFAULT_WAIT);
    session.call.allow(wait);

    let board = args.board.connect(session, Recovery::reset_if(args.from_reset)).await?;
    board.check_control()?;
    let mut to_keep = None;
    if let Some(named) = &named {
        let listed = kept::resolve(&board.probe, program.clone(), named).await?;
        (goal, to_keep, report.breakpoints_not_set) = (listed.goal, Some(listed.names), listed.not_set);
    }
    let mut inspector = Inspector::new(board, Some(program.clone()), Naming::USUAL)?;
    refuse_before_halting(&mut inspector, &goal, args).await?;
    let mut runner = Runner::halt(inspector, program, args.from_reset).await?;
    // What is refused below must not swallow the news of a reset.
    report.reset_before_call = runner.stop.reset;
    // Unless it was asked for, it is only tried, and only where DBGMCU is known to answer.
    if args.freeze_watchdogs.unwrap_or_else(|| runner.inspector.part().dbgmcu_control().is_some()) {
        match runner.inspector.target.freeze_watchdogs().await {
            Ok(()) => report.watchdogs_frozen = true,
            Err(Failure { kind: ErrorKind::WriteFailed | ErrorKind::ReadFailed, .. })
                if args.freeze_watchdogs.is_none() => {}
            Err(failure) => return Err(failure),
        }
    }
    let mut groundwork = runner.check_image().await?;
    let points = runner.breakpoints(&goal.addresses()).await?;
    // Not sooner, or a list could be kept that the core has too few comparators for.
    if let Some(names) = to_keep {
        report.breakpoints = breakpoints::store(&runner.inspector.target.board.probe, &names)?.names;
    }
    if args.from_reset {
        runner.prepare_restart().await?;
        groundwork = groundwork.and(runner.restart().await?);
    }

    let is_from_reset_vector = runner.is_at_reset_vector();
    let (started, mut progress) = (Instant::now(), RunProgress::default());
    let outcome = stops::run_to_goal(&mut runner, &goal, points, test.as_mut(), started + wait, &mut progress).await;
    report.steps_done = progress.steps_done;
    let ending = match outcome {
        Ok(ending) => ending,
        // A mistaken condition shows only at a stop, which is worth keeping.
        Err(failure) if runner.stop.by == Halter::Itself && failure.kind != ErrorKind::Cancelled => {
            let held = stops::hold(&mut runner, &mut report.stop).await?;
            return Err(verify::mishap(&runner.stop, held.diagnosis.as_deref()).unwrap_or(failure));
        }
        Err(failure) => return Err(failure),
    };
    report.seconds_waited = Some((started.elapsed().as_secs_f64() * 100.0).round() / 100.0);
    report.breakpoint = match progress.point {
        Some(Point::Software(_)) => Some("software"),
        Some(Point::Hardware(_)) => Some("hardware"),
        Some(Point::Watch(_)) | None => None,
    };
    if let Some((item, before)) = &progress.watched {
        let (before, now, address) =
            (shown(before), shown(&stops::value_of(&mut runner, item).await?), hex(item.span().start));
        report.watched =
            Some(json!({"expression": args.watch, "address": address, "value_before": before, "value_now": now}));
    }
    if is_from_reset_vector {
        groundwork = runner.doubt_about_image().await.into_iter().fold(groundwork, Verdict::and);
    }
    let held = stops::hold(&mut runner, &mut report.stop).await?;

    let mut verdict = judge(&runner, &goal, ending, held.diagnosis.as_deref());
    if let Goal::Places(places) = &goal {
        let is_here = |sites: &[Site]| sites.iter().any(|site| site.address == runner.stop.pc());
        let hit = places.iter().find(|(_, sites)| verdict.is_verified() && is_here(sites));
        report.at_location = Some(hit.is_some());
        report.location = hit.or(places.first().filter(|_| places.len() == 1)).map(|(name, _)| name.clone());
    }
    if let Some((item, _)) = progress.watched.as_ref().filter(|_| verdict.is_verified()) {
        stops::report_write(&runner, item.span(), &held, &mut report.stop)?;
    }
    if let Some(test) = test {
        (report.stops_passed, report.condition_value) = (Some(runner.passed), test.value.as_ref().map(shown));
        verdict = test.doubt.into_iter().fold(verdict, Verdict::and);
    }
    // A watch or a condition by the wrong layout explains a stop that never came.
    let verdict = runner.inspector.layout_doubt().into_iter().fold(verdict, |verdict, doubt| doubt.and(verdict));
    Ok(verdict.and(groundwork).and(held.in_use))
}

fn shown(value: &Value) -> Json {
    value.render("", VALUE_BUDGET).json
}

fn judge(runner: &Runner, goal: &Goal, ending: Ending, diagnosis: Option<&str>) -> Verdict {
    let (stop, addresses) = (&runner.stop, goal.addresses());
    let claim = match goal {
        Goal::Now => StopClaim::Halt,
        Goal::Fault => StopClaim::Fault,
        Goal::Watch(_) => StopClaim::Watch,
        // A step into an inlined call that begins at the PC executes nothing.
        Goal::Steps { .. } if ending == Ending::Arrived && stop.by == Halter::Earlier => StopClaim::Halt,
        Goal::Steps { .. } if ending == Ending::Arrived => StopClaim::Step,
        Goal::Places(_) | Goal::Steps { .. } => StopClaim::Breakpoint(&addresses),
    };
    match ending {
        Ending::OutOfTime if stop.reset.is_none() && runner.passed > 0 => verify::never_held(stop, runner.passed),
        Ending::OutOfTime if stop.reset.is_none() => verify::out_of_time(stop),
        _ => verify::stopped(stop, claim, diagnosis),
    }
}

async fn goal(args: &Args, program: Arc<Program>) -> Result<Goal, Failure> {
    let goal = match (args.location.as_deref(), &args.locations, &args.watch, args.step) {
        (Some("now"), None, None, None) => Goal::Now,
        (Some("fault"), None, None, None) => Goal::Fault,
        (Some(name), None, None, None) => Goal::places(program, vec![name.to_owned()]).await?,
        (None, Some(List(names)), None, None) if names.iter().any(|name| matches!(name.as_str(), "now" | "fault")) => {
            return Err(invalid("locations", "takes only places in the code")
                .next("Leave out \"fault\", as any fault ends the wait. Give \"now\" as `location`."));
        }
        (None, Some(List(names)), None, None) => Goal::places(program, names.clone()).await?,
        (None, None, Some(text), None) => Goal::Watch(text.clone()),
        (None, None, None, Some(step)) => Goal::steps(program, step, args.count.map_or(1, |count| count.0)).await?,
        (None, None, None, None) if args.breakpoints.is_some() => Goal::Places(Vec::new()),
        _ => return Err(one_of(&["location", "locations", "watch", "step"])),
    };
    if args.count.is_some() && args.step.is_none() {
        return Err(invalid("count", "is only for `step`").next("To pass some stops, give a `condition`."));
    }
    if args.condition.is_some() && !matches!(goal, Goal::Places(_) | Goal::Watch(_)) {
        return Err(invalid("condition", "needs a place in the code, or a `watch`"));
    }
    Ok(goal)
}

/// The locations that are to be added or cleared.
fn named_for(keeping: Keeping, args: &Args) -> Result<Vec<String>, Failure> {
    let named: Vec<String> =
        args.location.iter().chain(args.locations.iter().flat_map(|list| &list.0)).cloned().collect();
    let has_other_goal = args.watch.is_some() || args.step.is_some();
    if has_other_goal || named.iter().any(|name| matches!(name.as_str(), "now" | "fault")) {
        return Err(invalid("breakpoints", "is only for places in the code"));
    }
    match keeping {
        Keeping::Add if named.is_empty() => Err(one_of(&["location", "locations"])),
        Keeping::Add => kept::check_keepable(&named).map(|()| named),
        Keeping::Run | Keeping::Show if !named.is_empty() => {
            Err(invalid("breakpoints", "takes a location only with \"add\" or \"clear\""))
        }
        Keeping::Show | Keeping::Clear if args.from_reset || args.condition.is_some() => {
            Err(invalid("breakpoints", "runs the program only with \"add\" or \"run\""))
        }
        _ => Ok(named),
    }
}

async fn refuse_before_halting(inspector: &mut Inspector, goal: &Goal, args: &Args) -> Result<(), Failure> {
    if args.freeze_watchdogs == Some(true) && inspector.part().watchdog_freezes().is_empty() {
        return Err(Failure::new(ErrorKind::Unsupported, "where this part has its watchdog freeze bits is not known")
            .next("Have the firmware set them in DBGMCU, and leave out freeze_watchdogs."));
    }
    if let (Goal::Watch(text), Some(program)) = (goal, inspector.program().cloned())
        && !matches!(program.names().await?.resolve(text), Ok(Resolution::NeedsRead(_)))
    {
        stops::watchable(inspector, text, args.condition.is_some()).await?;
    }
    let board = &mut inspector.target;
    if !args.from_reset && !debugger::is_attached(board) && look::take(board).await?.was_ever(CoreState::LockedUp) {
        let message = "the core is locked up, and taking control of it would destroy that state";
        return Err(Failure::new(ErrorKind::Lockup, message)
            .next("Call locate_fault, or call again with from_reset and location \"fault\"."));
    }
    Ok(())
}
