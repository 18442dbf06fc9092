use std::time::Duration;

use super::params::{EXPECT, PROBE, SECONDS};
use super::{Call, Effect, Param, Tool, report, streams};
use crate::base::Failure;
use crate::probe::Listen;
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "capture_console",
    description: "Read the probe's serial console without touching the core. Includes what has arrived since the last start \
                  and is in no earlier result, so boot text is not lost.",
    effect: Effect::ReadOnly,
    params: &[
        Param::new("seconds", SECONDS, "How long to listen. Default 5."),
        EXPECT,
        streams::CURSOR,
        streams::MATCH,
        streams::FORMAT,
        streams::MAX_BYTES,
        streams::SAVE_TO,
        PROBE,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let window = call.args.seconds("seconds").unwrap_or(Duration::from_secs(5));
    call.note("seconds", window.as_secs_f64());
    let listen = Listen { expect: call.args.pattern("expect"), window, settle: Duration::ZERO };
    let heard = call.lease().await?.capture(&listen, &streams::reading(&call)?).await?;
    report::console(&call, &heard);
    Ok(verify::text_received(&heard))
}
