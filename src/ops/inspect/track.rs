//! One item from sample to sample. A path through a pointer or a Rust enum is walked again in each.

use std::collections::VecDeque;

use super::{Inspector, Item};
use crate::base::{ErrorKind, Failure, Span};
use crate::effects;
use crate::program::variables::{DebugInfo, Resolution, Value};
use crate::session::Readout;

/// Places are read on after a pointer has left them, since it often goes round a few.
const OLD_PLACES: usize = 4;

/// What one sample shows of an item.
#[derive(Debug, Clone, PartialEq)]
pub enum Sampled {
    Value(Value),
    /// A pointer on the way is null, or an enum is another variant; the text says which.
    Absent(String),
    /// A pointer has moved to where this sample did not read.
    Missed,
}

pub struct Track {
    pub name: String,
    /// `None` for a path that can move.
    pub fixed: Option<Item>,
    /// Everything that the latest walk needed, the value included.
    pub(super) spans: Vec<Span>,
    pub(super) old_places: VecDeque<Span>,
}

/// A null pointer is no failure here: the program may set it during the run.
pub(super) async fn begin(inspector: &mut Inspector, name: &str) -> Result<Track, Failure> {
    let names = match inspector.program() {
        Some(program) => program.names().await.ok(),
        None => None,
    };
    let first_pointer = names.and_then(|names| match names.resolve(name) {
        Ok(Resolution::NeedsRead(pending)) => Some(pending.span()),
        _ => None,
    });
    let (spans, fixed) = match (inspector.item(name).await, first_pointer) {
        (Ok(item), _) => (item.spans(), first_pointer.is_none().then_some(item)),
        (Err(failure), Some(pointer)) if is_absence(&failure) => (vec![pointer], None),
        (Err(failure), _) => return Err(failure),
    };
    Ok(Track { name: name.to_owned(), fixed, spans, old_places: VecDeque::new() })
}

impl Track {
    pub fn is_variable(&self) -> bool {
        matches!(self.fixed, None | Some(Item::Variable(_)))
    }

    /// A value counts only if the pointers that lead to it were read in the same batch.
    pub(super) fn see(&mut self, names: Option<&DebugInfo>, readout: &Readout) -> Result<Sampled, Failure> {
        let decode = |item: &Item| {
            readout.bytes(item.span()).map_or(Sampled::Missed, |bytes| Sampled::Value(item.decode(bytes)))
        };
        let (None, Some(names)) = (&self.fixed, names) else {
            return Ok(self.fixed.as_ref().map_or(Sampled::Missed, decode));
        };
        let mut needed = Vec::new();
        let mut walk = names.resolve(&self.name);
        let sight = loop {
            match walk {
                Ok(Resolution::Located(variable)) => {
                    needed.push(variable.span());
                    break decode(&Item::Variable(variable));
                }
                Ok(Resolution::NeedsRead(pending)) => {
                    needed.push(pending.span());
                    let Some(bytes) = readout.bytes(pending.span()) else { break Sampled::Missed };
                    walk = pending.resume(bytes);
                }
                Err(failure) if is_absence(&failure) => break Sampled::Absent(failure.message),
                Err(failure) => return Err(failure),
            }
        };
        let left = std::mem::replace(&mut self.spans, needed).into_iter().filter(|span| !effects::has_registers(*span));
        left.for_each(|span| self.old_places.push_front(span));
        self.old_places.retain(|span| !self.spans.contains(span));
        self.old_places.truncate(OLD_PLACES);
        Ok(sight)
    }
}

fn is_absence(failure: &Failure) -> bool {
    matches!(failure.kind, ErrorKind::NullPointer | ErrorKind::OtherVariant)
}
