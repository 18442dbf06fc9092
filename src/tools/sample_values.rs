use std::time::Duration;

use serde_json::{Map, Value, json};

use super::params::{ACCESS_PORT, INTERFACE, LIVE, PROBE, READ_EFFECTS_OK, SECONDS, SVD};
use super::{Call, Effect, Kind, Param, Tool, sample_file};
use crate::base::{ErrorKind, Failure, hex};
use crate::inspect::{Item, Sampler, Sight};
use crate::samples::{Captions, FileFormat};
use crate::svd::Named;
use crate::variables::Condition;
use crate::verify::{Upset, Verdict};

const DEFAULT_WINDOW: Duration = Duration::from_secs(5);
const HELD_VALUE_BYTES: usize = 400;

pub const TOOL: Tool = Tool {
    name: "sample_values",
    description: "Watch variables, words or registers while the program runs, and summarise how each changed. Ends \
                  early when `until` holds, or at a reset or fault. Brief values can pass unseen.",
    effect: Effect::Disturbs,
    params: &[
        Param::new(
            "what",
            Kind::List { most: 8 },
            "Each a variable (g.pos[2].x, p->id), a 0x word address or PERIPHERAL.REGISTER[.FIELD].",
        )
        .required(),
        Param::new("elf_path", Kind::Path, "The running ELF; needed for variables."),
        Param::new("seconds", SECONDS, "How long to sample. Default 5."),
        Param::new(
            "until",
            Kind::Text,
            "\"<item> changes\", or \"<item> <op> <number or enum name>\" with ==, !=, <, <=, > or >=.",
        ),
        Param::new(
            "save_to",
            Kind::Path,
            "Absolute path of a .csv for every sample, or of a .png for a plot, which is also returned.",
        ),
        LIVE,
        Param::new("interval_ms", Kind::Integer { least: 1, most: 60_000 }, "Between samples."),
        SVD,
        READ_EFFECTS_OK,
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let until = call.args.text("until").map(Condition::parse).transpose()?;
    let destination = sample_file::destination(&call, &[FileFormat::Csv, FileFormat::Png]).await?;
    let inspector = call.inspector(call.program().await?).await?;
    let mut sampler = Sampler::prepare(inspector, call.args.list("what").unwrap_or_default(), until).await?;
    let named = note_registers(&call, &sampler).await?;

    if call.args.flag("live") == Some(true) {
        sampler.go_live().await?;
    }
    let interval = Duration::from_millis(call.args.number("interval_ms").unwrap_or(0).into());
    let window = call.args.seconds("seconds").unwrap_or(DEFAULT_WINDOW);
    let ending = call.errand.stage("sampling", 0.98, sampler.run(window, interval)).await;
    let mut verdict = match ending {
        Ok(()) => sampler.verdict(),
        Err(failure) if failure.kind == ErrorKind::Cancelled || sampler.samples.is_empty() => return Err(failure),
        Err(failure) => cut_short(&call, &sampler, failure).and(sampler.verdict()),
    };
    for named in named {
        verdict = sampler.inspector.if_well_named(named, verdict).await?;
    }
    note_run(&call, &sampler);

    let Some(destination) = destination.filter(|_| !sampler.samples.is_empty()) else { return Ok(verdict) };
    let (samples, format) = (sampler.samples, destination.format);
    let not_plotted = Some(samples.not_plotted()).filter(|&count| count > 0 && format == FileFormat::Png);
    call.journal().note_some("values_not_plotted", not_plotted);
    let render = move |captions: &Captions| match format {
        FileFormat::Csv => Ok(samples.to_csv().into_bytes()),
        FileFormat::Png => samples.to_png(captions),
    };
    Ok(sample_file::save(&call, sampler.inspector.target.serial(), destination, verdict, render).await)
}

/// The verdict on a run that `failure` ended after some samples.
fn cut_short(call: &Call, sampler: &Sampler, failure: Failure) -> Verdict {
    // These are faults of the request, which showed only with the values in hand.
    if matches!(
        failure.kind,
        ErrorKind::InvalidArgument | ErrorKind::UnknownSymbol | ErrorKind::NoType | ErrorKind::ReadRefused
    ) {
        return failure.into();
    }
    note_ending(call, sampler, json!(failure.kind), &failure.details);
    Verdict::unchecked(&format!("the sampling ended early, after {} sample(s)", sampler.samples.len()), failure)
}

fn note_ending(call: &Call, sampler: &Sampler, cause: Value, details: &[(&str, Value)]) {
    call.note("interrupted", json!({"by": cause, "at_s": sampler.elapsed().as_millis() as f64 / 1000.0}));
    details.iter().for_each(|(field, value)| call.note(field, value.clone()));
}

fn note_run(call: &Call, sampler: &Sampler) {
    for (field, value) in sampler.samples.summary() {
        // As read_memory does: by the wrong ELF, these are not the program's values.
        call.note(if field == "values" && sampler.elf_in_doubt { "decoded_with_this_elf" } else { &field }, value);
    }
    if let Some(until) = &sampler.until {
        let condition = until.condition.to_string();
        let held = until.held.as_ref().map(|sight| {
            let value = match sight {
                Sight::Value(value) => value.render(until.condition.item(), HELD_VALUE_BYTES).json,
                Sight::Absent(_) | Sight::Missed => Value::Null,
            };
            json!({"condition": condition, "held_at_s": sampler.samples.seconds(), "value": value})
        });
        call.note("until", held.unwrap_or_else(|| json!({"condition": condition, "held": false})));
    }
    match sampler.check.upset() {
        Some(Upset::Reset(_)) => note_ending(call, sampler, json!("reset"), &[]),
        Some(Upset::Displaced(_)) => note_ending(call, sampler, json!("other_program"), &[]),
        Some(Upset::Crash(crash)) => note_ending(call, sampler, json!(crash.kind), &crash.details),
        None => {}
    }
    sample_file::note_trouble_before(call, &sampler.check);
}

/// SVD files have mistakes, so a result says where each name led, and by which file.
async fn note_registers(call: &Call, sampler: &Sampler) -> Result<Vec<Named>, Failure> {
    let (mut registers, mut named) = (Map::new(), Vec::new());
    for track in &sampler.tracks {
        if let Some(Item::Register(register, _)) = &track.fixed {
            let found = sampler.inspector.register(&track.name).await?;
            let files = found.svd.join(", ");
            named.push(found.named);
            registers.insert(track.name.clone(), json!({"address": hex(register.address), "svd": files}));
        }
    }
    call.journal().note_some("registers", Some(registers).filter(|registers| !registers.is_empty()));
    Ok(named)
}
