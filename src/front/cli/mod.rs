//! The command line. With no arguments, the binary serves MCP on stdio.

mod backups;
mod call;
mod check;
#[cfg(all(unix, feature = "sim"))]
mod demo;
mod monitor;
mod paths;
mod readable;
mod row;
mod run;
mod selftest;
mod serve;
mod setup;
mod signals;
mod simulation;
mod terminal;
mod test;
mod tool_help;
mod twister;
mod watch;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};

use self::simulation::Simulation;
use crate::base::settings::{self, Settings};
use crate::front::daemon::Backend;
use crate::front::mcp;
use crate::session::Host;
use crate::tools::{TOOLS, Toolbox};

/// The exit code for a bad setting or bad usage.
const BAD_USAGE: u8 = 2;

/// Program, run and inspect STM32 boards through ST's tools, reporting success only on evidence.
///
/// With no arguments, serves the Model Context Protocol on standard input and output.
#[derive(Parser)]
#[command(name = "stlink-witness", display_name = mcp::SERVER_NAME, version = crate::base::VERSION)]
struct Cli {
    /// Report the settings, ST's tools, the probes and their serial ports, then exit
    #[arg(long)]
    check: bool,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// Use a virtual STM32F407 in place of real boards
    #[arg(long, global = true)]
    simulate: bool,
    #[command(flatten)]
    twister: twister::Flags,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run one tool and print its result. Exits 0 for verified, 1 for failed, 3 for unverified
    Call(call::Options),
    /// Flash or load a program, run it, and show its output. Ends at its test summary, exit or crash
    Run(run::Options),
    /// Run the cases of a plan and write JUnit XML. Exits 0 only if every case held
    Test(test::Options),
    /// Check that ST's tools behave on your board as this program assumes. Never writes flash
    Selftest(selftest::Options),
    /// Follow the serial console or RTT, and send each line that is typed
    Monitor(monitor::Options),
    /// Print a link to a page that shows what an agent does to each board, and can pause it
    Watch(watch::Options),
    /// Flash and start a Zephyr build folder, as Twister's --flash-command
    Flash(twister::Flags),
    /// Pass on the board's text and nothing else, as Twister's --device-serial-pty
    TwisterConsole(monitor::Options),
    /// Serve MCP. With --http, as a daemon that other clients and commands go through
    Serve(serve::Options),
    /// End the daemon, which lets go of every probe
    Stop,
    /// List the flash backups, with date, part and ranges
    Backups,
    /// Show the idea on a virtual board. Needs no hardware and none of ST's tools
    #[cfg(all(unix, feature = "sim"))]
    Demo,
    /// Run virtual boards, and print the settings that lead to them
    #[cfg(all(unix, feature = "sim"))]
    Sim(stlink_witness_sim::Options),
    #[command(flatten)]
    Setup(setup::Setup),
}

pub fn main() -> ExitCode {
    #[cfg(all(unix, feature = "sim"))]
    if let Some(code) = stlink_witness_sim::run_if_stand_in() {
        return code;
    }
    let cli = Cli::try_parse().unwrap_or_else(|error| with_likely_command(error).exit());
    let misuse = match &cli.command {
        Some(_) if cli.check => Some("--check takes no subcommand"),
        Some(Command::Flash(_)) => None,
        Some(_) if cli.twister.build_dir.is_some() || cli.twister.board_id.is_some() => {
            Some("--build-dir and --board-id go only with `flash`")
        }
        None if cli.twister.board_id.is_some() && cli.twister.build_dir.is_none() => {
            Some("--board-id needs --build-dir")
        }
        None if cli.json && !cli.check => Some("--json goes with a command, or with --check"),
        _ => None,
    };
    if let Some(misuse) = misuse {
        Cli::command().error(ErrorKind::ArgumentConflict, misuse).exit();
    }
    run(cli).unwrap_or_else(|problem| {
        terminal::complain(&problem);
        ExitCode::from(BAD_USAGE)
    })
}

/// Clap's own tips know nothing of the tools.
fn with_likely_command(mut error: clap::Error) -> clap::Error {
    let words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let words: Vec<&str> = words.iter().map(String::as_str).filter(|word| !word.starts_with('-')).collect();
    let meant = match (error.kind(), &words[..]) {
        (ErrorKind::InvalidSubcommand, ["check", ..]) => "--check".to_owned(),
        (ErrorKind::InvalidSubcommand, [tool, ..]) if TOOLS.iter().any(|it| it.name == *tool) => format!("call {tool}"),
        (ErrorKind::UnknownArgument, ["flash", _, ..]) => "call flash_firmware image_path=FILE start=true".to_owned(),
        _ => return error,
    };
    error.remove(ContextKind::SuggestedSubcommand);
    let tip = format!("you may mean `stlink-witness {meant}`");
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

fn run(cli: Cli) -> Result<ExitCode, String> {
    match cli.command {
        Some(Command::Setup(setup)) => return setup.run(Cli::command(), cli.json, cli.simulate),
        #[cfg(all(unix, feature = "sim"))]
        Some(Command::Sim(options)) => {
            let folders = [
                ("--dir", Some(&options.dir)),
                ("--svd", options.svd.as_ref()),
                ("--devicedb", options.devicedb.as_ref()),
            ];
            for (flag, folder) in folders {
                folder.map(|folder| paths::admit(flag, folder)).transpose()?;
            }
            return stlink_witness_sim::serve(&options).map(|()| ExitCode::SUCCESS).map_err(|error| error.to_string());
        }
        #[cfg(all(unix, feature = "sim"))]
        Some(Command::Demo) => return block_on(demo::run())?,
        Some(Command::Test(options)) => return test::run(&options, cli.simulate, cli.json),
        Some(Command::Call(options)) if options.help => return tool_help::print(options.tool.as_deref()),
        _ => {}
    }
    let simulation = cli.simulate.then(Simulation::start).transpose()?;
    let mut environment = settings::environment();
    environment.extend(simulation.iter().flat_map(Simulation::environment));
    if let Some(Command::Selftest(options)) = &cli.command {
        return selftest::run(options, &environment, cli.json);
    }
    let settings = Settings::from_environment(&environment);
    // With no host, so that a mistake in the board file cannot keep a daemon alive.
    if let Some(Command::Stop) = cli.command {
        return block_on(serve::stop(&settings.map_err(|failure| failure.message)?, cli.json));
    }
    if let Some(Command::Backups) = cli.command {
        return Ok(backups::run(&settings.map_err(|failure| failure.message)?, cli.json));
    }
    let host = settings.and_then(Host::new).map_err(|failure| failure.message);
    if cli.check {
        return block_on(check::run(host, &environment, cli.json))?;
    }
    let toolbox = Toolbox::new(host?);
    block_on(async {
        signals::close_on_signal(toolbox.host());
        match cli.command {
            Some(Command::Call(options)) => call::run(&Backend::new(toolbox), &options, cli.json).await,
            Some(Command::Run(options)) => run::run(&Backend::new(toolbox), &options, cli.json, cli.simulate).await,
            Some(Command::Flash(flags)) => twister::flash(&Backend::new(toolbox), flags.or(cli.twister)).await,
            None if cli.twister.build_dir.is_some() => twister::flash(&Backend::new(toolbox), cli.twister).await,
            Some(Command::TwisterConsole(options)) => twister::console(&Backend::new(toolbox), options).await,
            Some(Command::Monitor(options)) => monitor::run(&Backend::new(toolbox), options).await,
            Some(Command::Watch(options)) => watch::run(toolbox, options, &environment, cli.json).await,
            Some(Command::Serve(options)) => serve::run(toolbox, options, &environment, cli.json).await,
            _ => {
                mcp::serve_stdio(toolbox).await;
                Ok(ExitCode::SUCCESS)
            }
        }
    })?
}

/// One thread is enough, as the time goes to other processes. Children die with the thread that
/// spawned them, so there must not be more.
fn block_on<T>(work: impl Future<Output = T>) -> Result<T, String> {
    share_one_heap();
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
    let outcome = runtime.block_on(work);
    // A pending read of standard input would block an orderly shutdown for ever.
    runtime.shutdown_background();
    Ok(outcome)
}

/// glibc would give each thread that parses a file a heap of its own, and keep about 1 MiB in every one.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "no crate of ours wraps mallopt")]
fn share_one_heap() {
    // SAFETY: it takes no pointer, and only limits the heaps that are made from now on.
    unsafe { nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn share_one_heap() {}
