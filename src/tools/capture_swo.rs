use std::time::Duration;

use super::arguments::invalid;
use super::params::{EXPECT, FAIL_ON, PROBE, SECONDS};
use super::{Call, Effect, Kind, Param, Tool, report, streams};
use crate::base::Failure;
use crate::probe::{Heard, Listen, Trace};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "capture_swo",
    description: "Read ITM text over SWO, with no halt. Leaves trace on and the SWO pin taken.",
    effect: Effect::Disturbs,
    params: &[
        Param::new("core_clock_hz", Kind::Integer { least: 1, most: 2_000_000_000 }, "The core's present clock.")
            .required(),
        Param::new("seconds", SECONDS, "Default 5."),
        Param::new("itm_port", Kind::Integer { least: 0, most: 31 }, ""),
        EXPECT,
        FAIL_ON,
        Param { about: "", ..streams::CURSOR },
        Param { about: "", ..streams::SAVE_TO },
        Param { about: "", ..PROBE },
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let core_hz = call.args.number("core_clock_hz").ok_or_else(|| invalid("core_clock_hz", "is required"))?;
    let trace = Trace { core_hz, port: call.args.number("itm_port").map_or(0, |port| port as u8) };
    let window = call.args.seconds("seconds").unwrap_or(Duration::from_secs(5));
    let listen = Listen { patterns: call.patterns(), window, settle: Duration::ZERO };
    let reading = streams::reading(&call)?;
    call.note("core_clock_hz", core_hz);
    call.note("itm_port", trace.port);
    call.note("seconds", window.as_secs_f64());
    call.note("trace_left_enabled", false);

    let mut lease = call.lease().await?;
    if let Some(heard) = lease.held_swo(trace.port, &listen, &reading)? {
        call.note("seconds", 0);
        show(&call, &heard);
        return Ok(verify::swo_received(&heard, trace, None, true));
    }
    let mut target = lease.reach(call.reach(false)).await?;
    let heard = target.capture_swo(trace, &listen, &reading).await?;
    show(&call, &heard);
    let is_silent = heard.text.is_empty() && heard.trouble.is_none();
    let look = match is_silent {
        true => match target.look().await {
            Ok(look) => Some(look),
            Err(failure) => {
                return Ok(Verdict::unchecked("nothing came over SWO, and the core cannot be read", failure));
            }
        },
        false => None,
    };
    call.journal().note_some("core", look.as_ref().map(report::core));
    Ok(verify::swo_received(&heard, trace, look.as_ref(), false))
}

fn show(call: &Call, heard: &Heard) {
    streams::report(call, "swo", heard);
    // Text that is garbled throughout has its note already.
    if verify::is_swo_garbled(&heard.text) && !verify::is_garbled(&heard.text) {
        call.note("swo_garbled_note", "Over a tenth of the characters are unreadable.");
    }
}
