//! A target's flash: its bounds and the units that it is erased and programmed in.

use std::sync::Arc;

use crate::base::{ErrorKind, Failure, Span, hex};
use crate::devicedb::{Part, Provenance, Sourced, USUAL_FLASH_BASE};
use crate::probe::{Access, Identity};

const LEAST_BLOCK: u32 = 128 << 10;
/// The widest ECC word of any STM32, for a part whose own is not known.
const WIDEST_WRITE_UNIT: u32 = 32;
const INTERNAL_WINDOW: u32 = 8 << 20;
const EXTERNAL_WINDOW: u32 = 256 << 20;

#[derive(Debug, Clone)]
pub struct Region {
    pub part: Arc<Part>,
    /// Nothing is written below it.
    pub base: Sourced<u32>,
    /// As read from the chip. `None` for external flash, and for the programmer's default.
    pub size: Option<u32>,
}

impl Region {
    pub fn of(identity: &Identity) -> Self {
        let part = identity.part.clone();
        let size = identity.banner.flash_size.filter(|size| !size.is_default && part.external_loader.is_none());
        let base = part.flash_base.unwrap_or(Provenance::Assumed.of(USUAL_FLASH_BASE));
        Self { base, size: size.map(|size| size.kib << 10), part }
    }

    /// Also the flash below a base that a board file has moved up. Backups reach into it.
    #[must_use]
    pub fn down_to_origin(self) -> Self {
        Self { base: self.base.provenance.of(self.part.flash_origin()), ..self }
    }

    pub fn is_external(&self) -> bool {
        self.part.external_loader.is_some()
    }

    pub fn write_access(&self) -> Access {
        if self.is_external() { Access::Loader } else { Access::UnderReset }
    }

    /// Flash, or where its size is not known, the addresses that could be flash.
    pub fn span(&self) -> Span {
        let window = if self.is_external() { EXTERNAL_WINDOW } else { INTERNAL_WINDOW };
        Span::between(self.base.value, u64::from(self.part.flash_origin()) + u64::from(self.size.unwrap_or(window)))
    }

    /// All that a mass erase takes, if the chip has told its size.
    pub fn whole(&self) -> Option<Span> {
        self.size.and(self.clipped(Span::new(0, u32::MAX), self.base.value))
    }

    pub fn write_unit(&self) -> u32 {
        self.part.geometry.write_unit.unwrap_or(WIDEST_WRITE_UNIT).max(4)
    }

    /// Refuses a span that is not main flash. `name` says what it is to the user.
    pub fn admit(&self, span: Span, name: &str) -> Result<(), Failure> {
        let folded = Span::new(self.part.fold(span.start), span.len);
        let inside = self.span().covers(folded);
        let areas = self.part.special_areas.iter().filter(|_| !(inside && self.size.is_some()));
        if let Some(area) = areas.filter(|area| area.span.overlaps(folded)).min_by_key(|area| area.name.len()) {
            let message =
                format!("{name} at {span} lies in {}, which this tool never writes; nothing was erased", area.name);
            return Err(Failure::new(ErrorKind::ProtectedArea, message)
                .next("Leave that range out of the file (objcopy --remove-section), and set it with ST's own tools."));
        }
        if inside {
            return Ok(());
        }
        let step = match span.start >> 28 {
            0x1..=0x3 if span.start >> 20 != 0x100 || span.start < 0x1004_0000 => {
                "That is RAM. Mark the section NOLOAD or load it `AT> FLASH`; a program linked for RAM goes to run_firmware."
            }
            0x6..=0x9 if !self.is_external() => {
                "That is external flash: leave it out, or name its external_loader in a board file."
            }
            _ if self.base.provenance == Provenance::Assumed => "Give this part's flash_base in a board file.",
            _ => "Check the address, and the flash size in the linker script.",
        };
        let flash =
            if self.size.is_some() { self.span().to_string() } else { format!("from {}", hex(self.base.value)) };
        let message = format!("{name} at {span} is outside this part's flash ({flash}); nothing was erased");
        Err(Failure::new(ErrorKind::ImageMisplaced, message).next(step))
    }

    /// The blocks to save before `spans` are written. No sector reaches out of a block.
    pub fn blocks(&self, spans: impl IntoIterator<Item = Span>) -> Vec<Span> {
        let assumed = if self.part.series == "STM32F7" { 2 * LEAST_BLOCK } else { LEAST_BLOCK };
        let block =
            self.part.geometry.largest_sector.unwrap_or(assumed).clamp(LEAST_BLOCK, 1 << 24).next_power_of_two();
        Span::merge(spans.into_iter().filter_map(|span| self.clipped(span.aligned(block), span.start)), 0)
    }

    /// What writing `spans` erases, or more where the sectors are not known.
    pub fn erase_extent(&self, spans: Vec<Span>) -> Vec<Span> {
        let touched = |sector: &Span| spans.iter().any(|span| span.overlaps(*sector));
        match (self.sectors(), self.part.geometry.largest_sector) {
            (sectors, _) if !sectors.is_empty() => Span::merge(sectors.into_iter().filter(touched), 0),
            (_, Some(size)) => Span::merge(spans.iter().map(|span| span.aligned(size)), 0),
            (_, None) => self.blocks(spans),
        }
    }

    /// Every sector in order, on a measured part; otherwise none.
    pub fn sectors(&self) -> Vec<Span> {
        let sizes = self.part.geometry.sectors.iter().flat_map(|&(count, size)| (0..count).map(move |_| size));
        let first = self.part.flash_origin();
        let sizes = sizes.filter(|_| self.part.geometry.origin == Some(first));
        let sectors =
            sizes.scan(first, |next, size| Some(Span::new(std::mem::replace(next, next.wrapping_add(size)), size)));
        sectors.take_while(|sector| u64::from(sector.start) < self.span().end()).collect()
    }

    /// `block` without what lies past the end of flash, in the view of flash that `near` is in.
    fn clipped(&self, block: Span, near: u32) -> Option<Span> {
        let view = near - self.part.fold(near).min(near);
        let start = self.part.flash_origin();
        block.intersection(Span::between(start.checked_add(view)?, self.span().end() + u64::from(view)))
    }
}
