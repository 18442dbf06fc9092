use std::time::Duration;

use super::arguments::{Within, choice};
use super::prelude::*;
use super::shared::{BoardArgs, sample_file};
use crate::ops::samples::{self, Captions, Current, CurrentSummary, FileFormat, SavedSamples};
use crate::reports::{Aside, Chart, Hex, Nested};
use crate::session::current::{self, DebugState, SleepBits, SupplyOrder, Switching};
use crate::session::supply::{self, Supply, SupplyConsent};
use crate::session::{Recovery, console};
use crate::streams::meter::Plan;
use crate::streams::meter::decode::Format;

pub const TOOL: Tool = Tool {
    name: "measure_power",
    description: "Measure the board's current with its power meter: average, extremes, energy, and the levels that it \
                  dwelt at, such as sleep and work. Leaves the supply alone unless asked.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

choice!(Switching { "on" => Self::On, "cycle" => Self::Cycle, "off" => Self::OffAfterwards });

arguments! {
    struct Args {
        /// How long to measure. Default 1.
        seconds: Option<Duration>,
        /// 1, 2 or 5 times a power of ten. Default 1000.
        rate_hz: Option<Within<1, 100_000>>,
        /// A .csv, or a .png for a plot, which is also returned. Both have the console's lines.
        save_to: Option<PathBuf>,
        /// Set the supply to this first, if its owner allows.
        millivolts: Option<Within<1600, 3600>>,
        /// Switch it on or cycle it first, or switch it off afterwards, if its owner allows.
        supply: Option<Switching>,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        summary: CurrentSummary,
        /// The voltage that the meter is set to.
        volts: Option<f64>,
        /// The meter's model, number and firmware.
        meter: Option<String>,
        /// Its serial port.
        meter_port: Option<String>,
        /// `ascii`, or above 5,000 Hz `binary`.
        stream_format: Option<&'static str>,
        /// What a look at the chip found after the measurement.
        debug: Nested<DebugReport>,
        /// How many console lines are marked in the file.
        console_lines: usize,
        /// Why the file has no console lines.
        console_note: Option<String>,
        /// How many samples each row of the table stands for, if more than one.
        samples_per_row: Option<u64>,
        saved: SavedSamples,
        charts: Aside<Vec<Chart>>,
    }
}

report! {
    struct DebugReport {
        /// DBGMCU's low-power bits: `clear`, `set` or `unknown`.
        sleep_bits: Option<&'static str>,
        /// DBGMCU's control register.
        dbgmcu_cr: Option<Hex>,
        /// Whether halting debug is enabled in DHCSR.
        c_debugen: Option<bool>,
        /// Why the bits are unknown.
        note: Option<String>,
    }
}

const DEFAULT_LENGTH: Duration = Duration::from_secs(1);
const DEFAULT_RATE_HZ: u32 = 1000;

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let plan = Plan::new(args.seconds.unwrap_or(DEFAULT_LENGTH), args.rate_hz.map_or(DEFAULT_RATE_HZ, |rate| rate.0))?;
    let destination = sample_file(&args.save_to, &[FileFormat::Csv, FileFormat::Png]).await?;
    let (named, mut probe) = supply::choose(session, args.board.probe_serial.clone()).await?;
    let (millivolts, switching) = (args.millivolts.map(|millivolts| millivolts.0), args.supply);
    let consent = (millivolts.is_some() || switching.is_some()).then(|| SupplyConsent::of(&session.host, &named));
    let order = consent.transpose()?.map(|consent| SupplyOrder { consent, millivolts, switching });
    if destination.is_some() {
        report.console_note = match &mut probe {
            Some(probe) => console::try_open(probe, Default::default()).await.err().map(|failure| failure.message),
            None => Some("no probe is known to be on this board".into()),
        };
    }

    let mut supply = Supply::open(session, &named).await?;
    (report.meter, report.meter_port) = (Some(supply.meter.identity()), Some(supply.path.clone()));
    let taken = current::measure(session, &mut supply, probe.as_mut(), plan, order).await?;
    report.volts = supply.millivolts.map(|millivolts| f64::from(millivolts) / 1000.0);
    report.stream_format = Some(if plan.format() == Format::Ascii { "ascii" } else { "binary" });
    let (verdict, listening) = (verify::current_measured(&taken), probe.as_ref().filter(|_| destination.is_some()));
    let lines = listening.map(|probe| current::console_lines(probe, &taken)).unwrap_or_default();
    let current = Current { recording: taken.recording, lines };
    (report.summary, report.charts) = (current.summary(supply.millivolts), Aside(Vec::from_iter(current.chart())));

    let (debug, mut probe) = current::debug_state(probe, args.board.reach(Recovery::None)).await?;
    report.debug = Nested(DebugReport::of(&debug));
    let mut verdict = verify::unless_debugged(verdict, &debug);
    if let Err(failure) = current::finish(supply, probe.as_mut(), order).await {
        verdict = verdict.and(failure.into());
    }
    drop(probe);

    let Some(destination) = destination.filter(|_| current.recording.all.count > 0) else { return Ok(verdict) };
    let (format, source) = (destination.format, format!("an {}", taken.model.name()));
    report.console_lines = current.lines.len();
    report.samples_per_row =
        Some(current.recording.samples_a_row).filter(|&each| each > 1 && format == FileFormat::Csv);
    let source = if session.host.is_simulated() { source + " (simulated)" } else { source };
    let render = move |captions: &Captions| match format {
        FileFormat::Csv => Ok(current.to_csv().into_bytes()),
        FileFormat::Png => current.to_png(&Captions { source, warning: captions.warning.clone() }),
    };
    Ok(samples::save(session, destination, verdict, render, &mut report.saved).await)
}

impl DebugReport {
    fn of(debug: &DebugState) -> Self {
        let (sleep_bits, why) = match &debug.bits {
            SleepBits::Clear => ("clear", None),
            SleepBits::Set(_) | SleepBits::SetByEarlierConnect => ("set", None),
            SleepBits::HiddenByConnect => ("unknown", Some("the programmer sets them whenever it connects")),
            SleepBits::Unread(why) => ("unknown", Some(why.as_str())),
        };
        Self {
            sleep_bits: Some(sleep_bits),
            dbgmcu_cr: debug.dbgmcu.filter(|_| why.is_none()).map(Hex),
            c_debugen: debug.dhcsr.map(|dhcsr| dhcsr.is_debug_enabled()),
            note: why.map(|why| format!("Debug bits would raise the sleep current, and were not seen: {why}.")),
        }
    }
}
