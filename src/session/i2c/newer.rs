//! The I2C block of every later series. The sequences are those of RM0444's master mode.
//!
//! NBYTES is reloaded for each byte. Otherwise the block asks for a byte before the last was acknowledged, and a NAK
//! could not be put down to one of them.

use async_trait::async_trait;

use super::Trouble;
use super::master::Master;
use super::port::{Flags, Port, first_in};
use crate::base::Failure;

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const TIMINGR: u32 = 0x10;
const ISR: u32 = 0x18;
const ICR: u32 = 0x1C;
const RXDR: u32 = 0x24;
const TXDR: u32 = 0x28;

const PE: u32 = 1;
/// The seven interrupt enables, TXDMAEN and RXDMAEN.
const REQUESTS: u32 = 0x7F << 1 | 3 << 14;
/// Slave byte control, which a master must have off.
const SBC: u32 = 1 << 16;
const NOSTRETCH: u32 = 1 << 17;

const RD_WRN: u32 = 1 << 10;
const START: u32 = 1 << 13;
const STOP: u32 = 1 << 14;
const ONE_BYTE: u32 = 1 << 16;
const RELOAD: u32 = 1 << 24;

const TXE: u32 = 1;
const TXIS: u32 = 1 << 1;
const RXNE: u32 = 1 << 2;
const NACKF: u32 = 1 << 4;
const STOPF: u32 = 1 << 5;
const TC: u32 = 1 << 6;
const TCR: u32 = 1 << 7;
const BERR: u32 = 1 << 8;
const BUSY: u32 = 1 << 15;
/// From TXE to TIMEOUT.
const FLAGS: u32 = 0x1FFF;
const EVENTS: &Flags = &[
    (TXIS, "ISR.TXIS is set"),
    (RXNE, "a received byte has not been read"),
    (1 << 3, "another master has addressed it"),
    (TC, "ISR.TC is set"),
    (TCR, "ISR.TCR is set"),
];
const ERRORS: &Flags = &[(1 << 9, "ARLO"), (BERR, "BERR"), (1 << 12, "TIMEOUT"), (NACKF, "NACKF")];

pub async fn lack(port: &mut Port<'_>) -> Result<Option<&'static str>, Failure> {
    if port.read(TIMINGR).await? == 0 {
        return Ok(Some("TIMINGR gives it no speed"));
    }
    Ok((port.read(CR1).await? & NOSTRETCH != 0).then_some("NOSTRETCH makes it a slave only"))
}

pub struct Newer {
    cr1: u32,
    cr2: u32,
    /// It may have STOPF or BERR, which a driver can leave set for good.
    isr: u32,
    /// A byte that the program has loaded ahead of its start condition.
    loaded: Option<u32>,
    /// The address and direction of our transfer, as CR2 has them.
    heading: u32,
}

/// CR2's bits for the next of `left` bytes.
fn next_of(left: usize) -> u32 {
    [0, ONE_BYTE, ONE_BYTE | RELOAD][left.min(2)]
}

impl Newer {
    pub async fn if_idle(port: &mut Port<'_>) -> Result<Self, Trouble> {
        let (cr1, cr2, isr) = (port.read(CR1).await?, port.read(CR2).await?, port.read(ISR).await?);
        if let Some(event) = first_in(EVENTS, isr) {
            return Err(Trouble::InTransfer(event));
        }
        if isr & BUSY != 0 || cr2 & START != 0 {
            return Err(Trouble::Busy);
        }
        if let Some(flag) = first_in(ERRORS, isr & !BERR).or((cr2 & STOP != 0).then_some("STOP")) {
            return Err(Trouble::Unhandled(flag));
        }
        let loaded = if isr & TXE == 0 { Some(port.read(TXDR).await?) } else { None };
        Ok(Self { cr1, cr2, isr, loaded, heading: 0 })
    }

    fn ours(&self) -> u32 {
        self.cr1 & !(REQUESTS | SBC)
    }

    fn check(&self, isr: u32) -> Result<(), Trouble> {
        first_in(ERRORS, isr & !self.isr & !NACKF).map_or(Ok(()), |flag| Err(Trouble::Flag(flag)))
    }

    async fn wait(&self, port: &mut Port<'_>, events: u32) -> Result<(), Trouble> {
        port.wait(ISR, |isr| {
            self.check(isr).and(if isr & NACKF != 0 { Err(Trouble::Nak) } else { Ok(isr & events != 0) })
        })
        .await
    }

    async fn end_byte(&self, port: &mut Port<'_>, left: usize) -> Result<(), Trouble> {
        self.wait(port, TC | TCR).await?;
        if left > 1 {
            port.write(CR2, self.heading | next_of(left - 1)).await?;
        }
        port.note_release();
        Ok(())
    }

    async fn wait_for_stop(&self, port: &mut Port<'_>) -> Result<(), Trouble> {
        port.wait(ISR, |isr| self.check(isr).map(|()| isr & STOPF != 0)).await
    }
}

#[async_trait]
impl Master for Newer {
    async fn take_over(&mut self, port: &mut Port<'_>) -> Result<(), Failure> {
        port.write(CR1, self.ours() | PE).await?;
        port.write(ISR, TXE).await
    }

    async fn call(&mut self, port: &mut Port<'_>, address: u8, is_read: bool, count: usize) -> Result<(), Trouble> {
        self.heading = u32::from(address) << 1 | if is_read { RD_WRN } else { 0 };
        port.write(ICR, STOPF | NACKF).await?;
        port.write(CR2, self.heading | next_of(count) | START).await?;
        port.note_release();
        let answered = match count {
            0 => TC,
            _ if is_read => RXNE,
            _ => TXIS,
        };
        self.wait(port, answered).await
    }

    async fn send(&mut self, port: &mut Port<'_>, byte: u8, left: usize) -> Result<(), Trouble> {
        self.wait(port, TXIS).await?;
        port.write(TXDR, byte.into()).await?;
        self.end_byte(port, left).await
    }

    async fn receive(&mut self, port: &mut Port<'_>, left: usize) -> Result<u8, Trouble> {
        self.wait(port, RXNE).await?;
        let byte = port.read(RXDR).await? as u8;
        self.end_byte(port, left).await.map(|()| byte)
    }

    /// After a NAK the block stops by itself. ST's HAL allows for its not doing so, and so do we.
    async fn stop(&mut self, port: &mut Port<'_>) -> Result<(), Trouble> {
        if port.read(ISR).await? & NACKF != 0 {
            match self.wait_for_stop(port).await {
                Err(Trouble::Stalled) => {}
                outcome => return outcome,
            }
        }
        port.write(CR2, self.heading | STOP).await?;
        self.wait_for_stop(port).await
    }

    async fn put_back(&mut self, port: &mut Port<'_>, is_stuck: bool) -> Result<bool, Failure> {
        if is_stuck {
            port.write(CR1, self.ours() & !PE).await?;
            port.read(CR1).await?;
            port.write(CR1, self.ours() | PE).await?;
        }
        // Nothing can set STOPF but a stop condition, so ours stands in for one that the program has yet to see.
        port.write(ICR, (STOPF | NACKF) & !self.isr).await?;
        port.write(ISR, TXE).await?;
        if let Some(byte) = self.loaded {
            port.write(TXDR, byte).await?;
        }
        port.write(CR2, self.cr2).await?;
        port.write(CR1, self.cr1).await?;
        Ok((port.read(ISR).await? ^ self.isr) & FLAGS == 0 && port.holds(&[(CR1, self.cr1), (CR2, self.cr2)]).await?)
    }
}
