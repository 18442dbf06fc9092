//! Keeping an eye on a core during a wait, where that costs little. A crash that a reset wipes out is then seen.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Board, Look, look};
use crate::cortexm::{CoreState, DHCSR, Dhcsr, Exception, ICSR};
use crate::engine::Op;

const INTERVAL: Duration = Duration::from_millis(10);

/// Waits for `work`. The ledger gets each sign of a reset, and `crashes` a look at the first crash.
pub(super) async fn during<T>(board: &mut Board, work: impl Future<Output = T>, crashes: &mut Vec<Look>) -> T {
    let done = CancellationToken::new();
    let waiting = async {
        let _done = done.clone().drop_guard();
        work.await
    };
    let glancing = async {
        let is_wanted = board.abilities().stays_connected();
        while is_wanted && done.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
            // What keeps a glance out is for the last look to find.
            let Ok(reply) = board.hot_plug(&[DHCSR, ICSR].map(Op::word)).await else { break };
            let is_locked_up = reply.word_at(DHCSR).is_some_and(|word| Dhcsr(word).state() == CoreState::LockedUp);
            let is_in_fault = reply.word_at(ICSR).and_then(Exception::active).is_some_and(Exception::is_fault);
            if (is_locked_up || is_in_fault) && crashes.is_empty() {
                let has_crashed = |look: &Look| {
                    look.was_ever(CoreState::LockedUp) || look.constant_handler().is_some_and(Exception::is_fault)
                };
                crashes.extend(look::take(board).await.ok().filter(has_crashed));
            }
        }
    };
    tokio::join!(biased; waiting, glancing).0
}
