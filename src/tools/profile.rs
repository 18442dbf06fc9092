use super::arguments::invalid;
use super::params::{ACCESS_PORT, INTERFACE, PROBE, SECONDS};
use super::{Call, Effect, Kind, Param, Tool, sample_file};
use crate::base::{ErrorKind, Failure};
use crate::inspect::Profiler;
use crate::samples::FileFormat;
use crate::verify::Verdict;

const FEWEST_SAMPLES: u32 = 1000;

pub const TOOL: Tool = Tool {
    name: "profile",
    description: "Find where the running program spends its time, by function and line, from bursts of PC samples. No halt.",
    effect: Effect::Disturbs,
    params: &[
        Param::new("elf_path", Kind::Path, "The running ELF.").required(),
        Param::new("samples", Kind::Integer { least: FEWEST_SAMPLES, most: 20_000 }, "Default 1000."),
        Param::new("seconds", SECONDS, "Spread the bursts over this long."),
        Param::new("save_to", Kind::Path, "A .png for a chart."),
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let destination = sample_file::destination(&call, &[FileFormat::Png]).await?;
    let program = call.program().await?.ok_or_else(|| invalid("elf_path", "is required"))?;
    program.names().await?;
    let mut profiler = Profiler::new(call.running_target().await?, program);
    let held = profiler.identify().await?;
    if !held.is_verified() {
        return Ok(held);
    }

    let samples = call.args.number("samples").unwrap_or(FEWEST_SAMPLES);
    let sampling = profiler.run(samples, call.args.seconds("seconds").unwrap_or_default());
    let verdict = match call.errand.stage("sampling", 0.98, sampling).await {
        Ok(sampled) => sampled.and(held),
        Err(failure) if failure.kind == ErrorKind::Cancelled || profiler.bursts == 0 => return Err(failure),
        Err(failure) => Verdict::unchecked("the sampling ended early", failure),
    };
    sample_file::note_trouble_before(&call, &profiler.check);
    if profiler.bursts == 0 {
        return Ok(verdict);
    }

    let profile = profiler.profile().await?;
    call.note_all(profile.summary());
    call.note("bursts", profiler.bursts);
    call.note("seconds", profiler.elapsed.as_millis() as f64 / 1000.0);
    call.note(
        "sampling_note",
        "Samples come in bursts, with nothing seen between them. Work that is rare, or keeps step with them, can be misjudged.",
    );
    Ok(match destination {
        Some(destination) => {
            let serial = profiler.target.serial();
            sample_file::save(&call, serial, destination, verdict, move |captions| profile.to_png(captions)).await
        }
        None => verdict,
    })
}
