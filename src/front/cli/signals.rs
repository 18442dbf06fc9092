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

/// Closes the host on Ctrl-C, Ctrl-Break or the closing of its console.
#[cfg(windows)]
pub fn close_on_signal(host: &Host) {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
    let (Ok(mut interrupt), Ok(mut breaking), Ok(mut close)) = (ctrl_c(), ctrl_break(), ctrl_close()) else { return };
    let closing = host.closing.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = breaking.recv() => {}
            _ = close.recv() => {}
        }
        closing.cancel();
    });
}
