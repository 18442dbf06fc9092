//! Run control by GDB, on ST's GDB server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::probe::StProbe;
use super::server_batches::{self, Clients, SecondClient};
use super::serving::{self, Serving};
use crate::base::{Call, Detail, ErrorKind, Failure, Span};

use crate::effects;
use crate::engine::gdb::Gdb;
use crate::engine::{
    Catch, Connection, Control, ControlRequest, ControlStart, Op, Point, Register, Reply, Route, Sharing,
};

const REGISTERS: &str =
    "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp lr pc xpsr msp psp primask basepri faultmask control";
const EXIT_WAIT: Duration = Duration::from_secs(1);

struct Debugging {
    gdb: Gdb,
    serving: Serving,
    /// It takes the programmer's place where that cannot connect beside the server.
    second_client: Option<SecondClient>,
    route: Route,
    /// As the programmer last saw it. The server tells none of this, and has had the probe since.
    connection: Connection,
    tool_timeout: Duration,
}

/// Starts a server and connects GDB to it, which halts the core.
pub(super) async fn start(probe: &mut StProbe, call: &Call, request: ControlRequest) -> ControlStart {
    let st = probe.st.clone();
    // GDB is slow to start, so it goes first.
    let mut gdb = match st.tools.debugger().and_then(|(_, gdb)| Gdb::start(st.toolset.command(gdb, &probe.folder))) {
        Ok(gdb) => gdb,
        Err(failure) => return ControlStart { entered: None, control: Err(failure) },
    };
    let (entered, serving) = serving::start(probe, call, request).await;
    let serving = match serving {
        Ok(serving) => serving,
        Err(failure) => {
            gdb.quit().await;
            return ControlStart { entered, control: Err(failure) };
        }
    };
    probe.server_port = serving.port();
    let connected = call.answer_from("GDB", st.settings.tool_timeout, gdb.connect(serving.port())).await.flatten();
    let mut debugging = Debugging {
        gdb,
        serving,
        second_client: None,
        route: request.route,
        connection: Connection { voltage: None, clock_khz: None, ..probe.last_connection.clone() },
        tool_timeout: st.settings.tool_timeout,
    };
    let control = match connected {
        Ok(()) => {
            debugging.serving.server.note_client();
            if request.sharing == Sharing::Wanted && !debugging.serving.is_shared {
                debugging.second_client = server_batches::connect(call, probe.server_port).await.ok();
            }
            probe.held_client = debugging.second_client.as_ref().map(Arc::downgrade).unwrap_or_default();
            Ok(Box::new(debugging) as _)
        }
        Err(failure) => {
            let failure = debugging.quoted_in(failure);
            debugging.stop(call, Duration::ZERO).await;
            Err(failure)
        }
    };
    ControlStart { entered, control }
}

impl Debugging {
    async fn stop(mut self, call: &Call, grace: Duration) {
        self.second_client = None;
        self.gdb.quit().await;
        self.serving.stop(call, grace).await;
    }

    /// GDB alone reaches nothing while the core runs.
    async fn can_run(&mut self, call: &Call, route: Route, ops: &[Op]) -> Result<bool, Failure> {
        if route != self.route || !ops.iter().all(server_batches::can_do) {
            return Ok(false);
        }
        Ok(self.second_client.is_some()
            || !ops.contains(&Op::Resume) && !call.answer_from("GDB", self.tool_timeout, self.is_running()).await??)
    }
}

fn unshared() -> Failure {
    let message = "a GDB server holds this probe, and without stlink-server nothing can connect beside it";
    Failure::new(ErrorKind::ProbeHeld, message).next("Call release_probe, or install ST's stlink-server.")
}

fn name_of(register: Register) -> &'static str {
    match register {
        Register::R0 => "r0",
        Register::R1 => "r1",
        Register::Sp => "sp",
        Register::Lr => "lr",
        Register::Pc => "pc",
        Register::Xpsr => "xpsr",
    }
}

#[async_trait]
impl Control for Debugging {
    fn obstacle(&self) -> Option<Failure> {
        (!self.serving.is_shared).then(unshared)
    }

    fn must_halt_to_read(&self) -> bool {
        !self.serving.is_shared && self.second_client.is_none()
    }

    async fn run(&mut self, call: &Call, route: Route, ops: &[Op]) -> Result<Option<Reply>, Failure> {
        if self.serving.is_shared {
            return Ok(None);
        }
        if !self.can_run(call, route, ops).await? {
            return Err(unshared());
        }
        let (second, connection, limit) = (self.second_client.clone(), self.connection.clone(), self.tool_timeout);
        let reply = Clients { second: second.as_ref(), gdb: Some(self) }.run(call, limit, ops).await;
        Ok(Some(Reply { connection, ..reply }))
    }

    fn has_ended(&mut self) -> bool {
        // The server lets the core go, and ends, some time after it has lost GDB.
        self.serving.server.has_ended() || self.gdb.has_ended()
    }

    fn quoted_in(&self, failure: Failure) -> Failure {
        failure.with(Detail::GdbOutput(self.gdb.output())).with(Detail::GdbServerOutput(self.serving.server.output()))
    }

    async fn read(&mut self, span: Span) -> Result<Vec<u8>, Failure> {
        // GDB itself is barred from reading peripherals, and might not read a register as one word.
        if !effects::has_registers(span) {
            return self.gdb.read(span).await;
        }
        let mut bytes = Vec::new();
        for address in (span.start..=span.last()).step_by(4) {
            bytes.extend(self.gdb.peripheral_word(address).await?.to_le_bytes());
        }
        Ok(bytes)
    }

    async fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Failure> {
        self.gdb.write(address, bytes).await
    }

    async fn registers(&mut self) -> Result<BTreeMap<String, u32>, Failure> {
        let named = self.gdb.registers(&REGISTERS.split(' ').collect::<Vec<_>>()).await?;
        Ok(named.into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect())
    }

    /// The server describes them, and keeps DCRSR to itself.
    async fn fpu_registers(&mut self, _: &mut u32) -> Result<BTreeMap<String, u32>, Failure> {
        let names: Vec<String> = crate::cortexm::fpu_registers().map(|(name, _)| name.to_lowercase()).collect();
        let named = self.gdb.raw_registers(&names.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        Ok(named.into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect())
    }

    async fn register(&mut self, register: Register) -> Result<u32, Failure> {
        self.gdb.register(name_of(register)).await
    }

    async fn set_register(&mut self, register: Register, value: u32) -> Result<(), Failure> {
        self.gdb.set_register(name_of(register), value).await
    }

    async fn clear_masks(&mut self) -> Result<(), Failure> {
        // GDB writes only those that differ.
        for name in ["primask", "basepri", "faultmask", "control"] {
            self.gdb.set_register(name, 0).await?;
        }
        Ok(())
    }

    async fn disassemble(&mut self, span: Span) -> Result<Vec<(u32, String)>, Failure> {
        self.gdb.disassemble(span).await
    }

    async fn insert(&mut self, point: Point) -> Result<bool, Failure> {
        self.gdb.insert(point).await
    }

    async fn remove(&mut self, point: Point) -> Result<bool, Failure> {
        self.gdb.remove(point).await
    }

    async fn step(&mut self) -> Result<(), Failure> {
        self.serving.forget_halts();
        self.gdb.step().await
    }

    async fn resume(&mut self) -> Result<(), Failure> {
        self.serving.forget_halts();
        self.gdb.resume().await
    }

    async fn stopped(&mut self) -> Result<(), Failure> {
        self.gdb.stopped().await
    }

    async fn interrupt(&mut self) -> Result<bool, Failure> {
        self.gdb.interrupt().await
    }

    async fn halt_unawares(&mut self) -> Result<(), Failure> {
        self.gdb.halt_unawares().await
    }

    async fn is_running(&mut self) -> Result<bool, Failure> {
        self.gdb.catch_up().await.map(|()| self.gdb.is_running())
    }

    /// From the server's log, as it clears the register once it has read it.
    fn halt_reason(&self) -> Option<u32> {
        self.serving.log.last_halt_reason()
    }

    async fn reset(&mut self) -> Result<Catch, Failure> {
        self.gdb.reset().await.map(|()| Catch::NotTold)
    }

    async fn detach(&mut self) -> Result<(), Failure> {
        self.gdb.detach().await
    }

    async fn abandon(&mut self) {
        self.gdb.abandon().await;
    }

    async fn end(self: Box<Self>, call: &Call) {
        self.stop(call, EXIT_WAIT).await;
    }
}
