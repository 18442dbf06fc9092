use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::arguments::invalid;
use super::params::{ACCESS_PORT, INTERFACE, PROBE, SECONDS};
use super::{Call, Effect, Kind, Param, Tool, stop_report};
use crate::base::{ErrorKind, Failure, hex};
use crate::clt::gdb::Point;
use crate::code::Lines;
use crate::cortexm::CoreState;
use crate::effects::Consent;
use crate::inspect::{Inspector, Item, Program, aside};
use crate::probe::Halter;
use crate::stops::{Ending, Runner, Step, Test};
use crate::variables::{Condition, Resolution, Value};
use crate::verify::{self, StopClaim, Verdict};

const DEFAULT_WAIT: Duration = Duration::from_secs(10);
const VALUE_BUDGET: usize = 200;

pub const TOOL: Tool = Tool {
    name: "run_until",
    description: "Run to a location, a write or the end of a step, and hold the core there, with its call stack, \
                  variables and registers. A fault or reset on the way ends the wait. Call again to go on; release_probe resumes.",
    effect: Effect::Disturbs,
    params: &[
        Param::new("elf_path", Kind::Path, "The ELF that the target runs.").required(),
        Param::new("location", Kind::Text, "A function, file.c:line, 0x address, \"now\" or \"fault\" (the next one)."),
        Param::new("locations", Kind::List { most: 8 }, "Several; the first reached stops it."),
        Param::new("watch", Kind::Text, "Stop after a write to this variable (1, 2 or 4 bytes) or 0x address."),
        Param::new("step", Kind::Choice(&["instruction", "line", "over", "out"]), "From where the core is."),
        Param::new("count", Kind::Integer { least: 1, most: 1000 }, "Steps. Default 1."),
        Param::new("condition", Kind::Text, "Stop only if, say, \"len > 8\"; an argument, local or global."),
        Param::new("from_reset", Kind::Flag, "Restart the program first."),
        Param::new("freeze_watchdogs", Kind::Flag, "Stop the watchdogs while the core is halted."),
        Param::new("seconds", SECONDS, "Longest wait. Default 10."),
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

enum Goal {
    Now,
    Fault,
    /// Each location as it was given, with its addresses.
    Places(Vec<(String, Vec<u32>)>),
    Watch(String),
    Steps(Step, Lines),
}

async fn run(call: Call) -> Result<Verdict, Failure> {
    let flag = |name| call.args.flag(name).unwrap_or(false);
    let (from_reset, freeze) = (flag("from_reset"), flag("freeze_watchdogs"));
    let mut test = call.args.text("condition").map(Condition::parse).transpose()?.map(Test::new);
    let program = call.program().await?.ok_or_else(|| invalid("elf_path", "is required"))?;
    let goal = goal(&call, &program).await?;
    program.names().await?;
    call.station.install()?.tools.debugger()?;
    let wait = call.args.seconds("seconds").unwrap_or(DEFAULT_WAIT);
    call.errand.allow(wait);

    let target = call.lease().await?.reach(call.reach(from_reset)).await?;
    let mut inspector = Inspector::new(&call.station, target, Some(program.clone()), None, Consent::Withheld)?;
    refuse_before_halting(&mut inspector, &goal, test.is_some(), from_reset, freeze).await?;
    let mut runner = Runner::seize(inspector, program, from_reset).await?;
    // What is refused below must not swallow the news of a reset.
    call.journal().note_some("reset_before_call", runner.stop.reset);
    if freeze {
        runner.inspector.target.freeze_watchdogs().await?;
        call.note("watchdogs_frozen", true);
    }
    let mut groundwork = runner.check_image().await?;
    let points = runner.breakpoints(&addresses(&goal)).await?;
    if from_reset {
        groundwork = groundwork.and(runner.restart().await?);
    }

    let started = Instant::now();
    let outcome = pursue(&call, &mut runner, &goal, points, test.as_mut(), started + wait).await;
    let (ending, watched) = match outcome {
        Ok(outcome) => outcome,
        // A mistaken condition shows only at a stop, which is worth keeping.
        Err(failure) if runner.stop.by == Halter::Itself && failure.kind != ErrorKind::Cancelled => {
            let held = stop_report::hold(&call, &mut runner).await?;
            return Err(verify::mishap(&runner.stop, held.diagnosis.as_deref()).unwrap_or(failure));
        }
        Err(failure) => return Err(failure),
    };
    call.note("seconds_waited", (started.elapsed().as_secs_f64() * 100.0).round() / 100.0);
    if let Some((item, before)) = &watched {
        let shown = |value: &Value| value.render("", VALUE_BUDGET).json;
        let (before, now) = (shown(before), shown(&value_of(&mut runner, item).await?));
        let (expression, address) = (call.args.text("watch"), hex(item.span().start));
        call.note(
            "watched",
            json!({"expression": expression, "address": address, "value_before": before, "value_now": now}),
        );
    }
    let held = stop_report::hold(&call, &mut runner).await?;
    let stop = &runner.stop;

    let addresses = addresses(&goal);
    let claim = match &goal {
        Goal::Now => StopClaim::Halt,
        Goal::Fault => StopClaim::Fault,
        Goal::Watch(_) => StopClaim::Watch,
        Goal::Steps(..) if ending == Ending::Arrived => StopClaim::Step,
        Goal::Places(_) | Goal::Steps(..) => StopClaim::Breakpoint(&addresses),
    };
    let mut verdict = match ending {
        Ending::OutOfTime if stop.reset.is_none() && runner.passed > 0 => verify::never_held(stop, runner.passed),
        Ending::OutOfTime if stop.reset.is_none() => verify::out_of_time(stop),
        _ => verify::stopped(stop, claim, held.diagnosis.as_deref()),
    };
    if let Goal::Places(places) = &goal {
        let hit = places.iter().find(|(_, addresses)| verdict.is_verified() && addresses.contains(&stop.pc()));
        call.note("at_location", hit.is_some());
        call.journal()
            .note_some("location", hit.or(places.first().filter(|_| places.len() == 1)).map(|(name, _)| &**name));
    }
    if watched.is_some() && verdict.is_verified() {
        stop_report::write(&call, &held);
    }
    if let Some(test) = test {
        call.note("stops_passed", runner.passed);
        call.journal().note_some("condition_value", test.value.map(|value| value.render("", VALUE_BUDGET).json));
        verdict = test.doubt.into_iter().fold(verdict, Verdict::and);
    }
    // A watch or a condition by the wrong layout explains a stop that never came.
    let verdict = runner.inspector.layout_doubt().into_iter().fold(verdict, |verdict, doubt| doubt.and(verdict));
    Ok(verdict.and(groundwork).and(held.in_use))
}

async fn goal(call: &Call, program: &Arc<Program>) -> Result<Goal, Failure> {
    let given = call.args.one_of(&["location", "locations", "watch", "step"])?;
    let text = call.args.text(given).unwrap_or_default();
    if call.args.has("count") && given != "step" {
        return Err(invalid("count", "is only for `step`").next("To pass some stops, give a `condition`."));
    }
    if call.args.has("condition") && (given == "step" || given == "location" && matches!(text, "now" | "fault")) {
        return Err(invalid("condition", "needs a place in the code, or a `watch`"));
    }
    let step = match (given, text) {
        ("location", "now") => return Ok(Goal::Now),
        ("location", "fault") => return Ok(Goal::Fault),
        ("watch", _) => return Ok(Goal::Watch(text.trim().to_owned())),
        ("step", "instruction") => return Ok(Goal::Steps(Step::Instruction, Lines::default())),
        ("step", "out") => return Ok(Goal::Steps(Step::Out, Lines::default())),
        ("step", "line") => Some(Step::Line),
        ("step", _) => Some(Step::Over),
        _ => None,
    };
    let names = call.args.list("locations").map_or_else(|| vec![text.to_owned()], <[String]>::to_vec);
    if names.iter().any(|name| matches!(name.as_str(), "now" | "fault")) {
        return Err(invalid("locations", "takes only places in the code")
            .next("Leave out \"fault\", as any fault ends the wait. Give \"now\" as `location`."));
    }
    let program = program.clone();
    aside(move || {
        let elf = program.image.elf().unwrap_or_default();
        let lines = Lines::load(elf, |address| program.image.has_code_at(address));
        match step {
            Some(step) => Ok(Goal::Steps(step, lines)),
            None => {
                let place = |name: String| lines.addresses_of(elf, &name).map(|addresses| (name, addresses));
                names.into_iter().map(place).collect::<Result<_, _>>().map(Goal::Places)
            }
        }
    })
    .await
}

fn addresses(goal: &Goal) -> Vec<u32> {
    let Goal::Places(places) = goal else { return Vec::new() };
    places.iter().flat_map(|(_, addresses)| addresses).copied().collect()
}

async fn refuse_before_halting(
    inspector: &mut Inspector,
    goal: &Goal,
    has_condition: bool,
    from_reset: bool,
    freeze: bool,
) -> Result<(), Failure> {
    if freeze && inspector.target.part().watchdog_freezes().is_empty() {
        return Err(Failure::new(ErrorKind::Unsupported, "where this part has its watchdog freeze bits is not known")
            .next("Have the firmware set them in DBGMCU, and leave out freeze_watchdogs."));
    }
    if let (Goal::Watch(text), Some(program)) = (goal, inspector.program().cloned())
        && !matches!(program.names().await?.resolve(text), Ok(Resolution::NeedsRead(_)))
    {
        watchable(inspector, text, has_condition).await?;
    }
    if !from_reset && !inspector.target.is_held() && inspector.target.look().await?.was_ever(CoreState::LockedUp) {
        let message = "the core is locked up, and ST's GDB server would reset it and lose the fault registers";
        return Err(Failure::new(ErrorKind::Lockup, message)
            .next("Call locate_fault, or call again with from_reset and location \"fault\"."));
    }
    Ok(())
}

/// ST's server accepts any other watch too, which then covers one byte or never fires.
async fn watchable(inspector: &mut Inspector, text: &str, has_condition: bool) -> Result<Item, Failure> {
    let item = inspector.item(text).await?;
    let span = item.span();
    if !matches!(span.len, 1 | 2 | 4) || span.start % span.len != 0 {
        let (len, address) = (span.len, hex(span.start));
        let message = format!("a watch covers 1, 2 or 4 bytes aligned to their size, not {len} at {address}");
        return Err(Failure::new(ErrorKind::BreakpointRefused, message)
            .next("Watch one member or element, or the address of a word."));
    }
    let is_bits = match &item {
        Item::Variable(variable) => variable.is_bitfield(),
        Item::Register(_, field) => field.is_some(),
        Item::Word(_) => false,
    };
    if is_bits && !has_condition {
        let message = format!("`{text}` is a bitfield, so a write to its neighbours would stop the core too");
        return Err(
            Failure::new(ErrorKind::BreakpointRefused, message).next(format!("Add the condition `{text} changes`."))
        );
    }
    match inspector.clear(&[span]).await {
        Err(failure) if failure.kind == ErrorKind::ReadRefused => {
            Err(failure.next("Watching it would read it. Stop at the line that writes it instead."))
        }
        cleared => cleared.map(|_| item),
    }
}

async fn value_of(runner: &mut Runner, item: &Item) -> Result<Value, Failure> {
    let readout = runner.inspector.read(&[item.span()]).await?;
    Ok(item.decode(readout.bytes(item.span()).unwrap_or_default()))
}

/// Also returns what is watched, with its value before the run.
async fn pursue(
    call: &Call,
    runner: &mut Runner,
    goal: &Goal,
    mut points: Vec<Point>,
    mut test: Option<&mut Test>,
    end: Instant,
) -> Result<(Ending, Option<(Item, Value)>), Failure> {
    if matches!(goal, Goal::Now) || runner.stop.reset.is_some() || runner.stop.fault.is_some() {
        return Ok((Ending::Diverted, None));
    }
    let mut watched = None;
    if let Goal::Watch(text) = goal {
        let item = watchable(&mut runner.inspector, text, test.is_some()).await?;
        points.push(runner.watch(item.span())?);
        let before = value_of(runner, &item).await?;
        test.iter_mut().for_each(|test| test.start_from(text, &before));
        watched = Some((item, before));
    }
    runner.set_off(end).await?;
    if let Goal::Steps(step, lines) = goal {
        for done in 0..call.args.number("count").unwrap_or(1) {
            call.note("steps_done", done);
            match runner.step(*step, lines).await? {
                Ending::Arrived => call.note("steps_done", done + 1),
                ending => return Ok((ending, None)),
            }
        }
        return Ok((Ending::Arrived, None));
    }
    let ending = runner.run_to(&points, test).await?;
    let hit = points.iter().find(|point| point.code() == Some(runner.stop.pc())).or(points.first());
    match hit {
        Some(Point::Software(_)) => call.note("breakpoint", "software"),
        Some(Point::Hardware(_)) => call.note("breakpoint", "hardware"),
        Some(Point::Watch(_)) | None => {}
    }
    Ok((ending, watched))
}
