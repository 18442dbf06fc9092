//! Telling that `monitor` follows a port or a probe. It is made of short calls, so between two it holds nothing.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::Call;
use crate::base::locked;
use crate::base::locks::poll;

/// Longer than a follower takes to come back.
const LAPSE: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct Follower(Mutex<Option<(String, Instant)>>);

impl Follower {
    pub fn note(&self, call: &Call) {
        if call.follows {
            *locked(&self.0) = Some((call.caller.clone(), Instant::now()));
        }
    }

    /// Waits to see whether it comes back, and names it if it does.
    pub async fn lasting(&self) -> Option<String> {
        let asked = Instant::now();
        poll(|| match locked(&self.0).clone() {
            Some((caller, seen)) if seen > asked => Some(Some(caller)),
            Some((_, seen)) if seen.elapsed() < LAPSE => None,
            _ => Some(None),
        })
        .await
    }
}
