//! One probe, as OpenOCD reaches it.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::link::{Link, Turn};
use super::{OpenOcd, batches, control, leftovers, swo};
use crate::base::{Call, EngineKind, ErrorKind, Failure, ProbeSerial};
use crate::engine::{
    Abilities, Batch, Check, Connection, ControlRequest, ControlStart, Engine, Finding, Ground, Reply, Route,
    SwoCapture, Trace, TurnEnd,
};

/// It bounds how long a halt lasts.
const BATCH_BYTES: u32 = 1 << 20;

const CATCH_UP_WAIT: Duration = Duration::from_secs(1);

/// Run control and an SWO capture share the link, and all take turns.
pub struct OpenOcdProbe(Arc<Mutex<Link>>);

impl OpenOcdProbe {
    pub fn new(driver: Arc<OpenOcd>, serial: ProbeSerial, folder: PathBuf) -> Self {
        let link = Link {
            driver,
            serial,
            folder,
            lock: None,
            process: None,
            probe: Connection::default(),
            owes_debug_off: false,
            turn: Turn::default(),
        };
        Self(Arc::new(Mutex::new(link)))
    }
}

#[async_trait]
impl Engine for OpenOcdProbe {
    fn kind(&self) -> EngineKind {
        EngineKind::OpenOcd
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            has_fast_reads: true,
            longest_batch: None,
            batch_bytes: BATCH_BYTES,
            has_gdb_server: false,
            tells_sectors: true,
        }
    }

    async fn share_lock(&mut self, lock: File) {
        self.0.lock().await.lock = Some(lock);
    }

    async fn run(&mut self, call: &Call, batch: Batch<'_>) -> Reply {
        batches::run(&mut *self.0.lock().await, call, batch).await
    }

    fn check_control(&self) -> Result<(), Failure> {
        Ok(())
    }

    async fn take_control(&mut self, call: &Call, request: ControlRequest) -> ControlStart {
        control::start(&self.0, call, request).await
    }

    async fn read_through_control(&mut self, _: &Call, _: bool) -> Result<(), Failure> {
        Ok(())
    }

    async fn start_swo(&mut self, call: &Call, route: Route, trace: Trace) -> (Reply, Option<Box<dyn SwoCapture>>) {
        swo::start(&self.0, call, route, trace).await
    }

    /// A dead holder's OpenOCD had the lock until it ended.
    async fn take_over(&mut self, _: &Call) -> Result<(), Failure> {
        Ok(())
    }

    async fn end_turn(&mut self) -> TurnEnd {
        let mut link = self.0.lock().await;
        let turn = std::mem::take(&mut link.turn);
        // One that found no chip, or hangs in a request of a cancelled call, is of no use to the next.
        let is_open = match &mut link.process {
            Some(process) if process.chip.is_some() => {
                matches!(timeout(CATCH_UP_WAIT, process.pipe.catch_up()).await, Ok(Ok(())))
            }
            _ => false,
        };
        TurnEnd { is_open, leftovers: leftovers::take(&link, &turn) }
    }

    async fn close(&mut self) {
        let mut link = self.0.lock().await;
        link.close().await;
        link.lock = None;
    }

    async fn try_own(&mut self, _: &Call, check: &Check, _: Ground) -> Result<Finding, Failure> {
        Err(Failure::new(ErrorKind::Internal, format!("OpenOCD has no trial `{}`", check.name)))
    }
}
