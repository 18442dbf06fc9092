//! The one interface through which memory and registers are read: of a running board, a halted one or a dump.

use std::sync::Arc;

use async_trait::async_trait;

use super::ledger::Ledger;
use super::{Board, ImageReads, Look, Readout, Saved, Snapshot, readout, snapshot};
use crate::base::Failure;
use crate::cortexm::Cpu;
use crate::devicedb::Part;
use crate::effects::ClearedRead;

#[async_trait]
pub trait Readable: Send + Sync {
    fn cpu(&self) -> Cpu;

    fn part(&self) -> Arc<Part>;

    fn ledger(&self) -> &Ledger;

    /// Reads, and looks at the core. It halts nothing.
    async fn read(&mut self, reads: Vec<ClearedRead>, image: ImageReads) -> Result<Readout, Failure>;

    async fn look(&mut self) -> Result<Look, Failure> {
        Ok(self.read(Vec::new(), ImageReads::default()).await?.look)
    }

    /// The core's registers and `reads`, from one halt. `earlier` is the latest look. A core that ran is resumed.
    /// `optional` is read in the same halt, into the readout's `image`, and may fail.
    async fn snapshot(
        &mut self,
        earlier: &Look,
        reads: Vec<ClearedRead>,
        optional: Vec<ClearedRead>,
    ) -> Result<Snapshot, Failure>;

    /// For what only a board can do.
    fn board(&mut self) -> Option<&mut Board>;

    /// For what only a dump can tell.
    fn dump(&self) -> Option<&Saved> {
        None
    }
}

#[async_trait]
impl Readable for Board {
    fn cpu(&self) -> Cpu {
        self.identity.cpu
    }

    fn part(&self) -> Arc<Part> {
        self.part()
    }

    fn ledger(&self) -> &Ledger {
        self.ledger()
    }

    async fn read(&mut self, reads: Vec<ClearedRead>, image: ImageReads) -> Result<Readout, Failure> {
        readout::read(self, reads, image).await
    }

    async fn look(&mut self) -> Result<Look, Failure> {
        super::look::take(self).await
    }

    async fn snapshot(
        &mut self,
        earlier: &Look,
        reads: Vec<ClearedRead>,
        optional: Vec<ClearedRead>,
    ) -> Result<Snapshot, Failure> {
        snapshot::take(self, earlier, reads, optional).await
    }

    fn board(&mut self) -> Option<&mut Board> {
        Some(self)
    }
}

#[async_trait]
impl Readable for Box<dyn Readable> {
    fn cpu(&self) -> Cpu {
        (**self).cpu()
    }

    fn part(&self) -> Arc<Part> {
        (**self).part()
    }

    fn ledger(&self) -> &Ledger {
        (**self).ledger()
    }

    async fn read(&mut self, reads: Vec<ClearedRead>, image: ImageReads) -> Result<Readout, Failure> {
        (**self).read(reads, image).await
    }

    async fn look(&mut self) -> Result<Look, Failure> {
        (**self).look().await
    }

    async fn snapshot(
        &mut self,
        earlier: &Look,
        reads: Vec<ClearedRead>,
        optional: Vec<ClearedRead>,
    ) -> Result<Snapshot, Failure> {
        (**self).snapshot(earlier, reads, optional).await
    }

    fn board(&mut self) -> Option<&mut Board> {
        (**self).board()
    }

    fn dump(&self) -> Option<&Saved> {
        (**self).dump()
    }
}
