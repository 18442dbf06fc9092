//! Taking turns at the USB bus, in every process: a listing corrupts reads on other probes.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

use crate::base::locks::{attempt, open, poll};
use crate::base::{Advice, Call, ErrorKind, Failure};

/// Every other call queues behind a waiting listing, so it may not use up their time.
const LISTING_WAIT: Duration = Duration::from_secs(20);

pub(super) struct Usb {
    pub here: Arc<RwLock<()>>,
    pub lock_file: PathBuf,
}

/// Leave to use the bus beside other launches.
pub(super) struct Share {
    _here: OwnedRwLockReadGuard<()>,
    _elsewhere: File,
}

/// Leave to use it alone.
pub(super) struct Alone {
    _here: OwnedRwLockWriteGuard<()>,
    _elsewhere: File,
}

impl Usb {
    pub async fn share(&self, call: &Call) -> Result<Share, Failure> {
        let file = open(&self.lock_file)?;
        let both = async { (self.here.clone().read_owned().await, poll(|| attempt(file.try_lock_shared())).await) };
        let (here, locked) = call.within(Duration::MAX, both).await?.ok_or_else(|| {
            Failure::new(ErrorKind::ProbeBusy, "a probe listing did not end in time").next("Call again.")
        })?;
        locked.map(|()| Share { _here: here, _elsewhere: file })
    }

    pub async fn take(&self, call: &Call) -> Result<Alone, Failure> {
        let file = open(&self.lock_file)?;
        let both = async { (self.here.clone().write_owned().await, poll(|| attempt(file.try_lock())).await) };
        let (here, locked) = call.within(LISTING_WAIT, both).await?.ok_or_else(|| {
            Failure::new(ErrorKind::ProbeBusy, "probes cannot be listed while one is in use, and one still is").next(
                Advice::to_add(
                    "probe_serial",
                    "Give probe_serial, which needs no listing, or call again later.",
                    "Call again later.",
                ),
            )
        })?;
        locked.map(|()| Alone { _here: here, _elsewhere: file })
    }
}
