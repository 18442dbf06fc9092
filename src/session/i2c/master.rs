//! A transfer, in steps that both register layouts can make.

use std::time::Duration;

use async_trait::async_trait;

use super::newer::{self, Newer};
use super::older::{self, Older};
use super::port::{Pauses, Port};
use super::{Layout, Place, Trouble};
use crate::base::Failure;

/// A block that was found idle, with what it held then. Each step returns once its acknowledgement is seen.
#[async_trait]
pub trait Master: Send {
    /// Turns the block on, and its interrupts and DMA requests off, so that the program never hears of our transfers.
    async fn take_over(&mut self, port: &mut Port<'_>) -> Result<(), Failure>;

    /// A start condition, repeated or not, and the address, for `count` bytes.
    async fn call(&mut self, port: &mut Port<'_>, address: u8, is_read: bool, count: usize) -> Result<(), Trouble>;

    /// `left` counts this byte.
    async fn send(&mut self, port: &mut Port<'_>, byte: u8, left: usize) -> Result<(), Trouble>;

    async fn receive(&mut self, port: &mut Port<'_>, left: usize) -> Result<u8, Trouble>;

    /// Returns once the stop condition has been on the bus.
    async fn stop(&mut self, port: &mut Port<'_>) -> Result<(), Trouble>;

    /// Says whether all reads back as it was found. A block that `is_stuck` in a transfer is reset first.
    async fn put_back(&mut self, port: &mut Port<'_>, is_stuck: bool) -> Result<bool, Failure>;
}

/// What keeps a block that has its clock from being a master.
pub async fn lack(port: &mut Port<'_>, layout: Layout) -> Result<Option<&'static str>, Failure> {
    match layout {
        Layout::Older(_) => older::lack(port).await,
        Layout::Newer => newer::lack(port).await,
    }
}

/// Writes nothing, and makes no read that a transfer of the program's would notice.
pub async fn borrow(port: &mut Port<'_>, layout: Layout) -> Result<Box<dyn Master>, Trouble> {
    Ok(match layout {
        Layout::Older(event_irq) => Box::new(Older::if_idle(port, event_irq).await?),
        Layout::Newer => Box::new(Newer::if_idle(port).await?),
    })
}

/// One transfer, as far as it has got.
#[derive(Debug, Default)]
pub struct Transfer {
    pub address: u8,
    pub place: Place,
    /// Of the bytes written, not counting addresses.
    pub acknowledged: usize,
    pub read: Vec<u8>,
    /// The most that SCL can have been low at a time while the device was sending.
    pub longest_pause: Duration,
    has_stopped: bool,
}

impl Transfer {
    pub(super) fn has_let_go(&self) -> bool {
        self.has_stopped || self.place == Place::Start
    }

    pub(super) async fn make(
        &mut self,
        port: &mut Port<'_>,
        master: &mut dyn Master,
        address: u8,
        write: &[u8],
        read: usize,
    ) -> Result<(), Trouble> {
        *self = Self { address, ..Self::default() };
        let outcome = self.move_bytes(port, master, write, read).await;
        if matches!(outcome, Ok(()) | Err(Trouble::Nak)) {
            master.stop(port).await?;
            self.has_stopped = true;
        }
        outcome
    }

    async fn move_bytes(
        &mut self,
        port: &mut Port<'_>,
        master: &mut dyn Master,
        write: &[u8],
        read: usize,
    ) -> Result<(), Trouble> {
        if !write.is_empty() || read == 0 {
            self.place = Place::AddressToWrite;
            master.call(port, self.address, false, write.len()).await?;
        }
        for (index, &byte) in write.iter().enumerate() {
            self.place = Place::Sending(index);
            master.send(port, byte, write.len() - index).await?;
            self.acknowledged += 1;
        }
        port.pauses = Pauses::default();
        if read > 0 {
            self.place = Place::AddressToRead;
            master.call(port, self.address, true, read).await?;
        }
        for index in 0..read {
            self.place = Place::Receiving(index);
            self.read.push(master.receive(port, read - index).await?);
        }
        (self.place, self.longest_pause) = (Place::Stop, port.pauses.longest);
        Ok(())
    }
}
