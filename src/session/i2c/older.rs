//! The I2C block of the F1, F2, F4 and L1. The sequences are those of RM0090's master mode.

use async_trait::async_trait;

use super::Trouble;
use super::master::Master;
use super::port::{Flags, Port, first_in, word};
use crate::base::Failure;
use crate::cortexm::{NVIC_IABR0, NVIC_ISPR0};

const CR1: u32 = 0x00;
const CR2: u32 = 0x04;
const DR: u32 = 0x10;
const SR1: u32 = 0x14;
const SR2: u32 = 0x18;
const CCR: u32 = 0x1C;
/// All else that a software reset clears: OAR1, OAR2, CCR, TRISE, and FLTR, which reads 0 on a part without it.
const SETTINGS: [u32; 5] = [0x08, 0x0C, CCR, 0x20, 0x24];

const PE: u32 = 1;
const START: u32 = 1 << 8;
const STOP: u32 = 1 << 9;
const ACK: u32 = 1 << 10;
const POS: u32 = 1 << 11;
const SWRST: u32 = 1 << 15;

const ITEVTEN: u32 = 1 << 9;
/// ITERREN, ITEVTEN, ITBUFEN, DMAEN and LAST.
const REQUESTS: u32 = 0x1F << 8;

const SB: u32 = 1;
const ADDR: u32 = 1 << 1;
const BTF: u32 = 1 << 2;
const RXNE: u32 = 1 << 6;
const BERR: u32 = 1 << 8;
const AF: u32 = 1 << 10;
const EVENTS: &Flags = &[
    (SB, "SR1.SB is set"),
    (ADDR, "SR1.ADDR is set"),
    (BTF, "SR1.BTF is set"),
    (1 << 3, "SR1.ADD10 is set"),
    (1 << 4, "SR1.STOPF is set"),
    (RXNE, "a received byte has not been read"),
    (1 << 7, "SR1.TXE is set"),
];
const ERRORS: &Flags = &[(1 << 9, "ARLO"), (BERR, "BERR"), (1 << 14, "TIMEOUT"), (AF, "AF")];

const MSL: u32 = 1;
const BUSY: u32 = 1 << 1;

pub async fn lack(port: &mut Port<'_>) -> Result<Option<&'static str>, Failure> {
    Ok((port.read(CCR).await? & 0xFFF == 0).then_some("CCR gives it no speed"))
}

pub struct Older {
    cr1: u32,
    cr2: u32,
    settings: Vec<(u32, u32)>,
    /// BERR or nothing. It ends no transfer, so a polling driver may leave it set for good.
    sr1: u32,
    is_stopping: bool,
}

impl Older {
    /// Reading SR1 and then SR2 clears ADDR, and the program may supply either half. So SR2 is read only once SR1 is
    /// clear, and SR1 only if no handler is due, as that of ST's HAL begins with SR2.
    pub async fn if_idle(port: &mut Port<'_>, event_irq: Option<u32>) -> Result<Self, Trouble> {
        let (cr1, cr2) = (port.read(CR1).await?, port.read(CR2).await?);
        if cr2 & ITEVTEN != 0 {
            let irq = event_irq.ok_or(Trouble::InTransfer("its event interrupt is enabled"))?;
            let (offset, bit) = (irq / 32 * 4, 1 << (irq % 32));
            if (word(port.board, NVIC_ISPR0 + offset).await? | word(port.board, NVIC_IABR0 + offset).await?) & bit != 0
            {
                return Err(Trouble::InTransfer("its event interrupt is pending or being handled"));
            }
        }
        let sr1 = port.read(SR1).await?;
        if let Some(event) = first_in(EVENTS, sr1) {
            return Err(Trouble::InTransfer(event));
        }
        let sr2 = port.read(SR2).await?;
        if sr2 & MSL != 0 {
            return Err(Trouble::InTransfer("it has sent a start condition and no stop"));
        }
        if sr2 & BUSY != 0 || cr1 & START != 0 {
            return Err(Trouble::Busy);
        }
        if let Some(flag) = first_in(ERRORS, sr1 & !BERR).or((cr1 & STOP != 0).then_some("STOP")) {
            return Err(Trouble::Unhandled(flag));
        }
        let mut settings = Vec::new();
        for offset in SETTINGS {
            settings.push((offset, port.read(offset).await?));
        }
        Ok(Self { cr1, cr2, settings, sr1, is_stopping: false })
    }

    async fn control(&self, port: &mut Port<'_>, bits: u32) -> Result<(), Failure> {
        port.write(CR1, self.cr1 & !(ACK | POS) | PE | bits).await
    }

    fn check(&self, sr1: u32) -> Result<(), Trouble> {
        match first_in(ERRORS, sr1 & !self.sr1 & !AF) {
            Some(flag) => Err(Trouble::Flag(flag)),
            None => Ok(()),
        }
    }

    async fn wait(&self, port: &mut Port<'_>, event: u32) -> Result<(), Trouble> {
        port.wait(SR1, |sr1| self.check(sr1).and(if sr1 & AF != 0 { Err(Trouble::Nak) } else { Ok(sr1 & event != 0) }))
            .await
    }
}

#[async_trait]
impl Master for Older {
    async fn take_over(&mut self, port: &mut Port<'_>) -> Result<(), Failure> {
        port.write(CR2, self.cr2 & !REQUESTS).await?;
        self.control(port, 0).await
    }

    async fn call(&mut self, port: &mut Port<'_>, address: u8, is_read: bool, count: usize) -> Result<(), Trouble> {
        self.control(port, START | if is_read && count > 1 { ACK } else { 0 }).await?;
        self.wait(port, SB).await?;
        port.write(DR, u32::from(address) << 1 | u32::from(is_read)).await?;
        port.note_release();
        self.wait(port, ADDR).await?;
        if is_read && count == 2 {
            self.control(port, POS).await?;
        }
        port.read(SR2).await?;
        port.note_release();
        Ok(())
    }

    async fn send(&mut self, port: &mut Port<'_>, byte: u8, _: usize) -> Result<(), Trouble> {
        port.write(DR, byte.into()).await?;
        self.wait(port, BTF).await
    }

    /// BTF stops the clock with two bytes in, which is when ACK can be cleared at leisure. The stop condition is asked
    /// for only with the last byte safe in DR. By then the block has clocked one more, which no device takes part in.
    async fn receive(&mut self, port: &mut Port<'_>, left: usize) -> Result<u8, Trouble> {
        self.wait(port, if left == 1 { RXNE } else { BTF }).await?;
        self.is_stopping = left == 1;
        if left == 3 || self.is_stopping {
            self.control(port, if self.is_stopping { STOP } else { 0 }).await?;
        }
        let byte = port.read(DR).await? as u8;
        port.note_release();
        Ok(byte)
    }

    async fn stop(&mut self, port: &mut Port<'_>) -> Result<(), Trouble> {
        if !std::mem::take(&mut self.is_stopping) {
            self.control(port, STOP).await?;
        }
        port.wait(SR2, |sr2| Ok(sr2 & MSL == 0)).await?;
        let sr1 = port.read(SR1).await?;
        self.check(sr1)?;
        if sr1 & AF != 0 {
            port.write(SR1, 0xFFFF & !AF).await?;
        }
        if sr1 & RXNE != 0 {
            port.read(DR).await?;
        }
        Ok(())
    }

    async fn put_back(&mut self, port: &mut Port<'_>, is_stuck: bool) -> Result<bool, Failure> {
        if is_stuck {
            let settings = self.settings.iter().copied().filter(|(_, value)| *value != 0);
            // ACK takes only once the block is on, so CR1 is written again below.
            let steps: Vec<_> = [(CR1, SWRST), (CR1, 0), (CR2, self.cr2 & !REQUESTS)]
                .into_iter()
                .chain(settings)
                .chain([(CR1, self.cr1)])
                .collect();
            for (offset, value) in steps {
                port.write(offset, value).await?;
            }
        }
        port.write(CR1, self.cr1).await?;
        let is_clear = port.read(SR1).await? & !self.sr1 == 0;
        port.write(CR2, self.cr2).await?;
        Ok(is_clear && port.holds(&[(CR1, self.cr1), (CR2, self.cr2)]).await? && port.holds(&self.settings).await?)
    }
}
