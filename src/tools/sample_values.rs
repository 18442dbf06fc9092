use std::time::Duration;

use serde_json::{Map, Value, json};

use super::arguments::invalid;
use super::params::{ACCESS_PORT, INTERFACE, LIVE, PROBE, READ_EFFECTS_OK, SECONDS, SVD};
use super::{Call, Effect, Kind, Param, Tool, report};
use crate::base::{ErrorKind, Failure, hex};
use crate::inspect::{Item, Sampler, Sight, aside};
use crate::samples::{Captions, Destination, FileFormat, Samples};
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
    let destination = destination(&call).await?;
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

    let source = format!(
        "probe {}{}",
        sampler.inspector.target.serial(),
        if call.station.is_simulated() { " (simulated)" } else { "" }
    );
    match destination.filter(|_| !sampler.samples.is_empty()) {
        Some(destination) => {
            let captions = Captions { source, warning: warning(&verdict) };
            let saved = save(&call, destination, sampler.samples, captions).await;
            Ok(if let Err(failure) = saved { verdict.and(failure.into()) } else { verdict })
        }
        None => Ok(verdict),
    }
}

async fn destination(call: &Call) -> Result<Option<Destination>, Failure> {
    let Some(path) = call.args.path("save_to") else { return Ok(None) };
    let format = FileFormat::of(path).ok_or_else(|| invalid("save_to", "must end in .csv or .png"))?;
    let destination = Destination { path: path.to_owned(), format };
    aside(move || destination.check().map(|()| Some(destination))).await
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
    let before = sampler.check.trouble_before();
    call.journal()
        .note_some("core_note", before.map(|trouble| format!("From before the sampling: {}.", trouble.message)));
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

fn warning(verdict: &Verdict) -> Option<String> {
    match verdict {
        Verdict::Verified(_) => None,
        Verdict::Unverified(gap) => Some(format!("Unverified: {}", gap.because)),
        Verdict::Failed(failure) => Some(format!("Failed: {}", failure.message)),
    }
}

async fn save(call: &Call, destination: Destination, samples: Samples, captions: Captions) -> Result<(), Failure> {
    let call = call.clone();
    aside(move || {
        let bytes = match destination.format {
            FileFormat::Csv => samples.to_csv().into_bytes(),
            FileFormat::Png => {
                let png = samples.to_png(&captions)?;
                call.journal().note_some("values_not_plotted", Some(samples.not_plotted()).filter(|&count| count > 0));
                call.journal().show(png.clone());
                png
            }
        };
        let written = destination.write(&bytes);
        // The samples cannot be taken again, so they are kept somewhere.
        let place = match written {
            Ok(()) => Some(destination.path.to_string_lossy().into_owned()),
            Err(_) => report::bulk_file(&call, &format!("samples.{}", destination.format.extension()), &bytes),
        };
        call.journal().note_some("saved_to", place);
        written
    })
    .await
}
