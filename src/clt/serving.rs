//! Getting a GDB server onto a probe, and off it again.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use super::gdbserver::{GdbServer, LogCursor, ServerOptions};
use super::probe::StProbe;
use super::recording::Program;
use super::{GDB_SERVER, StTools, stlink_server};
use crate::base::locks::poll;
use crate::base::{Call, Detail, ErrorKind, Failure, locked};
use crate::engine::{ControlEntry, ControlRequest, Route, Sharing};

const LOG_FILE: &str = "gdbserver.log";
/// So that whoever has the probe after our death can let the server end first.
const PID_FILE: &str = "gdbserver.pid";
const PORT_STEP: usize = 4;
const PORT_TRIES: usize = 64;
const ORPHAN_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Serving {
    pub server: GdbServer,
    pub log: LogCursor,
    pub is_shared: bool,
    port: PortClaim,
}

/// Keeps other probes of this process off a pair of ports.
struct PortClaim(Arc<StTools>, u16);

impl PortClaim {
    fn take(st: &Arc<StTools>, port: u16) -> Option<Self> {
        let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        let usable = !locked(&st.gdb_ports).contains(&port) && is_free(port) && is_free(port + 1);
        (usable && locked(&st.gdb_ports).insert(port)).then(|| Self(st.clone(), port))
    }
}

impl Drop for PortClaim {
    fn drop(&mut self) {
        locked(&self.0.gdb_ports).remove(&self.1);
    }
}

/// Tries another port, another way in, or no sharing, where the server's complaint suggests that. Also returns
/// how the last try that may have reached the core entered.
pub(super) async fn start(
    probe: &mut StProbe,
    call: &Call,
    request: ControlRequest,
) -> (Option<ControlEntry>, Result<Serving, Failure>) {
    use ErrorKind::*;
    let (st, mut entry, mut entered) = (probe.st.clone(), request.entry, None);
    let can_share = stlink_server::program(&st.toolset.search_path).is_some();
    let mut is_shared = st.sharing_port().is_some() || (request.sharing == Sharing::Wanted && can_share);
    let mut ports = (st.settings.gdb_port..).step_by(PORT_STEP).take(PORT_TRIES);
    let server = loop {
        let Some(claim) = ports.find_map(|port| PortClaim::take(&st, port)) else {
            break Err(Failure::new(PortUnavailable, "no free pair of ports was found for the GDB server")
                .next("Set STLINK_MCP_GDB_PORT to the start of a free range."));
        };
        let share = match st.usb.share(call).await {
            Ok(share) => share,
            Err(failure) => break Err(failure),
        };
        let mut serving = match spawn(probe, request.route, entry, is_shared, claim) {
            Ok(serving) => serving,
            Err(failure) => break Err(failure),
        };
        let ready = call.answer_from(GDB_SERVER, st.settings.tool_timeout, serving.server.ready()).await.flatten();
        drop(share);
        let kind = ready.as_ref().err().map(|failure| failure.kind);
        if !matches!(kind, Some(NoProbe | NoStlinkServer | OldFirmware | ProbeBusy | SerialNotFound | ToolMissing)) {
            entered = Some(entry);
        }
        let Err(failure) = ready else { break Ok(serving) };
        let failure = failure.with(Detail::GdbServerOutput(serving.server.output()));
        serving.stop(call, Duration::ZERO).await;
        match failure.kind {
            PortUnavailable => {}
            NoStlinkServer if is_shared => is_shared = false,
            NotHalted | ApClosed if entry == ControlEntry::UnderReset => entry = ControlEntry::Reset,
            _ => break Err(failure),
        }
    };
    (entered, server)
}

fn spawn(
    probe: &mut StProbe,
    route: Route,
    entry: ControlEntry,
    is_shared: bool,
    port: PortClaim,
) -> Result<Serving, Failure> {
    let st = &probe.st;
    let (program, _) = st.tools.debugger()?;
    let options = ServerOptions {
        serial: &probe.serial,
        interface: route.interface,
        access_port: route.access_port,
        clock_khz: st.clock_khz(route),
        port: port.1,
        entry,
        log: probe.folder.join(LOG_FILE),
        shared: is_shared,
        programmer_folder: st.tools.programmer_folder(),
    };
    probe.started_daemon = is_shared && st.sharing_port().is_none();
    // The server finds its libraries from its own folder.
    let server = GdbServer::start(st.toolset.command(program, program.parent().unwrap_or(&st.tools.root)), &options)?;
    if let Some(group) = server.group() {
        let _ = std::fs::write(probe.folder.join(PID_FILE), group.id().to_string());
        locked(&st.own_daemons).extend(probe.started_daemon.then_some(group));
    }
    Ok(Serving { log: server.log_from_now(), server, is_shared, port })
}

/// A dead holder's server was signalled as it died. It is only waited for: its number may be another's by now.
pub(super) async fn wait_for_orphan(probe: &StProbe, call: &Call) -> Result<(), Failure> {
    let recorded = std::fs::read_to_string(probe.folder.join(PID_FILE)).ok().and_then(|text| text.parse::<u32>().ok());
    let Some(server) = recorded else { return Ok(()) };
    let has_ended = || {
        let command_line = std::fs::read(format!("/proc/{server}/cmdline")).unwrap_or_default();
        memchr::memmem::find(&command_line, probe.folder.as_os_str().as_encoded_bytes()).is_none().then_some(())
    };
    call.within(ORPHAN_WAIT, poll(has_ended)).await.map(drop)
}

impl Serving {
    pub fn port(&self) -> u16 {
        self.port.1
    }

    /// Leaves earlier stops out of what is read from the log.
    pub fn forget_halts(&mut self) {
        self.log = self.server.log_from_now();
    }

    /// Gives it `grace` to end by itself first.
    pub async fn stop(self, call: &Call, grace: Duration) {
        let Self { mut server, port, .. } = self;
        let st = port.0.clone();
        server.stop(grace).await;
        st.recorder.save(call, Program::GdbServer, &server.arguments, &server.whole_output());
        drop(port);
        st.stop_own_daemon().await;
    }
}
