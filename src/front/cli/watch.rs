//! `watch`: a link to the daemon's page. With no daemon, this process becomes one.

use std::net::SocketAddr;
use std::process::ExitCode;

use serde_json::json;

use super::serve::{Started, say_settings};
use super::terminal;
use crate::base::VERSION;
use crate::base::settings::Environment;
use crate::front::daemon::{self, Daemon, Record};
use crate::front::page;
use crate::tools::Toolbox;

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen, if no daemon is running. Port 0 takes a free one
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

pub async fn run(
    toolbox: Toolbox,
    options: Options,
    environment: &Environment,
    json: bool,
) -> Result<ExitCode, String> {
    let (host, listen) = (toolbox.host().clone(), options.listen);
    if !listen.ip().to_canonical().is_loopback() {
        return Err(format!("{listen} is not a loopback address; reach the page from elsewhere by an SSH tunnel"));
    }
    if let Some(daemon) = Daemon::find(&host.settings)? {
        let Record { pid, version, .. } = &daemon.record;
        print_link(&daemon, json).await.map_err(|problem| match version == VERSION {
            true => problem,
            false => {
                format!("the daemon (process {pid}) is version {version}; run `stlink-witness stop`, and this again")
            }
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    let started = Started::new(toolbox, environment, listen, false, Vec::new()).await?;
    let daemon = Daemon { record: started.record.clone() };
    let greeting = async {
        print_link(&daemon, json).await.inspect_err(|_| host.closing.cancel())?;
        if !json {
            terminal::say(
                "This command is now the daemon, and serves the page until Ctrl-C. Run it again for a new link.",
            );
            if environment.contains_key("STLINK_MCP_STATE_DIR") {
                say_settings(
                    "The page shows agents that have this state folder. The settings here are:",
                    &daemon.record.settings,
                );
            }
        }
        Ok(ExitCode::SUCCESS)
    };
    tokio::join!(started.serve(), greeting).1
}

async fn print_link(daemon: &Daemon, json: bool) -> Result<(), String> {
    let Record { address, pid, settings, .. } = &daemon.record;
    // A browser sends what follows `#` to no server or proxy, and a preview of the link does not use it up.
    let url = format!("http://{address}{}#{}", page::PATH, daemon::page_code(daemon).await?);
    if json {
        terminal::say(&json!({"url": url, "pid": pid, "settings": settings}).to_string());
    } else {
        let minutes = page::CODE_LIFE.as_secs() / 60;
        terminal::say(&format!("Open this link in a browser. It works once, within {minutes} minutes:"));
        terminal::say(&format!("    {url}"));
    }
    Ok(())
}
