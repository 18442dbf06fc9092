use std::time::Duration;

use serde_json::{Map, Value, json};

use super::arguments::{List, Within};
use super::prelude::*;
use super::shared::{BoardArgs, RegisterArgs, RunningElf, sample_file};
use crate::base::{hex, pattern};
use crate::ops::inspect::{Item, Program, Sampled, Sampler};
use crate::ops::samples::{self, Captions, FileFormat, SavedSamples, Summary};
use crate::program::variables::Condition;
use crate::reports::{Aside, Chart, LiveReport};
use crate::svd::Named;
use crate::verify::Upset;

pub const TOOL: Tool = Tool {
    name: "sample_values",
    description: "Watch variables, words or registers while the program runs, and summarise how each changed. Ends \
                  early when `until` holds, or at a reset or fault. Brief values can pass unseen.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Each a variable (g.pos[2].x, p->id), a 0x word address or PERIPHERAL.REGISTER[.FIELD].
        what: List,
        /// Default: the last one.
        elf_path: RunningElf,
        /// How long to sample. Default 5.
        seconds: Option<Duration>,
        /// "<item> changes", or "<item> <op> <number or enum name>" with ==, !=, <, <=, > or >=.
        until: Option<String>,
        /// A .csv for every sample, or a .png for a plot, which is also returned.
        save_to: Option<PathBuf>,
        /// Far faster; halts once, and a lockup gets reset.
        live: bool,
        /// Between samples.
        interval_ms: Option<Within<1, 60_000>>,
        registers: RegisterArgs,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        summary: Summary,
        /// In place of `values`, if the target was not seen to run this ELF.
        decoded_with_this_elf: Map<String, Value>,
        /// The condition, and when and with what value it held.
        until: Option<Value>,
        /// What ended the sampling early, and when.
        interrupted: Option<Value>,
        /// What was wrong with the program beforehand.
        core_note: Option<String>,
        /// For each register, its address and the SVD file that gave it.
        registers: Map<String, Value>,
        live: LiveReport,
        /// How many scalars the plot has no room for.
        values_not_plotted: usize,
        saved: SavedSamples,
        charts: Aside<Vec<Chart>>,
    }
}

const DEFAULT_WINDOW: Duration = Duration::from_secs(5);
const HELD_VALUE_BYTES: usize = 400;

/// Addresses and registers need no ELF.
fn may_be_variable(what: &str, program: &Program) -> bool {
    let has_symbol = |name: &str| program.functions().is_some_and(|symbols| symbols.address_of(name).is_some());
    match pattern!(r"^(\d\w*|[A-Z][A-Z0-9_]+|SysTick)(\.|->|$)").captures(what) {
        Some(parts) => has_symbol(&parts[1]),
        None => true,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let until = args.until.as_deref().map(Condition::parse).transpose()?;
    let destination = sample_file(&args.save_to, &[FileFormat::Csv, FileFormat::Png]).await?;
    let tested = args.until.as_deref().and_then(|until| until.trim().split([' ', '<', '>', '=', '!']).next());
    let named = || args.what.0.iter().map(|what| what.trim()).chain(tested);
    let has_variable = |_: &_, program: &Program| named().any(|what| may_be_variable(what, program));
    let program = args.elf_path.if_useful(session, has_variable).await?;
    let inspector = args.board.inspect(session, program, args.registers.naming()).await?;
    let mut sampler = Sampler::prepare(inspector, &args.what.0, until).await?;
    let named = report_registers(&sampler, report).await?;

    if args.live {
        report.live = LiveReport::of(&sampler.go_live().await?);
    }
    let interval = Duration::from_millis(args.interval_ms.map_or(0, |interval| interval.0.into()));
    let ending =
        session.call.stage("sampling", 0.98, sampler.run(args.seconds.unwrap_or(DEFAULT_WINDOW), interval)).await;
    let mut verdict = match ending {
        Ok(()) => sampler.verdict(),
        Err(failure) if failure.kind == ErrorKind::Cancelled || sampler.samples.is_empty() => return Err(failure),
        Err(failure) => cut_short(&sampler, failure, report).and(sampler.verdict()),
    };
    for named in named {
        verdict = sampler.inspector.if_well_named(named, verdict).await?;
    }
    report_run(&sampler, report);

    let Some(destination) = destination.filter(|_| !sampler.samples.is_empty()) else { return Ok(verdict) };
    let (samples, format) = (std::mem::take(&mut sampler.samples), destination.format);
    drop(sampler);
    report.values_not_plotted = if format == FileFormat::Png { samples.not_plotted() } else { 0 };
    let render = move |captions: &Captions| match format {
        FileFormat::Csv => Ok(samples.to_csv().into_bytes()),
        FileFormat::Png => samples.to_png(captions),
    };
    Ok(samples::save(session, destination, verdict, render, &mut report.saved).await)
}

/// The verdict on a run that `failure` ended after some samples.
fn cut_short(sampler: &Sampler, failure: Failure, report: &mut Report) -> Verdict {
    use ErrorKind::{InvalidArgument, NoType, ReadRefused, UnknownSymbol};
    // These are faults of the request, which showed only with the values in hand.
    if matches!(failure.kind, InvalidArgument | UnknownSymbol | NoType | ReadRefused) {
        return failure.into();
    }
    report.interrupted = Some(interruption(sampler, json!(failure.kind)));
    Verdict::unchecked_with_details(
        &format!("the sampling ended early, after {} sample(s)", sampler.samples.len()),
        failure,
    )
}

fn interruption(sampler: &Sampler, cause: Value) -> Value {
    json!({"by": cause, "at_s": sampler.elapsed().as_millis() as f64 / 1000.0})
}

fn report_run(sampler: &Sampler, report: &mut Report) {
    (report.summary, report.charts) = (sampler.samples.summary(), Aside(sampler.samples.charts()));
    // As read_memory does: by the wrong ELF, these are not the program's values.
    if sampler.elf_in_doubt {
        report.decoded_with_this_elf = std::mem::take(&mut report.summary.values);
    }
    report.until = sampler.until.as_ref().map(|until| {
        let condition = until.condition.to_string();
        let value = match &until.held {
            None => return json!({"condition": condition, "held": false}),
            Some(Sampled::Value(value)) => value.render(until.condition.item(), HELD_VALUE_BYTES).json,
            Some(Sampled::Absent(_) | Sampled::Missed) => Value::Null,
        };
        json!({"condition": condition, "held_at_s": sampler.samples.seconds(), "value": value})
    });
    if let Some(upset) = sampler.check.upset() {
        let cause = match upset {
            Upset::Reset(_) => json!("reset"),
            Upset::Displaced(_) => json!("other_program"),
            Upset::Crash(crash) => json!(crash.kind),
        };
        report.interrupted = Some(interruption(sampler, cause));
    }
    report.core_note = sampler.check.trouble_before().map(|it| format!("From before the sampling: {}.", it.message));
}

/// SVD files have mistakes, so a result says where each name led, and by which file.
async fn report_registers(sampler: &Sampler, report: &mut Report) -> Result<Vec<Named>, Failure> {
    let mut named = Vec::new();
    for track in &sampler.tracks {
        if let Some(Item::Register(register, _)) = &track.fixed {
            let found = sampler.inspector.register(&track.name).await?;
            report
                .registers
                .insert(track.name.clone(), json!({"address": hex(register.address), "svd": found.svd.join(", ")}));
            named.push(found.named);
        }
    }
    Ok(named)
}
