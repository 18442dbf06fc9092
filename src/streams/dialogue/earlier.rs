//! What earlier sends may still bring, which a later one must not take for its own reply.

use std::time::Duration;

use tokio::time::Instant;

/// How long after a send that got no answer its echo or reply is still reckoned with.
const LATEST_ANSWER: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Default)]
pub struct Earlier {
    unanswered: Vec<(Instant, Vec<u8>)>,
    /// The last send that brought anything was echoed.
    echoes: bool,
}

impl Earlier {
    /// Counts `bytes` as unanswered, which they stay if the call is cancelled. Returns the state before that.
    pub fn begin(&mut self, bytes: &[u8]) -> Self {
        self.unanswered.retain(|(at, _)| at.elapsed() < LATEST_ANSWER);
        let before = self.clone();
        self.unanswered.push((Instant::now(), bytes.to_vec()));
        before
    }

    /// To be called if anything came back.
    pub fn end(&mut self, echoed: bool, answered: bool) {
        self.echoes = echoed;
        if echoed || answered {
            self.unanswered.clear();
        }
    }

    /// All that a slow loop-back could return once `bytes` are sent.
    pub fn followed_by(&self, bytes: &[u8]) -> Vec<u8> {
        self.unanswered.iter().flat_map(|(_, sent)| sent).chain(bytes).copied().collect()
    }

    /// Whether an earlier reply may still be coming, so that only an echo can show where the one to `bytes` begins.
    pub fn may_overlap(&self, bytes: &[u8], awaits_input: bool) -> bool {
        // Enter and Ctrl-C have no echo to go by.
        let has_echo = bytes.iter().any(u8::is_ascii_graphic) && !bytes.starts_with(b"\x1b");
        let is_other_owed = self.unanswered.iter().any(|(_, sent)| sent.trim_ascii() != bytes.trim_ascii());
        has_echo && (is_other_owed || (self.echoes && !awaits_input))
    }
}
