use std::time::Duration;

use super::arguments::Within;
use super::prelude::*;
use super::shared::{BoardArgs, RunningElf, sample_file};
use crate::ops::inspect::Profiler;
use crate::ops::samples::{self, FileFormat, ProfileSummary, SavedSamples};
use crate::session::Recovery;

pub const TOOL: Tool = Tool {
    name: "profile",
    description: "Find where the running program spends its time, by function and line, from bursts of PC samples. No halt.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Default: the last one.
        elf_path: RunningElf,
        /// Default 1000.
        samples: Option<Within<FEWEST_SAMPLES, 20_000>>,
        /// Spread the bursts over this long.
        seconds: Option<Duration>,
        /// A .png for a chart.
        save_to: Option<PathBuf>,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        summary: ProfileSummary,
        /// In how many bursts the samples were taken.
        bursts: u32,
        /// How long that took.
        seconds: Option<f64>,
        /// What bursts can misjudge.
        sampling_note: Option<&'static str>,
        /// What was wrong with the program beforehand.
        core_note: Option<String>,
        saved: SavedSamples,
    }
}

const FEWEST_SAMPLES: u32 = 1000;

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let destination = sample_file(&args.save_to, &[FileFormat::Png]).await?;
    let program = args.elf_path.needed(session).await?;
    program.names().await?;
    let mut profiler = Profiler::new(args.board.connect(session, Recovery::None).await?, program);
    let held = profiler.identify().await?;
    if !held.is_verified() {
        return Ok(held);
    }

    let sampling = profiler.run(args.samples.map_or(FEWEST_SAMPLES, |count| count.0), args.seconds.unwrap_or_default());
    let verdict = match session.call.stage("sampling", 0.98, sampling).await {
        Ok(sampled) => sampled.and(held),
        Err(failure) if failure.kind == ErrorKind::Cancelled || profiler.bursts == 0 => return Err(failure),
        Err(failure) => Verdict::unchecked("the sampling ended early", failure),
    };
    report.core_note = profiler.check.trouble_before().map(|it| format!("From before the sampling: {}.", it.message));
    if profiler.bursts == 0 {
        return Ok(verdict);
    }

    let profile = profiler.profile().await?;
    (report.summary, report.bursts) = (profile.summary(), profiler.bursts);
    report.seconds = Some(profiler.elapsed.as_millis() as f64 / 1000.0);
    report.sampling_note = Some(
        "Samples come in bursts, with nothing seen between them. Work that is rare, or keeps step with them, can be misjudged.",
    );
    let Some(destination) = destination else { return Ok(verdict) };
    drop(profiler);
    Ok(samples::save(session, destination, verdict, move |captions| profile.to_png(captions), &mut report.saved).await)
}
