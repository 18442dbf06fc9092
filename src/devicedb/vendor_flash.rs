//! The banks and sectors in a file of ST's database, and the register values that choose among them.

use super::FlashGeometry;
use super::layout::{Layout, RegisterTest};
use super::vendor::{Element, number};
use crate::base::Span;

/// No part's main flash reaches this far from its start. Data flash lies beyond.
const WINDOW: u32 = 16 << 20;
/// Between 0x08000000 and its secure view.
const SECURE_OFFSET: u32 = 0x0400_0000;
const MOST_SECTORS: usize = 1 << 14;
const MOST_LAYOUTS: usize = 64;
const MOST_MODES: usize = 256;

pub(super) fn geometry(device: &Element, flash: &Element) -> FlashGeometry {
    let sectors = flash.find(&["Configuration", "Bank", "Field", "Parameters"]);
    let origin =
        flash.find(&["Configuration", "Parameters"]).iter().filter_map(|whole| Some(whole.span()?.start)).min();
    let size_register = flash.find(&["FlashSize"]).first().and_then(|size| size.number("address"));
    let modes = modes(device, size_register);
    let configurations = flash.find(&["Configuration"]).into_iter().take(MOST_LAYOUTS);
    FlashGeometry {
        origin,
        layouts: configurations.flat_map(|it| layouts(it, origin.unwrap_or_default(), &modes)).collect(),
        is_measured: false,
        largest_sector: sectors.iter().filter_map(|sector| Some(sector.span()?.len)).max(),
        write_unit: flash
            .find(&["Configuration"])
            .iter()
            .filter_map(|it| number(it.text_of("Alignment")))
            .filter(|unit| unit.is_power_of_two() && *unit <= 128)
            .max(),
        erased_value: number(flash.text_of("ErasedValue")).map(|value| value as u8),
        size_register,
    }
}

/// The numbered configurations of a debug connection. The size is left out, as the sectors tell it, and so is a
/// condition that takes more than one read.
fn modes(device: &Element, size_register: Option<u32>) -> Vec<(u32, Vec<RegisterTest>)> {
    let test = |condition: &Element| {
        let [read] = condition.children() else { return None };
        let (address, mask, value) = (read.number("address")?, read.number("mask")?, read.number("value")?);
        (mask != 0 && Some(address) != size_register).then_some(RegisterTest { address, mask, value })
    };
    let interfaces = device.find(&["Configurations", "Interface"]).into_iter();
    let debug = interfaces.filter(|interface| interface.attribute("name") == Some("JTAG_SWD"));
    let configurations = debug.flat_map(|interface| interface.find(&["Configuration"])).take(MOST_MODES);
    configurations
        .filter_map(|it| Some((it.number("number")?, it.children().iter().filter_map(test).take(8).collect())))
        .collect()
}

/// Fields with a `Condition` are alternatives, so there is a layout for each.
fn layouts(configuration: &Element, origin: u32, modes: &[(u32, Vec<RegisterTest>)]) -> Vec<Layout> {
    let modes: Vec<Vec<RegisterTest>> = match configuration.attribute("config") {
        // This list is decimal, and the numbers that it refers to are hex.
        Some(list) => {
            let is_listed = |number: u32| list.split(',').any(|listed| listed.trim().parse() == Ok(number));
            modes.iter().filter(|(number, _)| is_listed(*number)).map(|(_, tests)| tests.clone()).collect()
        }
        None => vec![Vec::new()],
    };
    let mut variants: Vec<&str> =
        configuration.find(&["Bank", "Field"]).iter().map(|field| field.text_of("Condition")).collect();
    variants.sort_unstable();
    variants.dedup();
    if variants.len() > 1 {
        variants.retain(|variant| !variant.is_empty());
    }
    let stated_size = configuration.find(&["Parameters"]).first().and_then(|whole| whole.number("size"));
    let layout = |variant: &str| {
        let mut layout = Layout { modes: modes.clone(), ..Layout::default() };
        for bank in configuration.find(&["Bank"]) {
            let sectors = sectors(bank, variant, origin)?;
            let is_full = stated_size.is_some_and(|size| layout.size() >= size.into());
            match sectors.first() {
                Some(first) if is_full || !Span::new(origin, WINDOW).covers(*first) => layout.has_data_banks = true,
                Some(_) => layout.banks.push(sectors),
                None => {}
            }
            if layout.sectors().count() > MOST_SECTORS {
                return None;
            }
        }
        let sectors: Vec<Span> = layout.sectors().collect();
        let is_sound = sectors.first()?.start == origin && sectors.is_sorted_by(|a, b| a.end() <= b.start.into());
        is_sound.then_some(layout)
    };
    let mut layouts: Vec<Layout> = variants.iter().copied().take(4).filter_map(layout).collect();
    if let ([layout], Some(size)) = (&layouts[..], stated_size) {
        layouts.extend(spread_over(layout, origin, size));
    }
    layouts
}

/// Two banks that fill less than the stated size contradict it, so bank 2 may as well start half-way through that.
fn spread_over(layout: &Layout, origin: u32, size: u32) -> Option<Layout> {
    let [first, second] = &layout.banks[..] else { return None };
    let shift = origin.checked_add(size / 2)?.checked_sub(second.first()?.start).filter(|&shift| shift > 0)?;
    let moved = second.iter().map(|sector| Some(Span::new(sector.start.checked_add(shift)?, sector.len)));
    let banks = vec![first.clone(), moved.collect::<Option<_>>()?];
    (layout.size() < size.into()).then(|| Layout { banks, ..layout.clone() })
}

/// `None` if a field makes no sense.
fn sectors(bank: &Element, variant: &str, origin: u32) -> Option<Vec<Span>> {
    let mut sectors = Vec::new();
    for field in bank.find(&["Field"]).into_iter().filter(|it| ["", variant].contains(&it.text_of("Condition"))) {
        let run = *field.find(&["Parameters"]).first()?;
        let first = run.span().filter(|first| first.len > 0)?;
        let start = first.start.checked_sub(SECURE_OFFSET).filter(|&start| start >= origin).unwrap_or(first.start);
        for index in 0..run.number("occurrence")? {
            let sector = Span::new(start.checked_add(index.checked_mul(first.len)?)?, first.len);
            sectors.push(Some(sector).filter(|_| sectors.len() < MOST_SECTORS)?);
        }
    }
    Some(sectors)
}
