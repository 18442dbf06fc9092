//! `serve` and `stop`: the daemon that owns the probes.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;

use serde_json::json;
use tokio::net::TcpListener;

use super::terminal;
use crate::base::settings::{Environment, Settings};
use crate::front::daemon::{self, Claim, Daemon};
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
    let host = toolbox.host().clone();
    let mut claim = Claim::take(&host.settings)?;
    let unusable = |error| format!("cannot listen on {listen}: {error}; choose another address with --listen");
    let listener = TcpListener::bind(listen).await.map_err(unusable)?;
    let bound = listener.local_addr().map_err(unusable)?;
    // A client sends its token to whoever has the port. One that outlasts this daemon must be useless to other users.
    let owner = mcp::owner_of(bound, None).filter(|_| !allow_remote);
    let token = if owner.is_some() { claim.lasting_token() } else { claim.passing_token() }?;
    let record = claim.publish(&host, environment, reachable(bound))?;

    let (url, token_file) = (format!("http://{}{MCP_PATH}", record.address), claim.token_file().display().to_string());
    if json {
        let greeting = json!({"url": url, "token_file": token_file, "pid": record.pid, "settings": record.settings});
        terminal::say(&greeting.to_string());
    } else {
        terminal::say(&format!("Serving MCP at {url}. The bearer token is in {token_file}."));
        if owner.is_none() {
            terminal::say("The token is new, and ends with this daemon.");
        }
        if !record.settings.is_empty() {
            terminal::say("Commands come here if they have the same settings:");
            record.settings.iter().for_each(|(name, value)| terminal::say(&format!("    {name}={value}")));
        }
    }
    let gate = Gate { token, owner, key: record.key, is_remote: allow_remote, names: allow_host };
    mcp::serve_http(toolbox, listener, gate).await;
    Ok(ExitCode::SUCCESS)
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
