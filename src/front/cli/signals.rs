//! Ending in good order when told to.

use crate::session::Host;

/// Closes the host on SIGTERM, SIGHUP or Ctrl-C.
#[cfg(unix)]
pub fn close_on_signal(host: &Host) {
    use tokio::signal::unix::{SignalKind, signal};
    for mut signals in
        [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt()].into_iter().flat_map(signal)
    {
        let closing = host.closing.clone();
        tokio::spawn(async move {
            signals.recv().await;
            closing.cancel();
        });
    }
}

#[cfg(not(unix))]
pub fn close_on_signal(host: &Host) {
    let closing = host.closing.clone();
    tokio::spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            closing.cancel();
        }
    });
}
