//! Where a client's calls run: in this process, or in the daemon.

use std::sync::{Arc, Mutex};

use serde_json::{Map, Value};

use super::wire::Order;
use super::{Daemon, Record, link};
use crate::base::Call;
use crate::base::{ErrorKind, Failure, locked, printable};
use crate::tools::{Outcome, Tool, Toolbox};

#[derive(Clone)]
enum Route {
    Here,
    /// That daemon or nothing, as cursors and holds mean nothing to another process.
    Through(Record),
    /// Chosen for each call.
    Either,
}

#[derive(Clone)]
pub struct Backend {
    toolbox: Toolbox,
    route: Route,
    last_warning: Arc<Mutex<String>>,
}

impl Backend {
    /// For a command: through the daemon that runs now with the same settings, or else here.
    pub fn new(toolbox: Toolbox) -> Self {
        let alone = Self::alone(toolbox);
        Self { route: alone.usable_daemon().map_or(Route::Here, |daemon| Route::Through(daemon.record)), ..alone }
    }

    /// For a server, which may outlast one daemon and see the next start.
    pub fn following(toolbox: Toolbox) -> Self {
        Self { route: Route::Either, ..Self::alone(toolbox) }
    }

    pub fn alone(toolbox: Toolbox) -> Self {
        Self { toolbox, route: Route::Here, last_warning: Arc::default() }
    }

    /// For finding tools and making calls.
    pub fn toolbox(&self) -> &Toolbox {
        &self.toolbox
    }

    pub async fn call(&self, tool: &'static Tool, arguments: Map<String, Value>, call: Arc<Call>) -> Outcome {
        self.dispatch(tool, arguments, call, false).await
    }

    /// A call that is repeated to follow a stream. The daemon leaves it out of its log.
    pub async fn poll(&self, tool: &'static Tool, arguments: Map<String, Value>, call: Arc<Call>) -> Outcome {
        self.dispatch(tool, arguments, call, true).await
    }

    /// Cancels this process's calls and lets go of the probes that it has itself.
    pub async fn close(&self) {
        self.toolbox.close().await;
    }

    async fn dispatch(
        &self,
        tool: &'static Tool,
        arguments: Map<String, Value>,
        call: Arc<Call>,
        is_poll: bool,
    ) -> Outcome {
        let is_simulated = || self.toolbox.host().is_simulated();
        match self.choose() {
            Ok(None) => self.toolbox.call(tool, arguments, call).await,
            Ok(Some(daemon)) => {
                let caller = format!("{} (process {})", call.caller, std::process::id());
                // A server lives as long as its client. Commands come and go, and count as one client.
                let client = match self.route {
                    Route::Either => format!("{} (process {})", call.client, std::process::id()),
                    _ => call.client.clone(),
                };
                let order = Order { caller, client, tool: tool.name.into(), arguments, is_poll, follows: call.follows };
                link::call(&daemon, &order, &call, is_simulated).await
            }
            Err(failure) => Outcome::refused(failure, is_simulated()),
        }
    }

    /// The daemon is looked for each time, so that its token goes to no later owner of its port.
    fn choose(&self) -> Result<Option<Daemon>, Failure> {
        match &self.route {
            Route::Here => Ok(None),
            Route::Through(record) => match Daemon::find(&self.toolbox.host().settings) {
                Ok(Some(daemon)) if daemon.record == *record => Ok(Some(daemon)),
                _ => Err(Failure::new(ErrorKind::NoDaemon, format!("the daemon (process {}) has ended", record.pid))
                    .next("Run this command again.")),
            },
            // The daemon could neither use nor release what this process has.
            Route::Either => Ok(self.usable_daemon().filter(|_| {
                let is_engaged = self.toolbox.host().is_engaged();
                if is_engaged {
                    self.warn("a daemon is running, but this server has a probe or port until release_probe");
                }
                !is_engaged
            })),
        }
    }

    fn usable_daemon(&self) -> Option<Daemon> {
        let host = self.toolbox.host();
        let daemon = Daemon::find(&host.settings).inspect_err(|problem| self.warn(problem)).ok()??;
        daemon.difference(host).inspect(|difference| self.warn(difference)).is_none().then_some(daemon)
    }

    fn warn(&self, why: &str) {
        use std::io::Write;
        if std::mem::replace(&mut *locked(&self.last_warning), why.to_owned()) != why {
            let _ = writeln!(std::io::stderr(), "stlink-mcp: working alone: {}", printable(why));
        }
    }
}
