//! What a file may hold, which of its flaws are borne, and which make it unusable.

use stlink_witness::internals::base::{ErrorKind, Span};
use stlink_witness::internals::effects::Consent::Withheld;
use stlink_witness::internals::effects::Registry;
use stlink_witness::internals::svd::{Named, RegisterMap};

use crate::fixture::*;

const BASE: u32 = 0x4001_2000;

fn adc(registers: &str) -> String {
    device(&format!(
        "<peripheral><name>ADC</name><baseAddress>{BASE}</baseAddress><registers>{registers}</registers></peripheral>"
    ))
}

fn array(name: &str, count: u32, step: u32, more: &str) -> String {
    let dim = format!("<dim>{count}</dim><dimIncrement>{step}</dimIncrement>");
    format!("<register>{dim}<name>{name}</name><addressOffset>4</addressOffset>{more}</register>")
}

fn cluster(count: u32, step: u32, inner: &str) -> String {
    let dim = format!("<dim>{count}</dim><dimIncrement>{step}</dimIncrement>");
    format!("<cluster>{dim}<name>CH%s</name><addressOffset>0x100</addressOffset>{inner}</cluster>")
}

fn is_refused(map: &RegisterMap, address: u32) -> bool {
    let cleared = Registry::new(map, &[]).clear(Span::word(address), Withheld);
    cleared.inspect_err(|failure| assert_eq!(failure.kind, ErrorKind::ReadRefused, "{failure}")).is_err()
}

#[test]
fn arrays_and_clusters_are_written_out_with_their_read_effects() {
    let marked = array("LEVEL%s", 2, 8, "<dimIndex>A,B</dimIndex><readAction>clear</readAction>");
    let install = Install::empty().with("STM32F407", adc(&(array("GAIN[%s]", 3, 4, "") + &cluster(2, 0x40, &marked))));
    let map = install.map(f407(), None);
    assert_eq!(["ADC.GAIN2", "ADC.CH1_LEVELB"].map(|name| register(&map, name).address - BASE), [0xC, 0x14C]);
    assert_eq!([0xC, 0x104, 0x108, 0x14C].map(|offset| is_refused(&map, BASE + offset)), [false, true, false, true]);
}

#[test]
fn arrays_nest_and_derive_at_every_level() {
    let install = Install::empty().with("STM32F407", include_str!("nested.svd"));
    let map = install.map(f407(), None);
    for (name, address) in [
        ("DMA1.CH0_CR", 0x4002_0100),
        ("DMA2.CH[1].CR", 0x4002_0540),
        ("dma2->ch1.buffer[1].address", 0x4002_0558),
        ("DMA1.CH1.ALT", 0x4002_0144),
        ("DMA1.SPARE.BUFFER0.ADDRESS", 0x4002_0210),
        ("DMA1.SPARE.EXTRA", 0x4002_0230),
        ("BDMA.CH[1].CR", 0x4003_0140),
        ("MUX.COPY", 0x4004_0008),
        ("MUX.ROUTEC", 0x4004_0018),
    ] {
        assert_eq!(register(&map, name).address, address, "{name}");
    }
    let fields =
        |name| register(&map, name).fields.into_iter().map(|it| format!("{} {}+{}", it.name, it.offset, it.width));
    let inherited = ["MODE0 0+2", "MODE1 2+2", "LEVEL 8+3", "PEAK 12+3"];
    assert_eq!(fields("MUX.ROUTEA").collect::<Vec<_>>(), inherited);
    assert_eq!(fields("DMA1.CH0.ALT").collect::<Vec<_>>(), [&inherited[..], &["OWN 15+1"]].concat());
    assert_eq!(register(&map, "MUX.COPY").bytes, 2);
    assert!(matches!(map.find("DMA2.CH[1].CR.MODE[1]").unwrap().named, Named::Field(_, field) if field.offset == 2));
    assert_says(map.find("DMA1.CH[2].CR").unwrap_err(), &["DMA1 has no register"]);
    // A read effect comes with the field that has it.
    let addresses = [0x4002_0144, 0x4002_0200, 0x4002_0230, 0x4004_0008];
    assert_eq!(addresses.map(|address| is_refused(&map, address)), [true, true, false, true]);
}

#[test]
fn a_derived_peripheral_with_registers_of_its_own_keeps_the_read_effects_of_its_base() {
    let derived = "<peripheral derivedFrom='ODD'><name>ODDER</name><baseAddress>0x40009000</baseAddress><registers>
        <register><name>EXTRA</name><addressOffset>0x20</addressOffset></register></registers></peripheral>";
    let xml = include_str!("older.svd").replace("<peripherals>", &format!("<peripherals>{derived}"));
    let install = Install::empty().with("STM32F407", xml);
    let map = install.map(f407(), None);
    assert_eq!(register(&map, "ODDER.EXTRA").address, 0x4000_9020);
    assert_eq!([0x4000_9004, 0x4000_9020].map(|address| is_refused(&map, address)), [true, false]);
}

#[test]
fn a_small_flaw_costs_only_what_is_flawed() {
    let flawed = "<register><name>FLAGS</name><addressOffset>0</addressOffset><access>read-onlye</access>
        <description>5&nbsp;\u{1}V<!-- or so --> &lt; max</description><resetValue>0xXXXX</resetValue><fields>
        <field><name>BACKWARDS</name><bitRange>[0:3]</bitRange></field>
        <field><name>ONE</name><bitOffset>4</bitOffset><readAction>cleared</readAction></field>
        <field><name>MODE</name><bitOffset>5</bitOffset><bitWidth>2</bitWidth><enumeratedValues>
            <enumeratedValue><name>Odd</name><value>two</value></enumeratedValue>
            <enumeratedValue><name>Fast</name><value>1</value></enumeratedValue>
        </enumeratedValues><enumeratedValues derivedFrom='Elsewhere'/></field></fields></register>";
    let install = Install::empty().with("STM32F407", adc(flawed));
    let map = install.map(f407(), None);
    let flags = register(&map, "ADC.FLAGS");
    let fields: Vec<_> = flags.decode(0x3F).iter().map(|field| (field.name, field.value, field.meaning)).collect();
    assert_eq!(fields, [("ONE", 1, None), ("MODE", 1, Some("Fast"))]);
    assert_eq!(flags.description, "5?V < max");
    assert!(is_refused(&map, BASE));
}

#[test]
fn the_devices_size_and_access_reach_its_registers_in_any_marked_encoding() {
    let xml = one_peripheral("ADC", BASE, &[("KEY", 0)]);
    let xml = xml.replace("<device>", "\u{FEFF}<device><size>16</size><access>write-only</access>");
    for bytes in [xml.clone().into_bytes(), xml.encode_utf16().flat_map(u16::to_be_bytes).collect()] {
        let key = register(&Install::empty().with("STM32F407", bytes).map(f407(), None), "ADC.KEY");
        assert_eq!((key.bytes, key.write_only), (2, true));
    }
}

#[test]
fn a_file_that_could_hide_a_register_is_unusable() {
    let derived = |name, base| {
        format!("<peripheral derivedFrom='{base}'><name>{name}</name><baseAddress>0</baseAddress></peripheral>")
    };
    let whole = include_str!("older.svd");
    for (xml, problem) in [
        (whole[..whole.find("</peripherals>").unwrap()].to_owned(), "cut short"),
        ("<a></b>".into(), "not well-formed"),
        ("<a>".repeat(100_000), "nested too deeply"),
        (String::new(), "no peripheral"),
        (device(&(derived("A", "B") + &derived("B", "A"))), "derives from itself"),
        (device(&derived("A", "GONE")), "missing peripheral"),
        (device(&derived("A", "A").repeat(5000)), "too many"),
        (whole.replace("0XC", "twelve"), "a register of USART6"),
        (whole.replace("<name>BRR</name>", "<name>BRR%s</name><dim>4</dim>"), "arrays"),
        (adc(&array("A%s", 0, 4, "")), "arrays"),
        (adc(&array("A%s", 9000, 4, "")), "more than 8192 registers"),
        (adc(&array("A%s", 4_000_000_000, 0, "")), "too many elements"),
        (adc(&(0..9).fold(array("A%s", 9, 0, ""), |inner, _| cluster(9, 0, &inner))), "too many elements"),
        (adc(&array("A%s", 2, 4, "<dimIndex>0-4000000000</dimIndex>")), "dimIndex is far too large"),
        (adc(&array("A%s", 3, 0x8000_0000, "")), "beyond the address space"),
        (adc(&array(&"A".repeat(101), 1, 4, "")), "a name of more than 100"),
        (adc("</registers><registers>"), "second list"),
        (
            adc("<register derivedFrom='B'><name>A</name></register>"),
            "A derives from itself or from a missing register",
        ),
        (adc("<cluster derivedFrom='ADC.A'><name>A</name></cluster>"), "missing cluster"),
        (whole.replace("<field><name>KICK", "<field derivedFrom='GONE.COUNT'><name>KICK"), "missing field"),
        (
            adc(
                "<register derivedFrom='B'><name>A</name></register><register derivedFrom='A'><name>B</name></register>",
            ),
            "derives from itself",
        ),
        (adc("<cluster><name>A</name><cluster derivedFrom='A'><name>B</name></cluster></cluster>"), "what holds it"),
        (whole.replace("[7:4]", "[4294967295:0]"), "bitRange is far too large"),
        (whole.replace("<bitWidth>8</bitWidth>", "<bitWidth>?</bitWidth>"), "a register of ODD"),
    ] {
        let failure = Install::empty().with("STM32F407", xml).map(f407(), None).find("RCC.CFGR").unwrap_err();
        assert_eq!(failure.kind, ErrorKind::FileUnusable);
        assert_says(failure, &["STM32F407.svd", problem]);
    }
    let install = Install::empty().with("STM32F407", "");
    std::fs::File::create(install.file("STM32F407")).unwrap().set_len(100 << 20).unwrap();
    assert_says(install.map(f407(), None).find("RCC.CFGR").unwrap_err(), &["the limit is"]);
}
