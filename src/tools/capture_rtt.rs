use std::time::Duration;

use serde_json::Value;

use super::arguments::{Address, Within};
use super::prelude::*;
use super::shared::{BoardArgs, PatternArgs, RunningElf, ViewArgs};
use crate::ops;
use crate::ops::health::{self, SilenceReport};
use crate::ops::inspect::Naming;
use crate::reports::{LiveReport, TextReport};
use crate::session::rtt;
use crate::streams::Filter;

pub const TOOL: Tool = Tool {
    name: "capture_rtt",
    description: "Read SEGGER RTT or defmt logs. Finds the block by elf_path, address or a scan of RAM.",
    effect: Effect::Disturbs,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// Default: the last one.
        elf_path: RunningElf,
        /// Of the block.
        address: Option<Address>,
        /// Default 0.
        channel: Option<Within<0, 31>>,
        /// Default 5.
        seconds: Option<Duration>,
        patterns: PatternArgs,
        /// Poll between calls; on with OpenOCD.
        keep_reading: Option<bool>,
        /// ST: faster; halts once, and a lockup gets reset.
        live: bool,
        view: ViewArgs,
        board: BoardArgs,
    }
}

report! {
    struct Report {
        rtt: TextReport,
        /// The block's channels, unless the call reads on from a cursor.
        channels: Vec<Value>,
        /// The channel is being read between calls.
        keep_reading: bool,
        live: LiveReport,
        silence: SilenceReport,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let (listen, reading) = (args.patterns.listen(args.seconds), args.view.reading(&session.call, Filter::default())?);
    let (channel, address) = (args.channel.map_or(0, |channel| channel.0 as usize), args.address.map(|at| at.0));
    let program = args.elf_path.if_useful(session, ops::rtt::gains_from).await?;
    ops::rtt::check_findable(program.as_deref(), address)?;
    let mut inspector = args.board.inspect(session, program, Naming::USUAL).await?;
    if let Some(other_program) = ops::rtt::attach(&mut inspector, address, channel, reading.view.form).await? {
        return Ok(other_program);
    }
    let (identified, board, mut opening) = (inspector.target.ledger().now(), &mut inspector.target, None);
    // A reader that goes on from a cursor has seen them.
    if reading.cursor.is_none_or(|cursor| cursor == 0) {
        report.channels = rtt::channels(board);
    }
    let received = rtt::capture(board, channel, &listen, &reading, args.live.then_some(&mut opening)).await;
    report.live = opening.as_ref().map(LiveReport::of).unwrap_or_default();
    let received = received?;
    report.rtt = TextReport::of(&received.heard, "rtt", &session.host.settings);
    report.keep_reading = rtt::keep_reading(board, channel, args.keep_reading);
    let verdict = verify::rtt_received(&received, channel);
    if verify::is_silence(&received.heard, &verdict) {
        return health::explain_silence_at(inspector.target, verdict, &mut report.silence).await;
    }
    ops::rtt::unless_replaced(&mut inspector, identified, channel, verdict).await
}
