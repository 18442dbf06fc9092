//! A target's flash: its banks, and the units that it is erased and programmed in.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::{DeviceId, ErrorKind, Failure, Span, hex};
use crate::devicedb::{Layout, Part, Provenance, Sourced, USUAL_FLASH_BASE, family};
use crate::session::{Access, Board, Identity, flash_io};

const LEAST_BLOCK: u32 = 128 << 10;
/// The widest ECC word of any STM32, for a part whose own is not known.
const WIDEST_WRITE_UNIT: u32 = 32;
const INTERNAL_WINDOW: u32 = 8 << 20;
const EXTERNAL_WINDOW: u32 = 256 << 20;
/// With the rest of a chain, as many as every programmer runs.
const MOST_MODE_REGISTERS: usize = 2;

#[derive(Debug, Clone)]
pub struct Region {
    pub part: Arc<Part>,
    /// Nothing is written below it.
    pub base: Sourced<u32>,
    /// As read from the chip. `None` for external flash, and for the programmer's default.
    pub size: Option<u32>,
    /// Every layout that the chip may have. None, if nothing describes it.
    layouts: Vec<Layout>,
    /// The one layout is that of the flash driver which will erase it, and so are the sectors' numbers.
    is_drivers: bool,
}

impl Region {
    pub fn of(identity: &Identity) -> Self {
        let part = identity.part.clone();
        let size = identity.connection.flash_size.filter(|size| !size.is_default && part.external_loader.is_none());
        let size = size.map(|size| size.kib << 10);
        let base = part.flash_base.unwrap_or(Provenance::Assumed.of(USUAL_FLASH_BASE));
        Self { base, size, layouts: part.flash_layouts(size), is_drivers: false, part }
    }

    /// Also the flash below a base that a board file has moved up. Backups reach into it.
    #[must_use]
    pub fn down_to_origin(self) -> Self {
        Self { base: self.base.provenance.of(self.part.flash_origin()), ..self }
    }

    /// Asks the engine for the layout, or reads the option bits that choose it if they decide whether `spans` are flash.
    pub async fn settle(&mut self, target: &mut Board, spans: &[Span]) -> Result<(), Failure> {
        if target.abilities().tells_sectors && !self.is_external() {
            let untouched = |mut failure: Failure| {
                failure.message.push_str("; nothing was erased");
                failure
            };
            self.adopt(flash_io::sectors(target).await.map_err(untouched)?);
            return Ok(());
        }
        let disputed = Span::subtract(self.possible_ranges(), &self.sure_ranges());
        if !spans.iter().any(|span| disputed.iter().any(|range| range.overlaps(self.folded(*span)))) {
            return Ok(());
        }
        self.read_option_bits(target).await
    }

    /// Before an erase: finds the size if connecting did not, and the layout if its sectors are in dispute.
    pub async fn settle_sectors(&mut self, target: &mut Board) -> Result<(), Failure> {
        if self.size.is_none() && !self.is_external() {
            self.size = self.read_size(target).await?;
            self.layouts = self.part.flash_layouts(self.size);
        }
        if target.abilities().tells_sectors {
            return self.settle(target, &[]).await;
        }
        let sectors = self.possible_sectors().len();
        if self.layouts.iter().all(|layout| layout.sectors().count() == sectors) {
            return Ok(());
        }
        self.read_option_bits(target).await
    }

    /// An H563 lets its size register be read only after a reset. A chip that never tells has the most flash that it
    /// can have if the end of that can be read. A smaller size is not inferred, as a read has other reasons to fail.
    async fn read_size(&self, target: &mut Board) -> Result<Option<u32>, Failure> {
        if let Some(register) = self.part.size_register() {
            let words = flash_io::layout_registers(target, &[register & !3]).await?;
            let kib = words.values().next().and_then(|&word| family::flash_kib(self.part.id, register, word));
            if let Some(kib) = kib.filter(|&kib| self.part.can_have_flash(kib)) {
                return Ok(Some(kib << 10));
            }
        }
        let Some(most) = self.part.most_flash() else { return Ok(None) };
        let last_word = self.part.flash_origin().saturating_add(most - 4);
        Ok(flash_io::layout_registers(target, &[last_word]).await?.contains_key(&last_word).then_some(most))
    }

    async fn read_option_bits(&mut self, target: &mut Board) -> Result<(), Failure> {
        let tests = self.layouts.iter().flat_map(|layout| layout.modes.iter().flatten());
        let registers: BTreeSet<u32> = tests.map(|test| test.address).collect();
        if registers.is_empty() {
            return Ok(());
        }
        let registers: Vec<u32> = registers.into_iter().take(MOST_MODE_REGISTERS).collect();
        let words = flash_io::layout_registers(target, &registers).await?;
        let may_apply = |layout: &Layout| layout.may_apply(|address| words.get(&address).copied());
        if self.layouts.iter().any(may_apply) {
            self.layouts.retain(may_apply);
        }
        Ok(())
    }

    /// A driver that cannot read the size takes the largest of the series, and one that reads an impossible size believes
    /// it. So its layout counts only if the size agrees.
    fn adopt(&mut self, sectors: Vec<Span>) {
        let layout = Layout { banks: vec![sectors], modes: vec![Vec::new()], has_data_banks: false };
        self.is_drivers = self.size.map(u64::from) == Some(layout.size());
        if self.is_drivers {
            self.layouts = vec![layout];
        }
    }

    pub fn is_external(&self) -> bool {
        self.part.external_loader.is_some()
    }

    pub fn write_access(&self) -> Access {
        if self.is_external() { Access::Loader } else { Access::UnderReset }
    }

    /// The addresses that may be written: flash, or what could be flash where that is not certain.
    pub fn ranges(&self) -> Vec<Span> {
        Span::subtract(self.possible_ranges(), &[Span::new(0, self.base.value)])
    }

    /// All of main flash, if it is certain where that lies.
    pub fn whole(&self) -> Option<Vec<Span>> {
        let ranges = self.possible_ranges();
        (self.size.is_some() && !self.layouts.is_empty() && ranges == self.sure_ranges()).then_some(ranges)
    }

    /// Whether a mass erase may take more than [`Self::whole`].
    pub fn has_data_banks(&self) -> bool {
        self.layouts.iter().any(|layout| layout.has_data_banks)
    }

    pub fn write_unit(&self) -> u32 {
        self.part.geometry.write_unit.unwrap_or(WIDEST_WRITE_UNIT).max(4)
    }

    /// Fails for an MPU, and for a chip of another maker, of whose flash too little is known to back it up.
    pub fn check_is_changeable(&self) -> Result<(), Failure> {
        if self.part.family.is_mpu {
            let message = format!("device {} is an MPU, which has no internal flash", self.part.id);
            return Err(Failure::new(ErrorKind::Unsupported, message)
                .next("Write its boot medium with STM32CubeProgrammer itself, after release_probe."));
        }
        if self.part.id != DeviceId::NOT_AN_STM32 {
            return Ok(());
        }
        Err(Failure::new(
            ErrorKind::Unsupported,
            "only an STM32's flash is written, and this chip is none; nothing was erased",
        )
        .next("Program it with OpenOCD itself, after release_probe. verify_firmware and the other tools then work."))
    }

    /// Refuses a span that is not main flash. `name` says what it is to the user.
    pub fn admit(&self, span: Span, name: &str) -> Result<(), Failure> {
        let (folded, ranges) = (self.folded(span), self.ranges());
        let inside = ranges.iter().any(|range| range.covers(folded));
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
            _ if ranges.len() > 1 => "Give each bank a region in the linker script, and flash the ELF or HEX file.",
            _ => "Check the address, and the flash size in the linker script.",
        };
        let flash = if self.size.is_some() { Span::list(&ranges) } else { format!("from {}", hex(self.base.value)) };
        let message = format!("{name} at {span} is outside this part's flash ({flash}); nothing was erased");
        Err(Failure::new(ErrorKind::ImageMisplaced, message).next(step))
    }

    /// The blocks to save before `spans` are written. No sector reaches out of a block.
    pub fn blocks(&self, spans: &[Span]) -> Vec<Span> {
        // The F7 has sectors of 256 KB, and so have some external chips.
        let assumed = if self.part.series == "STM32F7" || self.is_external() { 2 * LEAST_BLOCK } else { LEAST_BLOCK };
        let largest =
            self.certain_sectors().iter().map(|sector| sector.len).max().max(self.part.geometry.largest_sector);
        let block = largest.unwrap_or(assumed).clamp(LEAST_BLOCK, 1 << 24).next_power_of_two();
        let ranges = [self.sure_ranges(), self.possible_ranges()].concat();
        self.in_each_view(spans, |span| {
            let around = ranges.iter().find(|range| range.covers(span));
            around.and_then(|range| range.intersection(span.aligned(block))).into_iter().collect()
        })
    }

    /// The blocks to save before the sectors in `spans` are erased. An erase goes by numbers, and where those are only
    /// from ST's database, a wrong one could reach any of flash.
    pub fn blocks_at_risk(&self, spans: &[Span]) -> Vec<Span> {
        if self.certain_sectors().is_empty() { self.possible_ranges() } else { self.blocks(spans) }
    }

    /// What writing `spans` erases, or more where the sectors are not certain.
    pub fn erase_extent(&self, spans: &[Span]) -> Vec<Span> {
        let sectors = self.possible_sectors();
        self.in_each_view(spans, |span| {
            let touched = Span::merge(sectors.iter().copied().filter(|sector| sector.overlaps(span)), 0);
            match self.part.geometry.largest_sector {
                _ if touched.iter().any(|run| run.covers(span)) => touched,
                Some(size) => vec![span.aligned(size)],
                None => self.blocks(&[span]),
            }
        })
    }

    /// The sectors of every layout that the chip may have, in order.
    pub fn possible_sectors(&self) -> Vec<Span> {
        self.layouts.iter().flat_map(Layout::sectors).collect::<BTreeSet<Span>>().into_iter().collect()
    }

    /// Every sector in order, if they are measured or the flash driver's own; otherwise none.
    pub fn certain_sectors(&self) -> Vec<Span> {
        if self.part.geometry.is_measured || self.is_drivers { self.possible_sectors() } else { Vec::new() }
    }

    /// The programmer's numbers for the sectors of `spans`. How it counts after a gap is not recorded.
    pub fn sector_numbers(&self, spans: &[Span]) -> Option<Vec<u32>> {
        let layout = self.layouts.first().filter(|_| self.part.geometry.is_measured || self.is_drivers)?;
        let gapless = if self.size.is_some() { layout.ranges() } else { Span::merge(layout.banks.first()?.clone(), 0) };
        let counted = gapless.first()?;
        let touched = (0..).zip(layout.sectors()).filter(|(_, sector)| spans.iter().any(|span| span.overlaps(*sector)));
        (self.is_drivers || spans.iter().all(|span| counted.covers(*span)))
            .then(|| touched.map(|(number, _)| number).collect())
    }

    /// `span` as main flash has it, whichever view of flash it lies in.
    pub fn folded(&self, span: Span) -> Span {
        Span::new(self.part.fold(span.start), span.len)
    }

    /// What is flash in any layout that the chip may have.
    fn possible_ranges(&self) -> Vec<Span> {
        if self.size.is_some() && !self.layouts.is_empty() {
            return Span::merge(self.layouts.iter().flat_map(Layout::ranges), 0);
        }
        let window = if self.is_external() { EXTERNAL_WINDOW } else { INTERNAL_WINDOW };
        let (origin, window) = (self.part.flash_origin(), self.part.most_flash().unwrap_or(window));
        vec![Span::between(origin, u64::from(origin) + u64::from(self.size.unwrap_or(window)))]
    }

    /// What is flash in all of them.
    fn sure_ranges(&self) -> Vec<Span> {
        let possible = self.possible_ranges();
        let layouts = self.layouts.iter().filter(|_| self.size.is_some());
        let lacking: Vec<Span> = layouts.flat_map(|it| Span::subtract(possible.clone(), &it.ranges())).collect();
        Span::subtract(possible, &lacking)
    }

    /// Widens each span as main flash has it, and gives the result in the span's own view.
    fn in_each_view(&self, spans: &[Span], widen: impl Fn(Span) -> Vec<Span>) -> Vec<Span> {
        let widened = spans.iter().flat_map(|&span| {
            let folded = self.folded(span);
            let offset = span.start.wrapping_sub(folded.start);
            widen(folded).into_iter().map(move |wide| Span::new(wide.start.wrapping_add(offset), wide.len))
        });
        Span::merge(widened, 0)
    }
}
