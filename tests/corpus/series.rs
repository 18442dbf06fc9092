//! The table of families, and the option bits that the OpenOCD engine knows, against ST's database.

use std::collections::BTreeSet;

use stlink_witness::internals::base::{files, parse_address};
use stlink_witness::internals::devicedb::family::{Family, value};
use stlink_witness::internals::devicedb::vendor;
use stlink_witness::internals::openocd::option_bytes;

use crate::support::corpus;

#[test]
fn series_sizes_and_option_bits_are_where_st_s_database_has_them() {
    let Some(folder) = corpus().map(|corpus| corpus.join("devicedb")) else { return };
    let (mut parts, mut fields, mut disputed) = (0, 0, Vec::new());
    for path in files::entries(&folder).into_iter().filter(|path| path.extension().is_some_and(|it| it == "xml")) {
        let device = vendor::read(&path).unwrap();
        let family = Family::of(device.id).unwrap_or_else(|| panic!("the table lacks {}", device.id));
        let text = std::fs::read_to_string(&path).unwrap();
        let document = roxmltree::Document::parse(&text).unwrap();
        let named = |name: &'static str| document.descendants().filter(move |node| node.has_tag_name(name));
        let address = |node: roxmltree::Node<'_, '_>| parse_address(node.attribute("address")?.trim());
        assert!(device.series.starts_with(family.series), "{}", device.id);
        assert!(value(family.flash).is_none_or(|ours| Some(ours) == device.flash_base()), "{}", device.id);
        let largest = device.geometry.layouts.iter().map(|layout| (layout.size() >> 10) as u32).max();
        let (_, most) = family.devices.iter().find(|(id, _)| *id == device.id.0).unwrap();
        assert!(most.is_none() || value(*most) == largest, "{} has {largest:?} KB", device.id);
        if value(family.size_register).is_some_and(|ours| !named("FlashSize").any(|node| address(node) == Some(ours))) {
            disputed.push(format!("{} size", device.id));
        }
        let place = |bit: roxmltree::Node<'_, '_>| {
            let child = |name| bit.children().find(|node| node.has_tag_name(name))?.text();
            let register = bit.ancestors().find(|node| node.has_tag_name("Field"))?.first_element_child()?;
            Some((address(register)?, parse_address(child("BitOffset")?)?))
        };
        let theirs: BTreeSet<(u32, u32)> = named("Bit").filter_map(place).collect();
        for bits in option_bytes::fields(device.id) {
            fields += 1;
            if !theirs.contains(&(bits.register, bits.offset)) {
                disputed.push(format!("{} {}", device.id, bits.name));
            }
        }
        parts += 1;
    }
    // ST's header and OpenOCD agree on where the U0 has its size, against the database.
    assert_eq!(disputed, ["0x489 size"]);
    assert!(parts == 40 && fields > 150, "{parts} parts and {fields} fields");
}
