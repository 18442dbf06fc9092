//! defmt's frames, turned into lines of text.
//!
//! The `defmt-decoder` crate allocates and recurses as far as the bytes tell it to, and a frame cut
//! short by a full buffer can tell it anything. Only defmt's parser of format strings is used here.

mod frame;
mod table;

use std::sync::Arc;

use frame::Fault;
pub use table::Table;

/// The most that is held back as the start of a frame.
const LONGEST_FRAME: usize = 64 << 10;

/// Bytes go in as they come, in any pieces, and whole lines come out.
#[derive(Debug)]
pub struct Decoder {
    table: Arc<Table>,
    held: Vec<u8>,
    /// Frames that could not be decoded.
    pub malformed: u64,
}

impl Decoder {
    pub fn new(table: Arc<Table>) -> Self {
        Self { table, held: Vec::new(), malformed: 0 }
    }

    /// What comes next does not continue what came before.
    pub fn restart(&mut self) {
        self.held.clear();
    }

    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.held.extend_from_slice(bytes);
        let (mut text, mut rest) = (String::new(), self.held.as_slice());
        while !rest.is_empty() {
            let line = if self.table.is_framed {
                let Some(end) = memchr::memchr(0, rest) else { break };
                let packed = &rest[..end];
                rest = &rest[end + 1..];
                if packed.is_empty() {
                    continue;
                }
                unpack(packed).and_then(|bytes| frame::line(&self.table, &bytes).ok()).map(|(line, _)| line)
            } else {
                let (line, used) = match frame::line(&self.table, rest) {
                    Ok((line, used)) => (Some(line), used),
                    Err(Fault::NeedsMore) => break,
                    // With no delimiter, the best guess at a frame's start is the next read.
                    Err(Fault::Malformed) => (None, rest.len()),
                };
                rest = &rest[used..];
                line
            };
            self.malformed += u64::from(line.is_none());
            text.extend(line);
        }
        self.malformed += u64::from(rest.len() > LONGEST_FRAME);
        self.held = if rest.len() > LONGEST_FRAME { Vec::new() } else { rest.to_vec() };
        text
    }
}

/// Undoes rzCOBS, which is read backwards: each code byte says what stood before it.
fn unpack(mut packed: &[u8]) -> Option<Vec<u8>> {
    let mut reversed = Vec::new();
    while let Some(&code) = packed.split_off_last() {
        if code < 0x80 {
            for bit in (0..7).rev() {
                reversed.push(if code >> bit & 1 == 1 { 0 } else { *packed.split_off_last()? });
            }
        } else {
            reversed.extend((code != 0xFF).then_some(0));
            let run = packed.split_off(packed.len().checked_sub(usize::from(code - 0x80) + 7)?..)?;
            reversed.extend(run.iter().rev());
        }
    }
    reversed.reverse();
    Some(reversed)
}
