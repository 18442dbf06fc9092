//! Where an image goes in flash, and the refusals that come before anything is erased.

use serde_json::json;

use super::{Region, backup, boot};
use crate::base::{Advice, ErrorKind, Failure, Span, When, hex};
use crate::devicedb::{Provenance, USUAL_FLASH_BASE};
use crate::program::image::{Format, Image};
use crate::reports::{Hex, Placement, ranges};
use crate::session::{Board, Identity};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Needs none of the rules that guard against a write to a wrong place.
    Compare,
    Write,
    /// A write of what the caller says is not a program.
    WriteData,
}

/// An image whose every byte lies in main flash.
#[derive(Debug)]
pub struct Placed {
    pub image: Image,
    pub region: Region,
    /// One of our backups: its blank bytes are to be left erased, not programmed.
    pub is_backup: bool,
}

pub fn place(
    image: Image,
    address: Option<u32>,
    identity: &Identity,
    purpose: Purpose,
    report: &mut Placement,
) -> Result<Placed, Failure> {
    let region = Region::of(identity);
    if purpose != Purpose::Compare {
        region.check_is_changeable()?;
    }
    let is_backup = backup::is_backup_of(&image, region.part.id)?;
    let region = if is_backup { region.down_to_origin() } else { region };
    let image = match image.format {
        Format::Bin => place_binary(image, address, &region, purpose, report)?,
        Format::Elf | Format::Hex => {
            if purpose != Purpose::Compare && !is_backup {
                check_bounds_are_known(identity, &region)?;
            }
            fold_alias(image, &region, report)?
        }
    };
    report.image_size_bytes = Some(image.bytes.len());
    if image.format != Format::Bin {
        report_runs(&image, &region, report);
    }
    let placed = Placed { image, region, is_backup };
    placed.check_bounds()?;
    if purpose == Purpose::Write && !is_backup {
        boot::check(&placed)?;
    }
    Ok(placed)
}

fn place_binary(
    image: Image,
    address: Option<u32>,
    region: &Region,
    purpose: Purpose,
    report: &mut Placement,
) -> Result<Image, Failure> {
    let base = region.base;
    if address.is_none() && purpose != Purpose::Compare && base.provenance != Provenance::Measured {
        let message = format!(
            "a .bin carries no address, and this part's flash base is {}, not measured",
            base.provenance.label()
        );
        return Err(Failure::new(ErrorKind::AddressMissing, message).next(format!(
            "Give `address` (probably \"{}\"), or flash a HEX file of the same image.",
            hex(base.value)
        )));
    }
    let start = address.unwrap_or(base.value);
    report.address = Some(Hex(start));
    let image = fold_alias(image.moved(|offset| offset.wrapping_add(start))?, region, report)?;
    // The boot address has a rule of its own, for every format.
    let is_checked = |span: &Span| {
        purpose == Purpose::Write
            && !region.is_external()
            && Some(region.part.fold(span.start)) != region.part.boot_address()
    };
    let Some(span) = image.bytes.spans().next().filter(is_checked) else { return Ok(image) };

    let entry = boot::entry(&image, span.start);
    if entry.is_some_and(|entry| span.contains(entry) || span.contains(region.part.fold(entry))) {
        return Ok(image);
    }
    let problem = match entry {
        Some(entry) => format!("its reset vector {} lies outside {span}: it is linked for another address", hex(entry)),
        None => "it does not start with a vector table".into(),
    };
    if address.is_none() {
        return Err(Failure::new(
            ErrorKind::ImageMisplaced,
            format!("this .bin would not boot, as {problem}; nothing was erased"),
        )
        .next("Give the `address` that it is meant for, or flash a HEX file of the same image."));
    }
    if entry.is_some() || span.start == base.value {
        report.vector_warning = Some(format!("This .bin will not run from here: {problem}."));
    }
    Ok(image)
}

/// The addresses inside a file can be checked only against a flash whose bounds are known.
fn check_bounds_are_known(identity: &Identity, region: &Region) -> Result<(), Failure> {
    let base = region.base;
    let usual =
        Span::new(region.part.family.flash.map_or(USUAL_FLASH_BASE, |it| it.value), 0x1_0000).contains(base.value);
    let problem = match base.provenance {
        _ if region.is_external() => "its flash is external".into(),
        _ if identity.connection.flash_size.is_none() => "the connect reports no flash size".into(),
        Provenance::Assumed => "its flash base is not known".into(),
        Provenance::VendorDb | Provenance::UserStated if !usual => {
            format!("its flash base, {}, is unusual and not measured", hex(base.value))
        }
        _ => return Ok(()),
    };
    Err(Failure::new(
        ErrorKind::Unsupported,
        format!("an ELF or HEX file cannot be checked against this part's flash: {problem}"),
    )
    .next(Advice::new("Convert it (objcopy -O binary) and give the .bin with `address`.").when(
        When::NotTaken("address"),
        "Call board_state to see what is known of this part's flash, or link the program to run from RAM.",
    )))
}

fn fold_alias(image: Image, region: &Region, report: &mut Placement) -> Result<Image, Failure> {
    let used = region.part.flash_alias().filter(|alias| image.bytes.spans().any(|span| alias.window.overlaps(span)));
    let Some(alias) = used else { return Ok(image) };
    let view = format!(
        "Addresses from {} are a second view of the flash at {}",
        hex(alias.window.start),
        hex(USUAL_FLASH_BASE)
    );
    report.alias_note = Some(format!("{view}, and were checked as such."));
    if alias.writable { Ok(image) } else { image.moved(|address| alias.fold(address)) }
}

fn report_runs(image: &Image, region: &Region, report: &mut Placement) {
    let spans: Vec<Span> = image.bytes.spans().collect();
    report.runs = ranges(&spans);
    let gaps: Vec<Span> =
        spans.windows(2).map(|pair| Span::between(pair[0].last() + 1, pair[1].start.into())).collect();
    report.gaps = ranges(&gaps);
    report.gaps_note = gaps.first().map(|_| "Gaps are not compared or filled. Data in one is a neighbour.");
    let provenance = region.base.provenance;
    report.flash_base_provenance = (provenance != Provenance::Measured).then(|| provenance.label());
    let size_from = if region.size.is_some() { "the chip" } else { "not known; bounded by what can be read" };
    let flash = region.ranges();
    let (low, high) = (flash.first().map(|range| hex(range.start)), flash.last().map(|range| hex(range.last())));
    report.flash_range_checked = Some(json!({"low": low, "high": high, "size_from": size_from}));
    report.flash_banks = if flash.len() > 1 { ranges(&flash) } else { Vec::new() };
}

impl Placed {
    /// The error says why a reset would not start it.
    pub fn check_can_start(&self) -> Result<(), &'static str> {
        let part = &self.region.part;
        if part.boot_pins.is_some() {
            Err("this part is written in development boot, and boots from flash only once BOOT1 is moved")
        } else if self.image.vector_table(|address| part.fold(address)).is_none() {
            Err("this file has no vector table that points into it, so it is no program for this address")
        } else {
            Ok(())
        }
    }

    /// Checks the image again once option bits have told where the banks are, if that was open.
    pub async fn settle(&mut self, target: &mut Board) -> Result<(), Failure> {
        self.region.settle(target, &self.image.bytes.spans().collect::<Vec<_>>()).await?;
        self.check_bounds()
    }

    fn check_bounds(&self) -> Result<(), Failure> {
        let (image, region, flash) = (&self.image, &self.region, self.region.ranges());
        for span in image.bytes.spans() {
            let starts_inside = flash.iter().any(|range| range.contains(region.part.fold(span.start)));
            let stray = if starts_inside { span.last() } else { span.start };
            region.admit(span, &image.section_at(stray).map_or("the data".into(), |name| format!("section {name}")))?;
        }
        Ok(())
    }

    /// What it takes, if anything more than a reset, for this image to boot.
    pub fn boot_step(&self) -> &'static str {
        let is_signed = self.image.bytes.runs().first().is_some_and(|run| run.bytes.starts_with(boot::SIGNED_HEADER));
        match self.region.part.requires_signing.filter(|_| !self.is_backup) {
            Some(required) if required.value && is_signed => "To boot it, set BOOT1 low and reset the board.",
            Some(required) if required.value => {
                "The boot ROM needs ST's header, which this file lacks. Run `STM32_SigningTool_CLI -bin IN.bin -nk -t fsbl \
                 -hv 2.3 -align -o OUT.bin`, write OUT.bin, then set BOOT1 low and reset."
            }
            _ => "It was not seen running: call reset_target, or give start: true next time.",
        }
    }
}
