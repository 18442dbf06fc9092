//! An SVD file's index, from what `svd-parser` makes of each peripheral.
//!
//! ST's files break the schema in small ways, so a flawed field or meaning is dropped. Whatever
//! could hide a register from the read-effect registry makes the file unusable instead.

use std::collections::BTreeMap;

use roxmltree::Document;
use svd_parser::elementext::ElementExt;
use svd_parser::svd::{self, Access, Device, ReadAction, Usage, ValidateLevel};
use svd_parser::{Config, Parse};

use super::bounds::{NAME_LIMIT, Room};
use super::derive::{self, CHAIN_LIMIT};
use super::index::{Details, Entry, Index};
use super::register::Field;
use super::{mend, split};

/// ST's largest files have a few hundred.
const PERIPHERAL_LIMIT: usize = 4096;
const REGISTER_LIMIT: usize = 8192;
const TEXT_LIMIT: usize = 160;

pub fn index(name: &str, xml: &str) -> Result<Index, String> {
    let (mut index, mut bases, mut room) = (Index::new(name), Vec::new(), Room::default());
    // An array is a base under its own name, such as `TIM%s`, as well as under those of its elements.
    let mut as_written = BTreeMap::new();
    derive::by_peripheral(xml, |piece| {
        let mut device = device(piece, &mut room)?;
        let base = device.peripherals.first_mut().and_then(|peripheral| peripheral.derived_from.take());
        as_written.extend(device.peripherals.first().map(|peripheral| (peripheral.name.clone(), bases.len())));
        for peripheral in expanded(device)? {
            if bases.len() == PERIPHERAL_LIMIT {
                return Err("it has too many elements".into());
            }
            add_peripheral(&mut index, &peripheral)?;
            bases.push(base.as_deref().map(|base| base.trim().to_owned()));
        }
        Ok(())
    })?;
    if bases.is_empty() { Err("it describes no peripheral".into()) } else { inherit(index, &bases, as_written) }
}

/// `piece` is a device with one peripheral.
fn device(piece: &str, room: &mut Room) -> Result<Device, String> {
    let config = Config::default().validate_level(ValidateLevel::Disabled);
    let document = Document::parse(piece).map_err(split::malformed)?;
    room.admit(document.root_element())?;
    Device::parse(&document.root_element(), &config).or_else(|_| {
        let mended = mend::without_flaws(piece, &config)?;
        let document = Document::parse(&mended).map_err(split::malformed)?;
        Device::parse(&document.root_element(), &config)
            .map_err(|error| format!("{} cannot be read ({error})", culprit(&document, &config)))
    })
}

/// The library's error does not say where it is.
fn culprit(document: &Document<'_>, config: &Config) -> String {
    let all = |tag| document.descendants().filter(move |node| node.has_tag_name(tag));
    let name = all("peripheral").find_map(|node| node.get_child_text("name").ok());
    let name = format!("{:.NAME_LIMIT$}", name.as_deref().unwrap_or("a peripheral"));
    match all("register").any(|node| svd::Register::parse(&node, config).is_err()) {
        true => format!("a register of {name}"),
        false => name,
    }
}

/// With arrays and clusters written out, and each register's size and access filled in.
fn expanded(mut device: Device) -> Result<Vec<svd::Peripheral>, String> {
    // These may derive from another piece, or in a circle, and only a meaning is lost.
    let registers = device.peripherals.iter_mut().flat_map(|peripheral| peripheral.all_registers_mut());
    for field in registers.flat_map(|register| register.fields_mut()) {
        field.enumerated_values.iter_mut().for_each(|list| list.derived_from = None);
    }
    svd_parser::expand_properties(&mut device);
    svd_parser::expand(&device).map(|device| device.peripherals).map_err(|error| error.to_string())
}

/// Gives each derived peripheral the registers and group of its bases, which may come later in the file.
/// `svd-parser` would drop the inherited registers, and their read effects, from one that adds its own.
fn inherit(mut index: Index, bases: &[Option<String>], mut by_name: BTreeMap<String, usize>) -> Result<Index, String> {
    let written = index.instances.clone();
    by_name.extend(written.iter().map(|instance| instance.name.clone()).zip(0..));
    for (instance, mut next) in index.instances.iter_mut().zip(bases) {
        while let Some(name) = next {
            let (base, its_base) = by_name
                .get(name)
                .and_then(|&at| written.get(at).zip(bases.get(at)))
                .filter(|_| instance.layouts.len() <= CHAIN_LIMIT)
                .ok_or_else(|| format!("{} derives from itself or from a missing peripheral", instance.name))?;
            instance.layouts.extend(&base.layouts);
            instance.group = instance.group.take().or_else(|| base.group.clone());
            next = its_base;
        }
    }
    Ok(index)
}

fn add_peripheral(index: &mut Index, peripheral: &svd::PeripheralInfo) -> Result<(), String> {
    let name = usable(&peripheral.name).ok_or("a peripheral has no usable name")?;
    let base = u32::try_from(peripheral.base_address).map_err(|_| format!("{name} has no usable baseAddress"))?;
    if peripheral.registers().count() > REGISTER_LIMIT {
        return Err(format!("{name} has more than {REGISTER_LIMIT} registers"));
    }
    let entries: Option<Vec<Entry>> = peripheral.registers().map(|register| entry(index, register)).collect();
    let entries = entries.ok_or_else(|| format!("a register of {name} has no usable name"))?;
    for (number, name) in peripheral.interrupt.iter().filter_map(|it| Some((it.value, usable(&it.name)?))) {
        index.interrupts.entry(number).or_insert(name);
    }
    index.add(name, peripheral.group_name.as_deref().and_then(usable), base, entries);
    Ok(())
}

fn entry(index: &mut Index, register: &svd::RegisterInfo) -> Option<Entry> {
    let access = register.properties.access;
    let mut fields: Vec<Field> = register.fields().filter_map(|found| field(found, access)).collect();
    fields.sort_by_key(|field| field.offset);
    let ends = fields.iter().map(|field| u32::from(field.offset + field.width));
    let bits = ends.fold(register.properties.size.unwrap_or(32), u32::max);
    let write_only =
        if fields.is_empty() { is_write_only(access) } else { fields.iter().all(|field| field.write_only) };
    let description = prose(register.description.as_deref().unwrap_or_default());
    let details = Details { description, write_only, fields };
    let bytes = bits.clamp(8, 32).div_ceil(8).next_power_of_two() as u8;
    let mut entry = index.pack(usable(&register.name)?, register.address_offset, bytes, &details);
    entry.read_action = read_action(register);
    Some(entry)
}

/// The marks of fields that are dropped count too.
fn read_action(register: &svd::RegisterInfo) -> Option<String> {
    let of_fields = register.fields().map(|field| (field.read_action, &field.name));
    let marks = std::iter::once((register.read_action, &register.name)).chain(of_fields);
    let in_words = |(action, name): (Option<ReadAction>, &String)| {
        Some(match action? {
            ReadAction::Clear => format!("clears {name}"),
            ReadAction::Set => format!("sets {name}"),
            ReadAction::Modify | ReadAction::ModifyExternal => format!("changes {name}"),
        })
    };
    Some(prose(&marks.filter_map(in_words).collect::<Vec<_>>().join(", "))).filter(|text| !text.is_empty())
}

fn field(field: &svd::FieldInfo, register_access: Option<Access>) -> Option<Field> {
    let (offset, width) = (field.bit_offset(), field.bit_width());
    if width == 0 || offset.checked_add(width)? > 32 {
        return None;
    }
    let lists = field.enumerated_values.iter().filter(|list| list.usage != Some(Usage::Write));
    Some(Field {
        name: usable(&field.name)?,
        offset: offset as u8,
        width: width as u8,
        write_only: is_write_only(field.access.or(register_access)),
        meanings: lists.flat_map(|list| &list.values).filter_map(meaning).collect(),
    })
}

/// ST names most values after their number, as `B_0x1`, and puts the meaning in the description.
fn meaning(value: &svd::EnumeratedValue) -> Option<(u32, String)> {
    let name = Some(&value.name).filter(|name| !name.starts_with("B_0"));
    let text = value.description.iter().chain(name).find(|text| !text.is_empty())?;
    Some((value.value?.try_into().ok()?, prose(text)))
}

fn is_write_only(access: Option<Access>) -> bool {
    matches!(access, Some(Access::WriteOnly | Access::WriteOnce))
}

fn usable(name: &str) -> Option<String> {
    (1..=NAME_LIMIT).contains(&name.len()).then(|| name.to_owned())
}

/// On one line, and short enough for a result.
fn prose(text: &str) -> String {
    let mut line = String::new();
    for word in text.split_ascii_whitespace() {
        if line.len() + word.len() > TEXT_LIMIT {
            return line + "...";
        }
        line.push_str(word);
        line.push(' ');
    }
    line.pop();
    line
}
