use std::time::Duration;

use super::Kind;
use super::arguments::Scalar;
use super::prelude::*;
use super::shared::{LineArgs, LineReport, PatternArgs, ViewArgs};
use crate::ops::health::{self, SilenceReport};
use crate::reports::TextReport;
use crate::session::console::Queueing;
use crate::streams::{Filter, LEVELS};
use crate::verify::Wire;

pub const TOOL: Tool = Tool {
    name: "capture_console",
    description: "Read a serial console; never halts. With no cursor: what has arrived since the last start and is \
                  in no earlier result, boot text included. On silence, reports a fault or dead end.",
    effect: Effect::ReadOnly,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// How long to listen. Default 5.
        seconds: Option<Duration>,
        patterns: PatternArgs,
        view: ViewArgs,
        /// Least Zephyr log level.
        level: Option<Level>,
        /// Zephyr log module.
        module: Option<String>,
        line: LineArgs,
    }
}

report! {
    struct Report {
        console: TextReport,
        /// The longest that the call was to listen.
        seconds: Option<f64>,
        line: LineReport,
        silence: SilenceReport,
    }
}

struct Level(String);

impl Scalar for Level {
    const KIND: Kind = Kind::Choice(LEVELS);

    fn of(value: &serde_json::Value) -> Option<Self> {
        String::of(value).map(Self)
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let (listen, call) = (args.patterns.listen(args.seconds), &session.call);
    report.seconds = Some(listen.window.as_secs_f64());
    let level = args.level.as_ref().map(|level| level.0.clone());
    let reading = args.view.reading(call, Filter { level, module: args.module.clone(), pattern: None })?;
    // What "since the last start" means depends on the calls ahead of this one.
    let queueing = if reading.cursor.is_none() { Queueing::InTurn } else { Queueing::OnlyToOpen };
    let heard = args.line.open(session, queueing, &mut report.line).await?.capture(call, &listen, &reading).await?;
    report.console = TextReport::of(&heard, "console", &session.host.settings);
    if args.line.port.is_some() {
        return Ok(verify::text_on(Wire::Port, &heard));
    }
    let received = verify::text_on(Wire::Console, &heard);
    // A follower would look at the core several times a second, and keep the probe from others.
    if !call.follows && verify::is_silence(&heard, &received) {
        return health::explain_silence(session, args.line.probe_serial.clone(), received, &mut report.silence).await;
    }
    Ok(received)
}
