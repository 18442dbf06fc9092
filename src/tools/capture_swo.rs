use std::time::Duration;

use super::arguments::{Cursor, Within};
use super::prelude::*;
use super::shared::PatternArgs;
use crate::base::ProbeSerial;
use crate::engine::Trace;
use crate::reports::{CoreReport, Nested, TextReport};
use crate::session::{Reach, identify, look, swo};
use crate::streams::{Heard, Reading};

pub const TOOL: Tool = Tool {
    name: "capture_swo",
    description: "Read ITM text over SWO, with no halt. Leaves trace on and the SWO pin taken.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// The core's present clock.
        core_clock_hz: Within<1, 2_000_000_000>,
        /// Default 5.
        seconds: Option<Duration>,
        /// Default 0.
        itm_port: Option<Within<0, 31>>,
        patterns: PatternArgs,
        /// Read on from here.
        cursor: Option<Cursor>,
        /// Also log to this file.
        save_to: Option<PathBuf>,
        /// From list_probes.
        probe_serial: Option<ProbeSerial>,
    }
}

report! {
    struct Report {
        swo: TextReport,
        /// The clock that was given.
        core_clock_hz: u32,
        /// The port that was read.
        itm_port: u32,
        /// The longest that the call was to listen.
        seconds: Option<f64>,
        /// The call switched the trace on, and it stays on. Null if it may have.
        trace_left_enabled: Option<Option<bool>>,
        /// What the core was doing, if no text came.
        core: Nested<CoreReport>,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let trace = Trace { core_hz: args.core_clock_hz.0, port: args.itm_port.map_or(0, |port| port.0 as u8) };
    let (listen, cursor) = (args.patterns.listen(args.seconds), args.cursor.map(|cursor| cursor.0));
    let reading = Reading { cursor, save_to: args.save_to.clone(), ..Reading::by(&session.call) };
    (report.core_clock_hz, report.itm_port) = (trace.core_hz, trace.port.into());

    let mut probe = session.probe(args.probe_serial.clone()).await?;
    if let Some(heard) = swo::held(&mut probe, trace.port, &listen, &reading)? {
        (report.seconds, report.swo) = (Some(0.0), text(session, &heard));
        return Ok(verify::swo_received(&heard, trace, None, true));
    }
    report.seconds = Some(listen.window.as_secs_f64());
    let mut board = identify::connect(probe, Reach::USUAL).await?;
    let heard = swo::capture(&mut board, trace, &listen, &reading).await;
    report.trace_left_enabled =
        Some(swo::has_enabled_trace(&board.ledger().effects().changes)).filter(|it| *it != Some(false));
    let heard = heard?;
    report.swo = text(session, &heard);
    if !heard.text.is_empty() || heard.trouble.is_some() {
        return Ok(verify::swo_received(&heard, trace, None, false));
    }
    Ok(match look::take(&mut board).await {
        Ok(look) => {
            report.core = Nested(CoreReport::of(&look));
            verify::swo_received(&heard, trace, Some(&look), false)
        }
        Err(failure) => Verdict::unchecked("nothing came over SWO, and the core cannot be read", failure),
    })
}

fn text(session: &Session, heard: &Heard) -> TextReport {
    let mut text = TextReport::of(heard, "swo", &session.host.settings);
    if verify::is_swo_garbled(&heard.text) {
        text.own_garbled_note.get_or_insert_with(|| "Over a tenth of the characters are unreadable.".into());
    }
    text
}
