//! The commands that set a machine or an agent up. None of them touches a board.

mod clients;
mod runners;
mod show;
mod skill;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use clap::builder::PossibleValuesParser;
use clap::{Subcommand, ValueEnum};

use self::clients::Client;
use self::runners::BuildTool;
use crate::base::settings::{self, Settings};
use crate::front::daemon::Backend;
use crate::front::mcp::GUIDE;
use crate::session::Host;
use crate::tools::{self, TOOLS, Toolbox};

const PROGRAM: &str = env!("CARGO_PKG_NAME");

#[derive(Subcommand)]
pub enum Setup {
    /// Print an entry for an MCP client or a build tool, a board file to fill in, or the settings in force
    Config { what: Topic },
    /// Teach an agent that has a shell to use the command line
    #[command(subcommand)]
    Skill(skill::Skill),
    /// Print the usage guide, for an AGENTS.md
    Guide,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Topic {
    #[value(alias = "claude")]
    ClaudeCode,
    Codex,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    #[value(alias = "gemini-cli")]
    Gemini,
    /// The runner for `cargo run` and `cargo test`
    Cargo,
    /// The emulator for CMake's tests
    #[value(alias = "cmake")]
    Ctest,
    /// The testing command for `pio test`
    Platformio,
    /// A hardware map of the probes that are attached
    Twister,
    /// A board file with every key, commented out
    Boards,
    /// Each setting, its value and where that comes from
    Show,
}

impl Setup {
    pub fn run(self, cli: clap::Command, as_json: bool, simulate: bool) -> Result<ExitCode, String> {
        let entry = |client| clients::entry(client, simulate);
        let text = match self {
            Self::Config { what: Topic::Show } => return show::run(as_json, simulate).map(|()| ExitCode::SUCCESS),
            Self::Config { what: Topic::ClaudeCode } => entry(Client::ClaudeCode)?,
            Self::Config { what: Topic::Cursor } => entry(Client::Cursor)?,
            Self::Config { what: Topic::Vscode } => entry(Client::VsCode)?,
            Self::Config { what: Topic::Gemini } => entry(Client::Gemini)?,
            _ if as_json => return Err("this command has no JSON form; leave out --json".into()),
            Self::Config { what: Topic::Codex } => entry(Client::Codex)?,
            Self::Config { what: Topic::Cargo } => runners::entry(BuildTool::Cargo, &own_path()?, simulate),
            Self::Config { what: Topic::Ctest } => runners::entry(BuildTool::Ctest, &own_path()?, simulate),
            Self::Config { what: Topic::Platformio } => runners::entry(BuildTool::Platformio, &own_path()?, simulate),
            Self::Config { what: Topic::Twister } => runners::hardware_map(&own_path()?, attached_probes(simulate)?)?,
            Self::Config { what: Topic::Boards } => include_str!("boards.toml").into(),
            Self::Skill(skill) => skill.run()?,
            Self::Guide => format!("## STM32 boards, through {PROGRAM}\n\n{GUIDE}"),
            Self::Completions { shell } => completions(cli, shell),
        };
        match std::io::stdout().write_all(text.as_bytes()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(format!("cannot print: {error}")),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

/// A program that was started from a desktop does not have the shell's PATH.
fn own_path() -> Result<String, String> {
    let program = std::env::current_exe().map_err(|error| format!("cannot tell where this program is: {error}"))?;
    program
        .into_os_string()
        .into_string()
        .map_err(|_| "this program's path is not Unicode, so no entry can hold it".into())
}

fn attached_probes(simulate: bool) -> Result<Vec<String>, String> {
    if simulate {
        return Err(
            "Twister's two commands must share one board; start `stlink-witness sim`, and use its settings".into()
        );
    }
    let host =
        Settings::from_environment(&settings::environment()).and_then(Host::new).map_err(|failure| failure.message)?;
    super::block_on(async {
        let backend = Backend::new(Toolbox::new(host));
        let call = Arc::new(backend.toolbox().new_call(super::call::CALLER));
        let listing = backend.call(tools::named("list_probes")?, Default::default(), call).await.into_json();
        backend.close().await;
        let probes = listing["probes"].as_array().into_iter().flatten();
        Ok(probes.filter_map(|probe| Some(probe["serial"].as_str()?.to_owned())).collect())
    })?
}

fn completions(cli: clap::Command, shell: clap_complete::Shell) -> String {
    // `call` itself takes any word, so that it can name the nearest tool.
    let offer_tools = |argument: clap::Arg| match argument.get_id().as_str() {
        "tool" => argument.value_parser(PossibleValuesParser::new(TOOLS.iter().map(|tool| tool.name))),
        _ => argument,
    };
    let mut cli = cli.mut_subcommand("call", |call| call.mut_args(offer_tools));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, PROGRAM, &mut script);
    // clap_complete 4.6 spells the hyphen of our name in two ways for bash, and then no subcommand matches.
    String::from_utf8_lossy(&script).replace(&PROGRAM.replace('-', "__subcmd__"), &PROGRAM.replace('-', "__"))
}
