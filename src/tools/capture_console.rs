use std::time::Duration;

use super::params::{EXPECT, FAIL_ON, PROBE, SECONDS};
use super::serial_line::{self, BAUD, FRAMING, PORT};
use super::streams::{self, CURSOR, FORMAT, MATCH, MAX_BYTES, SAVE_TO};
use super::{Call, Effect, Kind, Param, Tool, health_report, report};
use crate::base::Failure;
use crate::probe::{LEVELS, Listen};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "capture_console",
    description: "Read a serial console; never halts. With no cursor: what has arrived since the last start and is \
                  in no earlier result, boot text included. On silence, reports a fault or dead end.",
    effect: Effect::ReadOnly,
    params: &[
        Param::new("seconds", SECONDS, "How long to listen. Default 5."),
        EXPECT,
        FAIL_ON,
        CURSOR,
        MATCH,
        Param::new("level", Kind::Choice(LEVELS), "Least Zephyr log level."),
        Param::new("module", Kind::Text, "Zephyr log module."),
        FORMAT,
        MAX_BYTES,
        SAVE_TO,
        PORT,
        BAUD,
        FRAMING,
        PROBE,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let window = call.args.seconds("seconds").unwrap_or(Duration::from_secs(5));
    call.note("seconds", window.as_secs_f64());
    let listen = Listen { patterns: call.patterns(), window, settle: Duration::ZERO };
    let reading = streams::reading(&call)?;
    // What "since the last start" means depends on the calls ahead of this one.
    let line = serial_line::open(&call, reading.cursor.is_none()).await?;
    let heard = line.capture(&call.errand, &listen, &reading).await?;
    report::console(&call, &heard);
    if call.args.has("port") {
        return Ok(verify::text_on("this port", &heard));
    }
    let received = verify::text_received(&heard);
    // A follower would look at the core several times a second, and keep the probe from others.
    if !call.errand.follows && verify::is_silence(&heard, &received) {
        health_report::explain_silence(&call, received).await
    } else {
        Ok(received)
    }
}
