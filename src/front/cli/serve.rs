//! `serve` and `stop`: the daemon that owns the probes.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;

use serde_json::json;
use tokio::net::TcpListener;

use super::terminal;
use crate::base::settings::{Environment, Settings};
use crate::front::daemon::{self, Claim, Daemon, Record};
use crate::front::mcp::{self, Gate, MCP_PATH};
use crate::tools::Toolbox;

#[derive(clap::Args)]
pub struct Options {
    /// Serve many clients over HTTP, in place of one on standard input and output
    #[arg(long)]
    http: bool,
    /// Where to listen. Port 0 takes a free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7185", requires = "http")]
    listen: SocketAddr,
    /// Allow an address that other machines can reach. Nothing is encrypted, the token included
    #[arg(long, requires = "http")]
    allow_remote: bool,
    /// A host name by which clients reach this machine. May be repeated
    #[arg(long, value_name = "NAME", requires = "allow_remote")]
    allow_host: Vec<String>,
}

pub async fn run(
    toolbox: Toolbox,
    options: Options,
    environment: &Environment,
    json: bool,
) -> Result<ExitCode, String> {
    if !options.http {
        mcp::serve_stdio(toolbox).await;
        return Ok(ExitCode::SUCCESS);
    }
    let Options { listen, allow_remote, allow_host, .. } = options;
    if !listen.ip().to_canonical().is_loopback() && !allow_remote {
        return Err(format!("{listen} is not a loopback address; add --allow-remote to let other machines in"));
    }
    let started = Started::new(toolbox, environment, listen, allow_remote, allow_host).await?;
    let (record, token_file) = (&started.record, started.claim.token_file().display().to_string());
    let url = format!("http://{}{MCP_PATH}", record.address);
    if json {
        let greeting = json!({"url": url, "token_file": token_file, "pid": record.pid, "settings": record.settings});
        terminal::say(&greeting.to_string());
    } else {
        terminal::say(&format!("Serving MCP at {url}. The bearer token is in {token_file}."));
        if started.gate.owner.is_none() {
            terminal::say("The token is new, and ends with this daemon.");
        }
        say_settings("Commands come here if they have the same settings:", &record.settings);
    }
    started.serve().await;
    Ok(ExitCode::SUCCESS)
}

pub fn say_settings(heading: &str, settings: &Environment) {
    if !settings.is_empty() {
        terminal::say(heading);
        settings.iter().for_each(|(name, value)| terminal::say(&format!("    {name}={value}")));
    }
}

/// A daemon that clients can find and connect to, and that has yet to answer them.
pub struct Started {
    pub record: Record,
    toolbox: Toolbox,
    claim: Claim,
    listener: TcpListener,
    gate: Gate,
}

impl Started {
    pub async fn new(
        toolbox: Toolbox,
        environment: &Environment,
        listen: SocketAddr,
        is_remote: bool,
        names: Vec<String>,
    ) -> Result<Self, String> {
        let mut claim = Claim::take(&toolbox.host().settings)?;
        let unusable = |error| format!("cannot listen on {listen}: {error}; choose another address with --listen");
        let listener = TcpListener::bind(listen).await.map_err(unusable)?;
        let bound = listener.local_addr().map_err(unusable)?;
        // A client sends its token to whoever has the port. One that outlasts this daemon must be useless to other users.
        let owner = mcp::owner_of(bound, None).filter(|_| !is_remote);
        let token = if owner.is_some() { claim.lasting_token() } else { claim.passing_token() }?;
        let record = claim.publish(toolbox.host(), environment, reachable(bound))?;
        let gate = Gate { token, owner, key: record.key.clone(), is_remote, names };
        Ok(Self { record, toolbox, claim, listener, gate })
    }

    pub async fn serve(self) {
        mcp::serve_http(self.toolbox, self.listener, self.gate).await;
        drop(self.claim);
    }
}

/// Not every system can connect to the address that stands for all of its own.
fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound {
        _ if !bound.ip().is_unspecified() => bound,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
    }
}

/// Ends the daemon of this state folder, whatever its other settings are.
pub async fn stop(settings: &Settings, json: bool) -> ExitCode {
    let stopping = async {
        let Some(daemon) = Daemon::find(settings)? else { return Ok(None) };
        daemon::stop(&daemon, settings).await.map(|()| Some(daemon.record.pid))
    };
    match stopping.await {
        Ok(pid) if json => terminal::print_json(&json!({"stopped": pid.is_some(), "pid": pid})),
        Ok(Some(pid)) => terminal::say(&format!("The daemon (process {pid}) has ended.")),
        Ok(None) => terminal::say("No daemon is running."),
        Err(problem) => {
            terminal::complain(&problem);
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
