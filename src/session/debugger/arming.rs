//! Setting breakpoints, watches and vector catches on a held core, and taking them out again.

use std::time::Duration;

use tokio::time::timeout;

use crate::base::{ErrorKind, Failure, Span, hex};
use crate::cortexm::{Cpu, DEMCR, DEMCR_TRCENA, NVIC_ICER0, NVIC_ISER0, vector_catches};
use crate::engine::{Point, false_data};
use crate::session::hold::Hold;
use crate::session::stranded::Record;

const DISARM_WAIT: Duration = Duration::from_secs(2);

/// What a hold has set on its core.
#[derive(Default)]
pub(in crate::session) struct Armed {
    points: Vec<Point>,
    /// The bits of DEMCR that we added.
    catches: u32,
    /// Each word of which we have changed some bits: its address, those bits, and the word as it was.
    pub(super) borrowed: Vec<(u32, u32, u32)>,
    /// The IRQs that we have disabled.
    pub(super) held_back: Vec<u32>,
    /// `None` where the engine takes out by itself what a hold that died has left.
    record: Option<Record>,
}

impl Armed {
    pub fn with(record: Option<Record>) -> Self {
        Self { record, ..Self::default() }
    }

    pub fn is_any(&self) -> bool {
        self.catches != 0 || !self.points.is_empty() || !self.borrowed.is_empty() || !self.held_back.is_empty()
    }
}

impl Hold {
    pub(in crate::session) async fn arm(&mut self, cpu: Cpu, points: &[Point]) -> Result<(), Failure> {
        // Watches need the trace unit on.
        let (demcr, wanted) = (self.control.true_word(DEMCR).await?, vector_catches(cpu) | DEMCR_TRCENA);
        if let Some(record) = &mut self.armed.record {
            record.note(self.armed.catches | wanted & !demcr, &[&self.armed.points, points].concat());
        }
        if demcr & wanted != wanted {
            self.armed.catches |= wanted & !demcr;
            self.control.write(DEMCR, &(demcr | wanted).to_le_bytes()).await?;
        }
        self.keep_only(points).await?;
        for &point in points {
            if self.armed.points.contains(&point) {
                continue;
            }
            // Listed first, as the wait for the reply can be cancelled.
            self.armed.points.push(point);
            if !self.control.insert(point).await? {
                self.armed.points.pop();
                let message = format!("{} could not be set", describe(point));
                return Err(Failure::new(ErrorKind::BreakpointRefused, message)
                    .next("Check that this part has memory there, or give fewer locations."));
            }
        }
        Ok(())
    }

    /// For a word outside the core. Someone else's reset can end the halt, and a core that dozes may then give zeros.
    pub(super) async fn word_to_change(&mut self, address: u32) -> Result<u32, Failure> {
        let word = self.control.true_word(address).await?;
        let Some(id_code) = self.id_code.filter(|_| word == 0) else { return Ok(word) };
        let (before, word) = (self.control.word(id_code).await?, self.control.true_word(address).await?);
        if before == 0 || self.control.word(id_code).await? == 0 { Err(false_data(0)) } else { Ok(word) }
    }

    /// Disables those of `irqs` that are enabled. They stay pending meanwhile.
    pub(super) async fn hold_back(&mut self, irqs: &[u32]) -> Result<(), Failure> {
        for &irq in irqs {
            let (offset, bit) = place_of(irq);
            if self.control.true_word(NVIC_ISER0 + offset).await? & bit != 0 {
                self.armed.held_back.push(irq);
                self.control.write(NVIC_ICER0 + offset, &bit.to_le_bytes()).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn let_interrupts_in(&mut self) -> Result<(), Failure> {
        while let Some((offset, bit)) = self.armed.held_back.last().copied().map(place_of) {
            self.control.write(NVIC_ISER0 + offset, &bit.to_le_bytes()).await?;
            self.armed.held_back.pop();
        }
        Ok(())
    }

    async fn keep_only(&mut self, points: &[Point]) -> Result<(), Failure> {
        let mut stuck = None;
        for point in self.armed.points.clone().into_iter().filter(|point| !points.contains(point)) {
            match self.control.remove(point).await? {
                true => self.armed.points.retain(|other| *other != point),
                false => stuck = Some(point),
            }
        }
        let Some(point) = stuck else { return Ok(()) };
        Err(Failure::new(ErrorKind::ToolFailed, format!("{} could not be removed", describe(point)))
            .next("Call release_probe, and load the program again."))
    }

    pub(in crate::session) async fn disarm(&mut self) -> Result<(), Failure> {
        // A GDB server takes no commands while the core runs.
        if self.control.is_running().await? && self.is_gdb_server {
            self.control.interrupt().await?;
        }
        self.let_interrupts_in().await?;
        if self.armed.catches != 0 {
            let demcr = self.control.true_word(DEMCR).await? & !self.armed.catches;
            self.control.write(DEMCR, &demcr.to_le_bytes()).await?;
            self.armed.catches = 0;
        }
        while let Some(&(address, bits, before)) = self.armed.borrowed.last() {
            let word = self.word_to_change(address).await? & !bits | before & bits;
            self.control.write(address, &word.to_le_bytes()).await?;
            self.armed.borrowed.pop();
        }
        self.keep_only(&[]).await?;
        self.armed.record.iter_mut().for_each(|record| record.note(0, &[]));
        Ok(())
    }

    /// For a call that was cut short. False if something may be left set.
    pub(in crate::session) async fn disarm_anyhow(&mut self) -> bool {
        !self.armed.is_any() || matches!(timeout(DISARM_WAIT, self.disarm()).await, Ok(Ok(())))
    }
}

/// Its word's offset in each of the NVIC's banks, and its bit.
fn place_of(irq: u32) -> (u32, u32) {
    (irq / 32 * 4, 1 << (irq % 32))
}

fn describe(point: Point) -> String {
    match point {
        Point::Software(address) | Point::Hardware(address) => format!("a breakpoint at {}", hex(address)),
        Point::Watch(Span { start, .. }) => format!("a watch on {}", hex(start)),
    }
}
