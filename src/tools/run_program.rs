use std::time::Duration;

use tokio::time::Instant;

use super::arguments::LongSeconds;
use super::prelude::*;
use super::shared::{BoardArgs, load_elf};
use crate::base::Printed;
use crate::ops::inspect::in_background;
use crate::ops::run::{self, Job, Order, RunReport};
use crate::program::dump;
use crate::session::{Board, Recovery};

pub const TOOL: Tool = Tool {
    name: "run",
    description: "The command `run`.",
    effect: Effect::Destructive,
    body: body!(run: Args => RunReport),
};

arguments! {
    struct Args {
        elf_path: PathBuf,
        args: Option<String>,
        timeout: Option<LongSeconds>,
        wait: LongSeconds,
        dump_path: Option<PathBuf>,
        board: BoardArgs,
    }
}

const STALL_LIMIT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

async fn run(session: &Session, args: &Args, report: &mut RunReport) -> Result<Verdict, Failure> {
    if let Some(path) = args.dump_path.clone() {
        in_background(move || dump::holds_dump(&path)).await?;
    }
    let order = Order {
        path: args.elf_path.clone(),
        arguments: args.args.clone().unwrap_or_default(),
        time_limit: args.timeout.map(|seconds| seconds.0),
        stall_limit: args.timeout.is_none().then_some(STALL_LIMIT),
        needs_tests: false,
        dump_path: args.dump_path.clone(),
    };
    let job = Job::new(order, load_elf(&args.elf_path).await?).await?;
    match job.list(&session.call).await {
        Some(listed) => Ok(listed),
        None => run::run(connect_when_free(session, args).await?, &job, report).await,
    }
}

/// `ctest -j` starts several runners at once.
async fn connect_when_free(session: &Session, args: &Args) -> Result<Board, Failure> {
    let (end, mut has_said) = (Instant::now() + args.wait.0, false);
    loop {
        session.call.renew();
        match args.board.connect(session, Recovery::Reset).await {
            Err(busy) if busy.kind == ErrorKind::ProbeBusy && Instant::now() < end => {
                if !std::mem::replace(&mut has_said, true) {
                    session.call.print(Printed::Note(format!("waiting, as {}", busy.message))).await;
                }
                session.tidy().await;
                session.call.pause(RETRY_PAUSE).await?;
            }
            outcome => {
                session.call.renew();
                return outcome;
            }
        }
    }
}
