//! A probe that its engine keeps open between calls. It is let go when another process wants it, or nobody does.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Host, Probe};
use crate::base::ProbeSerial;

/// An IDE cannot ask for the probe, so it has to wait this long at most.
const LONGEST_REST: Duration = Duration::from_secs(10);
const WATCH_INTERVAL: Duration = Duration::from_millis(20);

/// Ends the watch when it is dropped.
pub(super) struct Rest {
    _watch: DropGuard,
}

/// For the end of a turn. The lock is kept, as no other process could open the probe.
pub(super) async fn begin(probe: &mut Probe) {
    if probe.state().lock.as_ref().is_none_or(|lock| lock.is_wanted()) {
        return probe.state_mut().let_go().await;
    }
    let (host, serial, stop) = (probe.session.host.clone(), probe.serial().clone(), CancellationToken::new());
    let state = probe.state_mut();
    state.save_ledger();
    state.lock.iter().for_each(|lock| lock.rest());
    state.rest = Some(Rest { _watch: stop.clone().drop_guard() });
    tokio::spawn(watch(host, serial, stop));
}

async fn watch(host: Arc<Host>, serial: ProbeSerial, stop: CancellationToken) {
    let began = Instant::now();
    while stop.run_until_cancelled(sleep(WATCH_INTERVAL)).await.is_some() {
        let Ok(mut state) = host.queue(&serial).try_lock_owned() else { continue };
        if began.elapsed() > LONGEST_REST || state.lock.as_ref().is_none_or(|lock| lock.is_wanted()) {
            return state.let_go().await;
        }
    }
}
