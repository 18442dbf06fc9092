//! The only two ways in which RTT reaches the target's memory. Each is one batch.

use crate::base::{Failure, Span};
use crate::effects::{ClearedRead, Consent, Registry};
use crate::session::store::{self, Check, Store, Stored};
use crate::session::{Board, Readout, live};
use crate::svd::RegisterMap;

/// Reads `spans` in their order.
pub(super) async fn read(board: &mut Board, spans: &[Span]) -> Result<Readout, Failure> {
    board.probe.state_mut().turn.reads_rtt = true;
    let reads = spans.iter().map(|&span| clear(board, span)).collect::<Result<_, _>>()?;
    live::read_briefly(board, reads).await
}

/// Reads `around`, which covers `stores`, just before them and just after.
pub(super) async fn write(board: &mut Board, name: &str, stores: &[Store], around: Span) -> Result<Stored, Failure> {
    let words = clear(board, around)?;
    store::write(board, name, stores, words, Check::ReadBack).await
}

/// With no SVD file and no consent, so that only memory passes.
fn clear(board: &Board, span: Span) -> Result<ClearedRead, Failure> {
    Registry::new(&RegisterMap::default(), &board.probe.session.host.board_file.read_effects)
        .clear(span, Consent::Withheld)
}
