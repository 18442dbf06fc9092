use std::path::Path;
use std::time::Duration;

use super::arguments::{LongSeconds, one_of};
use super::prelude::*;
use super::shared::{BoardArgs, load_elf};
use crate::ops::run::{self, Job, Order, RunReport, twister};
use crate::session::Recovery;

pub const TOOL: Tool = Tool {
    name: "run_tests",
    description: "Flash or load unit tests (Unity, CppUTest, GoogleTest, ztest, defmt-test, embedded-test) and run them. \
                  Gives counts and each failure's line; a crash or hang names its test.",
    effect: Effect::Destructive,
    body: body!(run: Args => RunReport),
};

arguments! {
    struct Args {
        /// The test program.
        elf_path: Option<PathBuf>,
        /// Its command line.
        args: Option<String>,
        /// Default: 30 for each test.
        seconds: Option<LongSeconds>,
        /// Or a folder for Twister, if allowed.
        test_path: Option<PathBuf>,
        /// Its Zephyr board.
        platform: Option<String>,
        board: BoardArgs,
    }
}

const STALL_LIMIT: Duration = Duration::from_secs(30);
/// For a program that prints results for ever, and for Twister's builds.
const WHOLE_LIMIT: Duration = Duration::from_secs(30 * 60);

async fn run(session: &Session, args: &Args, report: &mut RunReport) -> Result<Verdict, Failure> {
    let limit = args.seconds.map_or(WHOLE_LIMIT, |seconds| seconds.0);
    let path = match (&args.elf_path, &args.test_path) {
        (None, Some(tests)) => return by_twister(session, args, tests, limit, report).await,
        (Some(_), None) if args.platform.is_some() => return Err(invalid("platform", "is only for `test_path`")),
        (Some(path), None) => path.clone(),
        _ => return Err(one_of(&["elf_path", "test_path"])),
    };
    let program = load_elf(&path).await?;
    let order = Order {
        path,
        arguments: args.args.clone().unwrap_or_default(),
        time_limit: Some(limit),
        stall_limit: args.seconds.is_none().then_some(STALL_LIMIT),
        needs_tests: true,
        dump_path: None,
    };
    let job = Job::new(order, program).await?;
    run::run(args.board.connect(session, Recovery::Reset).await?, &job, report).await
}

async fn by_twister(
    session: &Session,
    args: &Args,
    tests: &Path,
    limit: Duration,
    report: &mut RunReport,
) -> Result<Verdict, Failure> {
    if !session.host.settings.allows("twister") {
        return Err(Failure::new(
            ErrorKind::NotAllowed,
            "running Twister is turned off, as it runs a folder's build scripts",
        )
        .next("Only the person who configures this server can turn it on, with STLINK_MCP_ALLOW=twister."));
    }
    let platform = args.platform.as_deref().ok_or_else(|| {
        invalid("platform", "is needed with `test_path`")
            .next("Give Zephyr's name for the board, such as nucleo_f401re.")
    })?;
    if args.args.is_some() {
        return Err(
            invalid("args", "is only for `elf_path`").next("Give the folder of just those tests that are to run.")
        );
    }
    if !tests.is_dir() {
        return Err(invalid("test_path", format!("is no folder: {}", tests.display())));
    }
    // Twister's commands take their own turns at the probe.
    let serial = args.board.probe(session).await?.serial().clone();
    session.tidy().await;
    twister::run(session, &serial, tests, platform, limit, report).await
}
