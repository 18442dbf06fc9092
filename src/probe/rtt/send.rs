//! Writing to a down channel: the bytes, and once they are seen there, the offset that hands them over.

use std::time::Duration;

use tokio::time::Instant;

use super::listen::IDLE_PAUSE;
use super::poll::{not_written, ring_of};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::probe::{Store, Target};
use crate::rtt::Way;

/// Each word is an argument of the programmer.
const PIECE_LIMIT: usize = 128;
const ROOM_WAIT: Duration = Duration::from_secs(3);

impl Target {
    /// Waits for room as often as it has to, reading the up channel meanwhile: a full one can block the firmware.
    pub(super) async fn send_rtt(&mut self, index: usize, bytes: &[u8]) -> Result<(), Failure> {
        let (mut rest, mut waiting_since) = (bytes, Instant::now());
        while !rest.is_empty() {
            let ring = ring_of(&self.read_block().await?, Way::Down, index)?;
            if let Some(doubt) = self.cache_doubt() {
                return Err(doubt);
            }
            let (mut piece, later) = rest.split_at(rest.len().min(PIECE_LIMIT).min(ring.room() as usize));
            if piece.is_empty() {
                if waiting_since.elapsed() > ROOM_WAIT {
                    let (sent, total) = (bytes.len() - rest.len(), bytes.len());
                    let message =
                        format!("RTT down channel {index} stays full; {sent} of {total} bytes were put in it");
                    return Err(Failure::new(ErrorKind::WriteFailed, message).next("Check that the firmware reads it."));
                }
                self.poll_rtt(&[index]).await?;
                self.errand.pause(IDLE_PAUSE).await?;
                continue;
            }
            let (spans, write) = ring.stretch(ring.write, piece.len() as u32);
            let name = format!("RTT down channel {index}'s buffer at {}", hex(ring.buffer));
            for span in spans {
                self.fill(&name, span, piece.split_off(..span.len as usize).unwrap_or_default()).await?;
            }
            let name = format!("RTT down channel {index}'s write offset at {}", hex(ring.write_at()));
            let (before, after) = self.store_offset(&name, ring, Store::Word(ring.write_at(), write)).await?;
            if let Some(before) = before.filter(|before| before.write != ring.write) {
                // The program has started again, and would take old bytes for a command.
                self.store_offset(&name, ring, Store::Word(ring.write_at(), before.write)).await?;
                return Err(not_written(&name));
            }
            if after.write != write {
                return Err(not_written(&name));
            }
            (rest, waiting_since) = (later, Instant::now());
        }
        Ok(())
    }

    /// Leaves the bytes beside `span` alone: they may be another variable's.
    async fn fill(&mut self, name: &str, span: Span, bytes: &[u8]) -> Result<(), Failure> {
        let (mut stores, mut address, mut rest) = (Vec::new(), span.start, bytes);
        while let Some(&byte) = rest.first() {
            let word = rest.first_chunk().filter(|_| address.is_multiple_of(4)).copied().map(u32::from_le_bytes);
            stores.push(word.map_or(Store::Byte(address, byte), |word| Store::Word(address, word)));
            let len = if word.is_some() { 4 } else { 1 };
            (address, rest) = (address + len, &rest[len as usize..]);
        }
        let words = self.clear_memory(span)?;
        let stored = self.store(name, &stores, words, true).await?;
        let after = stored.after.as_ref().and_then(|after| after.get((span.start - stored.span.start) as usize..));
        after.filter(|after| after.starts_with(bytes)).map(drop).ok_or_else(|| not_written(name))
    }
}
