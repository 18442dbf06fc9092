//! One probe, as ST's programs reach it. This chooses the route of each batch.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::gdbserver::Remote;
use super::server_batches::{self, Clients, SecondClient};
use super::{StTools, debugging, flash_write, launch, serving, swo, trials};
use crate::base::{Call, EngineKind, Failure, ProbeSerial};
use crate::engine::{
    Abilities, Batch, Check, Connection, ControlRequest, ControlStart, Engine, Entry, Finding, Ground, Op, Reply,
    Route, SwoCapture, Trace, TurnEnd,
};

/// A launch saves one range to a file and prints the others, and its output is bounded.
const PRINTED_LIMIT: u32 = 192 << 10;

pub(super) struct StProbe {
    pub st: Arc<StTools>,
    pub serial: ProbeSerial,
    /// Where ST's programs run and our private copies lie.
    pub folder: PathBuf,
    /// The most commands that one launch runs, once a chain has been seen cut.
    pub longest_chain: Option<usize>,
    /// Our last GDB server started stlink-server.
    pub started_daemon: bool,
    /// That of our latest GDB server.
    pub server_port: u16,
    pub lock: Option<File>,
    pub last_connection: Connection,
    /// The second client that our latest hold keeps, if it keeps one.
    pub held_client: Weak<Mutex<Remote>>,
    fast_reads: Option<SecondClient>,
}

impl StProbe {
    pub fn new(st: Arc<StTools>, serial: ProbeSerial, folder: PathBuf) -> Self {
        let last_connection = Connection::default();
        Self {
            st,
            serial,
            folder,
            longest_chain: None,
            started_daemon: false,
            server_port: 0,
            lock: None,
            last_connection,
            held_client: Weak::new(),
            fast_reads: None,
        }
    }
}

#[async_trait]
impl Engine for StProbe {
    fn kind(&self) -> EngineKind {
        EngineKind::St
    }

    async fn share_lock(&mut self, lock: File) {
        self.lock = Some(lock);
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            has_fast_reads: self.fast_reads.is_some(),
            longest_batch: self.longest_chain,
            batch_bytes: PRINTED_LIMIT,
            has_gdb_server: true,
            tells_sectors: false,
        }
    }

    async fn run(&mut self, call: &Call, batch: Batch<'_>) -> Reply {
        if let second @ Some(_) = self.fast_reads.as_ref().filter(|_| batch.entry == Entry::HotPlug) {
            let reply = Clients { second, gdb: None }.run(call, self.st.settings.tool_timeout, &batch.ops).await;
            return Reply { connection: self.last_connection.clone(), ..reply };
        }
        let reply = match batch.ops.iter().any(Op::changes_flash) {
            true => flash_write::run(self, call, batch).await,
            false => launch::run(self, call, batch).await,
        };
        let reply = reply.unwrap_or_else(Reply::not_run);
        if reply.connection.device_id.is_some() {
            self.last_connection = Connection { enables_low_power_debug: false, ..reply.connection.clone() };
        }
        reply
    }

    fn check_control(&self) -> Result<(), Failure> {
        self.st.tools.debugger().map(drop)
    }

    async fn take_control(&mut self, call: &Call, request: ControlRequest) -> ControlStart {
        debugging::start(self, call, request).await
    }

    async fn read_through_control(&mut self, call: &Call, is_wanted: bool) -> Result<(), Failure> {
        self.fast_reads = None;
        if is_wanted {
            self.fast_reads = Some(match self.held_client.upgrade() {
                Some(client) => client,
                None => server_batches::connect(call, self.server_port).await?,
            });
        }
        Ok(())
    }

    async fn start_swo(&mut self, call: &Call, route: Route, trace: Trace) -> (Reply, Option<Box<dyn SwoCapture>>) {
        swo::start(self, call, route, trace).await.unwrap_or_else(|failure| (Reply::not_run(failure), None))
    }

    async fn take_over(&mut self, call: &Call) -> Result<(), Failure> {
        serving::wait_for_orphan(self, call).await
    }

    async fn end_turn(&mut self) -> TurnEnd {
        TurnEnd::default()
    }

    async fn close(&mut self) {
        self.lock = None;
    }

    async fn try_own(&mut self, call: &Call, check: &Check, ground: Ground) -> Result<Finding, Failure> {
        trials::run(self, call, check, ground).await
    }
}
