use std::collections::BTreeSet;

use stlink_witness::internals::base::{DeviceId, Span};
use stlink_witness::internals::devicedb::{BoardFile, Devices, Provenance, vendor};

use crate::support::corpus;

fn numbers(cell: &str) -> BTreeSet<u32> {
    cell.split(' ')
        .filter_map(|word| u32::from_str_radix(word.strip_prefix("0x")?.trim_end_matches('U'), 16).ok())
        .collect()
}

#[test]
fn every_file_gives_the_values_listed_for_it() {
    let Some(folder) = corpus().map(|corpus| corpus.join("devicedb")) else { return };
    let listed = std::fs::read_to_string(folder.join("SOURCES.md")).unwrap();
    let rows: Vec<Vec<&str>> = listed
        .lines()
        .filter(|line| line.contains(".xml |"))
        .map(|line| line.split('|').map(str::trim).collect())
        .collect();
    assert_eq!(rows.len(), 40);
    let devices = Devices::new(BoardFile::default(), Some(folder.clone()));
    for row in rows {
        let [_, file, _, _, sram, several, flash, largest, _] = row[..] else { panic!("{row:?}") };
        let device = vendor::read(&folder.join(file)).unwrap();
        assert_eq!((&device.sram_bases, &device.flash_bases), (&numbers(sram), &numbers(flash)), "{file}");
        assert_eq!(device.geometry.largest_sector, numbers(largest).pop_first(), "{file}");

        let part = devices.part(device.id, None);
        assert_eq!(part.vendor_database_refused, None, "{file}");
        let is_vendors = part.ram_load_base.is_some_and(|base| base.provenance == Provenance::VendorDb);
        assert!(!(is_vendors && several == "yes"), "{file}");
        let start_of_flash = part.flash_base.map(|base| Span::new(base.value, 0x2000));
        assert!(
            part.special_areas.iter().all(|area| start_of_flash.is_none_or(|flash| !flash.overlaps(area.span))),
            "{file}"
        );
    }
}

#[test]
fn the_database_seeds_what_is_not_measured() {
    let Some(corpus) = corpus() else { return };
    let devices = Devices::new(BoardFile::default(), Some(corpus.join("devicedb")));
    let part = |id| devices.part(DeviceId(id), None);
    // The database has the N6's vector table where its load base should be.
    assert_eq!(part(0x486).ram_load_base, Some(Provenance::Measured.of(0x3418_0000)));
    assert_eq!(part(0x454).ram_load_base, Some(Provenance::Series.of(0x2000_0000)));
    assert_eq!(part(0x49A).ram_load_base, Some(Provenance::Assumed.of(0x2000_0000)));
    for (id, port) in [(0x484, 1), (0x485, 1), (0x492, 1), (0x482, 0), (0x483, 0)] {
        assert_eq!(part(id).access_port, Provenance::Assumed.of(port), "{id:#X}");
    }
    assert_eq!([0x417, 0x416, 0x460].map(|id| part(id).blank()), [0x00, 0x00, 0xFF]);
    assert_eq!((part(0x451).fold(0x0020_0100), part(0x482).fold(0x0C00_0100)), (0x0800_0100, 0x0800_0100));
    assert!(part(0x417).special_areas.iter().any(|area| area.name == "data EEPROM" && area.span.contains(0x0808_0000)));
}

#[test]
fn banks_lie_where_the_database_puts_them() {
    let Some(corpus) = corpus() else { return };
    let devices = Devices::new(BoardFile::default(), Some(corpus.join("devicedb")));
    let ranges = |id, kib: u32, register: Option<u32>| {
        let layouts = devices.part(DeviceId(id), None).flash_layouts(Some(kib << 10));
        let applying = layouts.iter().filter(|layout| layout.may_apply(|_| register));
        applying.map(|layout| Span::list(&layout.ranges())).collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>()
    };
    assert_eq!(ranges(0x450, 1024, None), ["0x08000000-0x0807FFFF, 0x08100000-0x0817FFFF"]);
    assert_eq!(ranges(0x450, 128, None), ["0x08000000-0x0801FFFF"]);
    assert_eq!(ranges(0x469, 128, Some(1 << 22)), ["0x08000000-0x0800FFFF, 0x08040000-0x0804FFFF"]);
    assert_eq!(ranges(0x469, 256, Some(1 << 22)), ["0x08000000-0x0801FFFF, 0x08040000-0x0805FFFF"]);
    assert_eq!(ranges(0x469, 256, Some(0)), ["0x08000000-0x0803FFFF"]);
    assert_eq!(ranges(0x419, 512, Some(0)), ["0x08000000-0x0807FFFF"]);
    assert_eq!(ranges(0x410, 64, None), ["0x08000000-0x0800FFFF"]);

    // At each size that a file describes, only the G47x and the H7A3, whose sizes do not add up, leave open which addresses are flash.
    for id in vendor::index(&corpus.join("devicedb")).into_keys() {
        let part = devices.part(id, None);
        assert_eq!(part.geometry.layouts.is_empty(), id.0 == 0x500, "{id}");
        for layout in &part.geometry.layouts {
            let kib = (layout.size() >> 10) as u32;
            let is_open = (id.0 == 0x469 && kib < 512) || (id.0, kib) == (0x480, 1024);
            assert_eq!(ranges(id.0, kib, None).len(), 1 + usize::from(is_open), "{id} with {kib} KB");
            assert!(is_open || layout.ranges().len() == 1, "{id} with {kib} KB");
        }
        let has_data_banks = part.geometry.layouts.iter().any(|layout| layout.has_data_banks);
        assert_eq!(has_data_banks, [0x416, 0x417, 0x44A, 0x499].contains(&id.0), "{id}");
    }
}
