//! A board made from a file of ST's device database and from its series' header. It has a core, memory, reset flags
//! and a watchdog, and no pins.

use std::path::Path;

use roxmltree::{Document, Node};
use rsemu::cpu::arm::v7m::Config;

use super::parts::{self, cpu};
use super::{Banner, Core, Family, FixedBits, FlashLayout, Model, Probe, Ram, Registers, blocks, headers};

/// Its file gives the place of a RAM image and no more, and it has a model of its own.
const N6: u32 = 0x486;
/// The port of the Cortex-M4 in an STM32MP15.
const COPROCESSOR_PORT: u32 = 2;
/// The least that an H7 has.
const DTCM_LEN: u32 = 0x1_0000;
const SYSTEM_MEMORY_LEN: u32 = 0x1_0000;
/// Data flash and the secure view of flash lie beyond.
const FLASH_WINDOW: u32 = 1 << 24;

/// The file in a board's name, which is `FILE.xml`, or `FILE.xml@N` for its flash configuration number N.
pub fn file_in(name: &str) -> Option<(&Path, Option<u32>)> {
    let (file, number) = match name.rsplit_once(".xml@") {
        Some((stem, number)) => (&name[..stem.len() + ".xml".len()], Some(number.parse().ok()?)),
        None => (name, None),
    };
    file.ends_with(".xml").then(|| (Path::new(file), number))
}

pub fn read(file: &Path, configuration: Option<u32>) -> Result<&'static Model, String> {
    // The stand-ins read it again, from wherever they are started.
    let file = std::path::absolute(file).map_err(|error| error.to_string())?;
    let text = std::fs::read_to_string(&file).map_err(|error| error.to_string())?;
    let document = Document::parse(&text).map_err(|error| error.to_string())?;
    let device = child(document.root_element(), "Device").ok_or("it has no Device")?;
    let name = format!("{}{}", file.display(), configuration.map(|number| format!("@{number}")).unwrap_or_default());
    match number(text_of(device, "DeviceID")).ok_or("it has no DeviceID")? {
        N6 => Ok(&parts::N657),
        device_id => Ok(Box::leak(Box::new(model(name.leak(), device, device_id, configuration)?))),
    }
}

fn model(name: &'static str, device: Node, device_id: u32, wanted: Option<u32>) -> Result<Model, String> {
    let header = headers::of(text_of(device, "Series"), device_id);
    let (sram, flash) = (memory(device, "Embedded SRAM").ok_or("it has no SRAM")?, memory(device, "Embedded Flash"));
    let is_mpu = text_of(device, "Type") == "MPU";
    let address_of = |tag| attribute(child(flash?, tag)?, "address");
    let flash_size = header.and_then(|header| header.flash_size).or(address_of("FlashSize"));

    let (layout, fixed_bits) = match flash {
        Some(flash) => {
            let (configuration, number) = configuration(flash, wanted).ok_or("it has no such flash configuration")?;
            let layout = layout(flash, configuration).ok_or("its flash has no sectors")?;
            (layout, number.map(|number| option_bits(device, number, flash_size)).unwrap_or_default())
        }
        None => (FlashLayout { sectors: &[], ..parts::F407.flash }, Vec::new()),
    };
    let access_port = if is_mpu { COPROCESSOR_PORT } else { header.map_or(0, |header| header.access_port) };
    let unique_id = header.map(|header| header.unique_id);
    let ram = ram(sram, header.map(|header| header.ram)).ok_or("its SRAM has no address")?;
    let dtcm = header.and_then(|header| header.dtcm).map(|base| Ram { name: "dtcm", base, len: DTCM_LEN });
    let cpu_name = text_of(device, "CPU");
    Ok(Model {
        name,
        family: Family::Plain,
        banner: Banner {
            device_id,
            revision: "Rev A",
            device_name: text_of(device, "Name").to_owned().leak(),
            kind: if is_mpu { "MPU" } else { "MCU" },
            cpu: cpu_name.to_owned().leak(),
            bootloader: "--",
        },
        probe: Probe { board_name: None, access_ports: access_port + 1, ..parts::H743.probe },
        core: Core { access_port, ..core(if is_mpu { "Cortex-M4" } else { cpu_name }, layout.base)? },
        rams: [ram].into_iter().chain(dtcm).collect::<Vec<_>>().leak(),
        flash: layout,
        rom: unique_id.or(flash_size).map_or((0, 0), |inside| (inside & !(SYSTEM_MEMORY_LEN - 1), SYSTEM_MEMORY_LEN)),
        registers: Registers {
            dbgmcu: header
                .map_or(address_of("DBGMCU_CR").and_then(|cr| cr.checked_sub(4)), |it| it.dbgmcu)
                .unwrap_or(0),
            revision_id: 0x1000,
            gpioa: 0,
            unique_id: unique_id.unwrap_or(0),
            flash_size,
            flash_controller: header.and_then(|header| header.flash_controller),
            reset_flags: header.map(|header| header.reset_flags).unwrap_or_default(),
            reset_values: &[],
            fixed_bits: fixed_bits.leak(),
        },
        blocks: header.map(|header| blocks::plain(&header)).unwrap_or_default().leak(),
        console: parts::NO_CONSOLE,
        factory_program: None,
    })
}

/// The revisions and the sizes of the debug units are those of the nearest built-in model.
fn core(name: &str, flash: u32) -> Result<Core, String> {
    let (older, newer, baseline) = (parts::F407.core, parts::H743.core, parts::G071.core);
    Ok(match name {
        "Cortex-M0" => Core { config: cpu(baseline.config, 0x410C_C200, 2, 0), ..baseline },
        "Cortex-M0+" => baseline,
        "Cortex-M3" => Core { config: cpu(Config::CORTEX_M3, 0x412F_C231, 4, 0), ..older },
        "Cortex-M4" | "Cortex-M0+/M4" => older,
        "Cortex-M7" => newer,
        "Cortex-M33" => Core { config: cpu(Config::CORTEX_M33F, 0x410F_D214, 4, flash), ..newer },
        "Cortex-M85" => Core { config: cpu(Config::CORTEX_M33F, 0x411F_D231, 4, flash), ..newer },
        _ => return Err(format!("the bench has no {name}")),
    })
}

/// The file gives the places where ST's flash loader runs. RAM reaches from the header's start to the last of them.
fn ram(sram: Node, start: Option<u32>) -> Option<Ram> {
    let places: Vec<_> = children(sram, "Configuration").filter_map(extent).collect();
    let base = start.or(places.iter().map(|&(address, _)| address).min())?;
    let lens = places.iter().filter(|(address, _)| address >> 24 == base >> 24);
    let len = lens.filter_map(|(address, len)| address.checked_sub(base)?.checked_add(*len)).max()?;
    (len <= 1 << 24).then_some(Ram { name: "ram", base, len })
}

/// The description that lists `wanted`, or else the first, and the number of a configuration that it is for.
fn configuration<'a, 'b>(flash: Node<'a, 'b>, wanted: Option<u32>) -> Option<(Node<'a, 'b>, Option<u32>)> {
    let origin = children(flash, "Configuration").filter_map(extent).map(|(address, _)| address).min()?;
    let at_origin = |it: &Node| extent(*it).is_some_and(|(address, _)| address == origin);
    children(flash, "Configuration").filter(at_origin).find_map(|it| {
        let mut listed = it.attribute("config").unwrap_or_default().split(',').filter_map(|it| it.trim().parse().ok());
        match wanted {
            Some(wanted) => listed.any(|number: u32| number == wanted).then_some((it, Some(wanted))),
            None => Some((it, listed.next())),
        }
    })
}

/// The values that make the programmer choose this configuration.
fn option_bits(device: Node, configuration: u32, size_register: Option<u32>) -> Vec<FixedBits> {
    let debug = device.descendants().filter(|it| it.attribute("name") == Some("JTAG_SWD"));
    let chosen = debug.flat_map(|it| it.children()).find(|it| attribute(*it, "number") == Some(configuration));
    let bits = |read| {
        let [address, mask, value] = ["address", "mask", "value"].map(|name| attribute(read, name));
        Some(FixedBits { address: address?, mask: mask?, value: value? }).filter(|_| address != size_register)
    };
    chosen.iter().flat_map(Node::descendants).filter(|it| it.has_tag_name("ReadRegister")).filter_map(bits).collect()
}

fn layout(flash: Node, configuration: Node) -> Option<FlashLayout> {
    let (base, stated_len) = extent(configuration)?;
    let fields: Vec<Node> = children(configuration, "Bank").flat_map(|bank| children(bank, "Field")).collect();
    // Fields with another condition describe another size.
    let variant = text_of(*fields.first()?, "Condition");
    let (mut sectors, mut gap, mut next, mut len) = (Vec::<(u32, u32)>::new(), None, base, 0);
    for field in fields.into_iter().filter(|field| text_of(*field, "Condition") == variant) {
        let ((address, size), count) = (extent(field)?, attribute(child(field, "Parameters")?, "occurrence")?);
        let bytes = count.checked_mul(size).filter(|bytes| (1..FLASH_WINDOW).contains(bytes))?;
        if len >= stated_len || address.wrapping_sub(base) >= FLASH_WINDOW {
            break;
        }
        if address > next {
            gap = Some((sectors.iter().map(|(count, _)| count).sum(), (address - next) / size));
        }
        sectors.push((count, size));
        (next, len) = (address.checked_add(bytes)?, len + bytes);
    }
    Some(FlashLayout {
        name: "flash",
        base,
        sectors: Some(sectors).filter(|sectors| !sectors.is_empty())?.leak(),
        gap,
        // Not all of these have ECC, but that is the less convenient answer.
        ecc_word: number(text_of(configuration, "Alignment")).filter(|&unit| unit > 4),
        erased: number(text_of(flash, "ErasedValue")).map_or(0xFF, |value| value as u8),
    })
}

fn memory<'a, 'b>(device: Node<'a, 'b>, name: &str) -> Option<Node<'a, 'b>> {
    children(child(device, "Peripherals")?, "Peripheral").find(|it| text_of(*it, "Name") == name)
}

fn extent(node: Node) -> Option<(u32, u32)> {
    let parameters = child(node, "Parameters")?;
    attribute(parameters, "address").zip(attribute(parameters, "size"))
}

fn children<'a, 'b>(node: Node<'a, 'b>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'b>> {
    node.children().filter(move |it| it.has_tag_name(tag))
}

fn child<'a, 'b>(node: Node<'a, 'b>, tag: &'static str) -> Option<Node<'a, 'b>> {
    children(node, tag).next()
}

fn text_of<'a>(node: Node<'a, '_>, tag: &'static str) -> &'a str {
    child(node, tag).and_then(|it| it.text()).unwrap_or_default().trim()
}

fn attribute(node: Node, name: &str) -> Option<u32> {
    number(node.attribute(name)?)
}

/// Hex, whatever stands before the last `x` or after the digits.
fn number(text: &str) -> Option<u32> {
    let digits = text.rsplit(['x', 'X']).next()?.trim_matches(|it: char| !it.is_ascii_hexdigit());
    u32::from_str_radix(digits, 16).ok()
}
