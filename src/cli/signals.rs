//! Ending in good order when told to.

use crate::probe::Station;

/// Closes the station on SIGTERM, SIGHUP or Ctrl-C.
#[cfg(unix)]
pub fn close_on_signal(station: &Station) {
    use tokio::signal::unix::{SignalKind, signal};
    for mut signals in
        [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt()].into_iter().flat_map(signal)
    {
        let closing = station.closing.clone();
        tokio::spawn(async move {
            signals.recv().await;
            closing.cancel();
        });
    }
}

#[cfg(not(unix))]
pub fn close_on_signal(station: &Station) {
    let closing = station.closing.clone();
    tokio::spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            closing.cancel();
        }
    });
}
