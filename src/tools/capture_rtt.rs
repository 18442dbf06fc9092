use std::time::Duration;

use super::params::{ACCESS_PORT, EXPECT, FAIL_ON, INTERFACE, LIVE, PROBE, SECONDS};
use super::{Call, Effect, Kind, Param, Tool, health_report, rtt, streams};
use crate::base::Failure;
use crate::probe::{Form, Listen};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "capture_rtt",
    description: "Read SEGGER RTT or defmt logs. Finds the block by elf_path, address or a scan of RAM.",
    effect: Effect::Disturbs,
    params: &[
        Param::new("elf_path", Kind::Path, "Needed for defmt."),
        Param::new("address", Kind::Address, ""),
        rtt::CHANNEL,
        Param::new("seconds", SECONDS, "Default 5."),
        EXPECT,
        FAIL_ON,
        Param::new("keep_reading", Kind::Flag, "Poll between calls until release_probe."),
        LIVE,
        streams::CURSOR,
        Param { about: "", ..streams::MATCH },
        streams::FORMAT,
        streams::MAX_BYTES,
        Param { about: "", ..streams::SAVE_TO },
        Param { about: "", ..PROBE },
        Param { about: "", ..INTERFACE },
        Param { about: "", ..ACCESS_PORT },
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let (reading, channel) = (streams::reading(&call)?, rtt::channel(&call));
    let window = call.args.seconds("seconds").unwrap_or(Duration::from_secs(5));
    let listen = Listen { patterns: call.patterns(), window, settle: Duration::ZERO };
    let mut target = match rtt::attach(&call, channel, reading.view.form != Form::Hex).await? {
        Ok(target) => target,
        Err(other_program) => return Ok(other_program),
    };
    // A reader that goes on from a cursor has seen them.
    if reading.cursor.is_none_or(|cursor| cursor == 0) {
        call.note("channels", target.rtt_channels());
    }
    let received = target.capture_rtt(channel, &listen, &reading, call.args.flag("live") == Some(true)).await?;
    streams::report(&call, "rtt", &received.heard);
    call.note("keep_reading", target.keep_reading(channel, call.args.flag("keep_reading")));
    let verdict = verify::rtt_received(&received, channel);
    let is_silence = verify::is_silence(&received.heard, &verdict);
    if is_silence { health_report::explain_silence_at(&call, target, verdict).await } else { Ok(verdict) }
}
