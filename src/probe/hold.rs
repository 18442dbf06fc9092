//! A GDB server on a probe, with the GDB that keeps it alive.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::arming::Armed;
use super::control::Control;
use super::live::Live;
use super::locks::poll;
use super::{Errand, Lease, Sealed, Seen, Station, Target};
use crate::base::{ErrorKind, Failure, Interface, ProbeSerial, locked};
use crate::clt::gdb::{Entry, Gdb, GdbServer, ServerOptions};
use crate::clt::recording::Program;
use crate::clt::stlink_server;
use crate::cortexm::CoreState;

const LOG_FILE: &str = "gdbserver.log";
const PORT_STEP: usize = 4;
const PORT_TRIES: usize = 64;
const EXIT_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Hold {
    pub gdb: Gdb,
    pub server: GdbServer,
    pub control: Control,
    pub armed: Armed,
    pub live: Option<Live>,
    pub interface: Interface,
    /// The programmer can connect beside it.
    pub shared: bool,
    /// It stays when the call that started it ends.
    pub kept: bool,
    connected: bool,
    port: PortClaim,
}

impl Hold {
    pub fn port(&self) -> u16 {
        self.port.1
    }

    pub fn has_ended(&mut self) -> bool {
        self.server.has_ended()
    }

    pub fn quoted_in(&self, failure: Failure) -> Failure {
        failure.with("gdb_output", self.gdb.output()).with("gdb_server_output", self.server.output())
    }
}

/// Keeps other probes of this process off a pair of ports.
struct PortClaim(Arc<Mutex<BTreeSet<u16>>>, u16);

impl PortClaim {
    fn take(claimed: &Arc<Mutex<BTreeSet<u16>>>, port: u16) -> Option<Self> {
        let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        let usable = !locked(claimed).contains(&port) && is_free(port) && is_free(port + 1);
        (usable && locked(claimed).insert(port)).then(|| Self(claimed.clone(), port))
    }
}

impl Drop for PortClaim {
    fn drop(&mut self) {
        locked(&self.0).remove(&self.1);
    }
}

/// A probe that this process no longer has anything open on.
#[derive(Debug, Clone)]
pub struct Released {
    pub serial: ProbeSerial,
    /// Whose GDB server was stopped, if there was one.
    pub held_by: Option<String>,
    pub core_after: Option<CoreState>,
    pub console_closed: bool,
    pub rtt_stopped: bool,
    pub dbgmcu: super::TakenBack,
    pub(super) _sealed: Sealed,
}

impl Target {
    pub fn is_held(&mut self) -> bool {
        self.state().hold.is_some()
    }

    pub(super) fn hold(&mut self) -> Result<&mut Hold, Failure> {
        self.state().hold.as_mut().ok_or_else(|| Failure::new(ErrorKind::Internal, "no GDB server is running"))
    }

    /// Starts a server, which resets and halts the target, and connects GDB to it.
    pub(super) async fn open_hold(&mut self, share: bool) -> Result<(), Failure> {
        // Sleeping firmware lets nothing in without a reset, and the N6 nothing with one.
        let entry = if self.identity.part.boot_pins.is_none() { Entry::UnderReset } else { Entry::Reset };
        self.open_hold_by(entry, share).await
    }

    pub(super) async fn open_hold_by(&mut self, mut entry: Entry, share: bool) -> Result<(), Failure> {
        self.station.install()?.tools.debugger()?;
        self.release_first().await;
        let station = self.station.clone();
        let can_share = station.install()?.stlink_server().is_some();
        let mut shared = station.sharing_port().is_some() || (share && can_share);
        let mut ports = (station.settings.gdb_port..).step_by(PORT_STEP).take(PORT_TRIES);
        loop {
            let claim = ports.find_map(|port| PortClaim::take(&station.gdb_ports, port)).ok_or_else(|| {
                Failure::new(ErrorKind::PortUnavailable, "no free pair of ports was found for the GDB server")
                    .next("Set STLINK_MCP_GDB_PORT to the start of a free range.")
            })?;
            let mut failure = self.start_hold(claim, entry, shared).await.err();
            if let Some(hold) = self.state().hold.as_ref().filter(|_| failure.is_some()) {
                failure = failure.map(|failure| hold.quoted_in(failure));
                self.drop_hold().await;
            }
            // Not sooner: a server that was given up on may reset the target until it has ended.
            if entry != Entry::Attach && self.journal().entries().reset != Seen::No {
                self.note_own_reset();
            }
            let Some(failure) = failure else { return Ok(()) };
            match failure.kind {
                ErrorKind::PortUnavailable => {}
                ErrorKind::NoStlinkServer if shared => shared = false,
                ErrorKind::NotHalted | ErrorKind::ApClosed if entry == Entry::UnderReset => entry = Entry::Reset,
                _ => return Err(failure),
            }
        }
    }

    async fn start_hold(&mut self, claim: PortClaim, entry: Entry, shared: bool) -> Result<(), Failure> {
        let (install, _share) = self.clear_the_way().await?;
        let (station, errand, route, port) = (self.station.clone(), self.errand.clone(), self.identity.route, claim.1);
        let (server_program, gdb_program) = install.tools.debugger()?;
        let options = ServerOptions {
            serial: self.serial(),
            interface: route.interface,
            access_port: route.access_port,
            clock_khz: station.settings.swd_khz.filter(|_| route.interface == Interface::Swd),
            port,
            entry,
            log: self.folder().join(LOG_FILE),
            shared,
            programmer_folder: install.tools.programmer_folder(),
        };
        let starts_daemon = shared && station.sharing_port().is_none();
        // GDB is slow to start, so it goes first. The server finds its libraries from its own folder.
        let gdb = Gdb::start(install.command(gdb_program, &self.folder()))?;
        let server_folder = server_program.parent().unwrap_or(&install.tools.root);
        let server = GdbServer::start(install.command(server_program, server_folder), &options)?;
        server.group().into_iter().for_each(|group| self.record_server(group));
        if starts_daemon {
            locked(&station.own_daemons).extend(server.group());
        }
        let hold = Hold {
            gdb,
            server,
            control: Control::default(),
            armed: Armed::default(),
            live: None,
            interface: route.interface,
            shared,
            kept: false,
            connected: false,
            port: claim,
        };
        let hold = self.state().hold.insert(hold);

        let limit = station.settings.tool_timeout;
        let ready = errand.answer_from("ST's GDB server", limit, hold.server.ready()).await.flatten();
        use ErrorKind::{NoProbe, NoStlinkServer, OldFirmware, ProbeBusy, SerialNotFound, ToolMissing};
        let never_opened =
            |kind| matches!(kind, NoProbe | NoStlinkServer | OldFirmware | ProbeBusy | SerialNotFound | ToolMissing);
        if !ready.as_ref().is_err_and(|failure| never_opened(failure.kind)) {
            errand.journal.halted(Seen::Unknown);
            if entry != Entry::Attach {
                errand.journal.reset(Seen::Unknown);
                errand.journal.note("connect_mode", if entry == Entry::UnderReset { "UR" } else { "HOTPLUG" });
            }
        }
        ready?;
        errand.answer_from("GDB", limit, hold.gdb.connect(port)).await??;
        hold.connected = true;
        errand.journal.halted(Seen::Yes);
        Ok(())
    }
}

impl Lease {
    /// Makes the hold outlast this call.
    pub(super) fn keep_hold(&mut self) {
        let (caller, serial) = (self.errand.caller.clone(), self.serial().clone());
        let state = self.state();
        state.hold.iter_mut().for_each(|hold| hold.kept = true);
        state.lock.iter().for_each(|lock| lock.sign(&caller, true));
        locked(&self.station.holders).insert(serial, caller);
    }

    pub(super) fn check_hold_allows(&mut self, interface: Interface) -> Result<(), Failure> {
        let (why, step) = match &self.state().hold {
            Some(hold) if !hold.shared => (
                "and without stlink-server nothing can connect beside it".to_owned(),
                "Call release_probe, or install ST's stlink-server.",
            ),
            Some(hold) if hold.interface != interface => {
                (format!("over {}", hold.interface.name()), "Use that interface, or call release_probe.")
            }
            _ => return Ok(()),
        };
        Err(Failure::new(ErrorKind::ProbeHeld, format!("a GDB server holds this probe, {why}")).next(step))
    }

    /// A reset or a flash write beside a GDB server breaks its session, so it goes first.
    pub(super) async fn release_first(&mut self) {
        if let Some(holder) = self.drop_hold().await {
            self.journal().note("released_probe_first", format!("stopped the GDB server held by {holder}"));
        }
    }

    /// Takes out what the call has set, and stops a server that is not to be kept.
    pub(super) async fn end_turn_at_hold(&mut self) {
        self.end_control().await;
        if self.state().hold.as_ref().is_some_and(|hold| !hold.kept) {
            self.drop_hold().await;
        }
    }

    /// Stops a kept server and sees that the core goes on. Returns who had kept it, and the core's state.
    pub(super) async fn end_hold(&mut self) -> (Option<String>, Option<CoreState>) {
        let Some(held_by) = self.drop_hold().await else { return (None, None) };
        let mut core_after = self.core_after(false).await;
        if core_after == Some(CoreState::Halted) {
            core_after = self.core_after(true).await;
        }
        (Some(held_by), core_after)
    }

    /// Detaches, which resumes the core, and sees the server end. Returns who had kept it.
    pub(super) async fn drop_hold(&mut self) -> Option<String> {
        let mut hold = self.state().hold.take()?;
        if hold.connected && !hold.has_ended() {
            self.journal().reached_for_target();
            self.journal().halted(Seen::Yes);
        }
        // The server ends when its last client has left.
        hold.live = None;
        hold.disarm_anyhow(self.journal()).await;
        hold.gdb.quit().await;
        hold.server.stop(if hold.connected { EXIT_WAIT } else { Duration::ZERO }).await;
        let server = &hold.server;
        self.station.save_transcript(&self.errand, Program::GdbServer, &server.arguments, &server.whole_output());
        drop(hold);
        let caller = self.errand.caller.clone();
        self.state().lock.iter().for_each(|lock| lock.sign(&caller, false));
        let holder = locked(&self.station.holders).remove(self.serial());
        self.station.stop_own_daemon().await;
        holder
    }
}

impl Station {
    pub async fn release(self: &Arc<Self>, errand: &Arc<Errand>, serial: &ProbeSerial) -> Result<Released, Failure> {
        let mut lease = self.wait_for(errand, serial).await?;
        let (held_by, core_after) = lease.end_hold().await;
        let rtt_stopped = lease.state().rtt.release();
        let dbgmcu = lease.give_back_dbgmcu().await;
        let console_closed = lease.state().console.release().await;
        lease.tidy().await;
        // Releasing the next probe may wait long, and this one is done with.
        locked(&errand.returned).clear();
        Ok(Released {
            serial: serial.clone(),
            held_by,
            core_after,
            console_closed,
            rtt_stopped,
            dbgmcu,
            _sealed: Sealed,
        })
    }

    /// An idle stlink-server keeps probes open and slows every call. One that we did not start is left.
    pub(super) async fn stop_own_daemon(&self) {
        let port = self.settings.server_port;
        let has_server = || !locked(&self.gdb_ports).is_empty();
        if locked(&self.own_daemons).is_empty() || has_server() {
            return;
        }
        // Launches that chose to go through it finish first.
        let Ok(_alone) = tokio::time::timeout(EXIT_WAIT, self.usb.write()).await else { return };
        if !soon(|| stlink_server::has_clients(port) != Some(true)).await || has_server() {
            return;
        }
        let groups = std::mem::take(&mut *locked(&self.own_daemons));
        if stlink_server::is_listening(port) {
            groups.into_iter().for_each(|group| group.terminate());
            soon(|| !stlink_server::is_listening(port)).await;
        }
    }
}

async fn soon(holds: impl Fn() -> bool) -> bool {
    tokio::time::timeout(EXIT_WAIT / 2, poll(|| holds().then_some(()))).await.is_ok()
}
