//! The time that GDB and its server have for one exchange.

use std::sync::Arc;
use std::time::Duration;

use super::{Errand, Target};
use crate::base::Failure;

/// Slower than any probe at its default clock.
const SLOWEST_BYTES_PER_SECOND: u64 = 10_000;

pub(super) struct Patience {
    errand: Arc<Errand>,
    limit: Duration,
}

impl Patience {
    /// With time for `bytes` to cross the probe, which the call is given too.
    pub fn for_transfer(self, bytes: usize) -> Self {
        let transfer = Duration::from_secs(bytes as u64 / SLOWEST_BYTES_PER_SECOND);
        self.errand.allow(transfer);
        Self { limit: self.limit + transfer, ..self }
    }

    pub async fn on<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.errand.answer_from("GDB", self.limit, work).await?
    }

    pub async fn on_server<T>(&self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.errand.answer_from("ST's GDB server", self.limit, work).await?
    }
}

impl Target {
    pub(super) fn patience(&self) -> Patience {
        Patience { errand: self.errand(), limit: self.settings().tool_timeout }
    }
}
