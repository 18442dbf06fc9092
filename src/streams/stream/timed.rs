//! Lines with the times at which they came, to be laid beside another record.

use std::time::{Duration, Instant};

use super::{Stream, decode};
use crate::base::locked;

impl Stream {
    /// The lines that began within `length` of `from`, and how long after it. What was typed is hidden, as in a log.
    pub fn lines_from(&self, from: Instant, length: Duration) -> Vec<(Duration, String)> {
        let (end, from) = (self.settle_echo(), from.saturating_duration_since(self.began.into_std()));
        let (bytes, mut cursor) = self.slice(0, end);
        let mut lines = Vec::new();
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            if let Some(time) = self.arrival(cursor).and_then(|at| at.checked_sub(from)).filter(|&time| time < length) {
                let text = decode(&locked(&self.buffer).echoes.hide(cursor, line));
                lines.extend((!text.trim().is_empty()).then(|| (time, text.trim().to_owned())));
            }
            cursor += line.len() as u64;
        }
        lines
    }
}
