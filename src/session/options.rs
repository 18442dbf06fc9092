//! Reads of a running target's option bytes and boot pins.

use super::{Board, Sealed};
use crate::base::Failure;
use crate::devicedb::BootPins;
use crate::engine::{Op, OptionField, read_protection};

/// Option bytes as the engine decoded them, over a sound link.
#[derive(Debug, Clone)]
pub struct OptionReadout {
    pub fields: Vec<OptionField>,
    pub(super) _sealed: Sealed,
}

/// A core that dozes can give zeros, which would read as protection, so those are read again.
pub async fn read(board: &mut Board) -> Result<OptionReadout, Failure> {
    let first = read_once(board).await?;
    if read_protection(&first.fields).is_some_and(|level| level.value == 0) {
        read_once(board).await
    } else {
        Ok(first)
    }
}

async fn read_once(board: &mut Board) -> Result<OptionReadout, Failure> {
    let reply = board.hot_plug(&[Op::OptionBytes]).await?;
    // The read after the list shows that it is whole.
    if reply.option_bytes.is_empty() || !reply.is_bracketed() {
        return Err(reply.explain("read the option bytes"));
    }
    Ok(OptionReadout { fields: reply.reply.option_bytes, _sealed: Sealed })
}

/// `None` if the pins cannot be read at present.
pub async fn is_development_boot(board: &mut Board, pins: BootPins) -> Result<Option<bool>, Failure> {
    let reply = board.hot_plug(&[Op::word(pins.clock_register), Op::word(pins.status_register)]).await?;
    let words = reply.word_at(pins.status_register).zip(reply.word_at(pins.clock_register));
    let (status, clock) = words.ok_or_else(|| reply.explain("read the boot pins"))?;
    let is_development = BootPins::is_development_boot(status, clock);
    board.probe.session.log().is_development_boot = is_development;
    Ok(is_development)
}
