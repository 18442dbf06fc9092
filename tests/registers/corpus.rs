//! ST's own files, read from the folder that STLINK_MCP_TEST_CORPUS names.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use regex::Regex;
use stlink_witness::internals::base::{Detail, ErrorKind, Span, files};
use stlink_witness::internals::effects::Consent::Withheld;
use stlink_witness::internals::effects::{Registry, takes_whole_value};
use stlink_witness::internals::svd::{Named, RegisterMap};

use crate::fixture::*;
use crate::writes::write;

/// File, device ID, core, and the least number of UARTs, SPIs, I2Cs and ADCs in it.
const PARTS: [(&str, u16, u32, usize); 15] = [
    ("STM32F0x1", 0x440, M0, 13),
    ("STM32F103", 0x410, M3, 13),
    ("STM32F405", 0x413, M4, 15),
    ("STM32F407", 0x413, M4, 15),
    ("STM32F429", 0x419, M4, 20),
    ("STM32G071", 0x460, M0_PLUS, 10),
    ("STM32G474", 0x469, M4, 19),
    ("STM32H563", 0x484, M33, 25),
    ("STM32H743", 0x450, M7, 22),
    ("STM32H745_CM4", 0x450, M4, 22),
    ("STM32H745_CM7", 0x450, M7, 22),
    ("STM32H753", 0x450, M7, 22),
    ("STM32L476", 0x415, M4, 15),
    ("STM32N657", 0x486, M55, 23),
    ("STM32U575", 0x482, M33, 15),
];

/// A peripheral by plain text search, sharing no code with the product.
struct Block<'a> {
    base: u32,
    derived_from: Option<&'a str>,
    text: &'a str,
}

fn between<'a>(text: &'a str, start: &str, end: char) -> Option<&'a str> {
    text.split_once(start)?.1.split(end).next()
}

fn number(text: &str, tag: &str) -> u32 {
    u32::from_str_radix(&between(text, tag, '<').unwrap()[2..], 16).unwrap()
}

fn blocks(xml: &str) -> BTreeMap<&str, Block<'_>> {
    let tag = Regex::new("<peripheral[ >]").unwrap();
    let block = |text| {
        let derived_from = str::strip_prefix(text, "derivedFrom=\"").and_then(|rest| rest.split('"').next());
        (between(text, "<name>", '<').unwrap(), Block { base: number(text, "<baseAddress>"), derived_from, text })
    };
    tag.split(xml).skip(1).map(block).collect()
}

/// The address of the register that each instance receives data in.
fn data_registers<'a>(blocks: &BTreeMap<&'a str, Block<'_>>) -> Vec<(&'a str, u32)> {
    let wanted = Regex::new(r"^(SEC_)?((LP)?US?ART|SPI|I2S|I2C|ADC)\d?(ext)?(_S)?$").unwrap();
    let address = |block: &Block<'_>| {
        let mut source = block;
        while let Some(name) = source.derived_from {
            source = &blocks[name];
        }
        let is_data = |text: &&str| {
            matches!(between(text, "<name>", '<').unwrap().rsplit('_').next(), Some("DR" | "RDR" | "RXDR"))
        };
        block.base + number(source.text.split("<register>").skip(1).find(is_data).unwrap(), "<addressOffset>")
    };
    blocks.iter().filter(|(name, _)| wanted.is_match(name)).map(|(name, block)| (*name, address(block))).collect()
}

fn check_reads(map: &RegisterMap, blocks: &BTreeMap<&str, Block<'_>>, at_least: usize) {
    let registry = Registry::new(map, &[]);
    let expected = data_registers(blocks);
    assert!(expected.len() >= at_least, "only {expected:?}");
    for (name, address) in expected {
        let refusal = registry.clear(Span::word(address), Withheld).expect_err(name);
        assert!(matches!(refusal.details[0], Detail::ReadEffects(_)), "{name}: {refusal}");

        let Named::Peripheral(peripheral) = map.find(name).unwrap().named else { panic!("{name}") };
        let plan = registry.plan(&peripheral, Withheld).unwrap();
        assert!(plan.reads.iter().all(|read| !read.span().contains(address)), "{name}");
        assert!(plan.registers.len() >= 4, "{name}");
    }
    let cr = register(map, "RCC.CR");
    assert_eq!(registry.clear_register(&cr, Withheld).unwrap().registers(), ["RCC.CR"]);
    assert_eq!(cr.address, blocks["RCC"].base);
    assert!(cr.fields.iter().any(|field| field.name == "HSEON"));
}

fn check_writes(map: &RegisterMap, blocks: &BTreeMap<&str, Block<'_>>) {
    let protected = Regex::new("(?i)^(SEC_)?(FLASH|DBG|DBGMCU|BSEC)(_S)?$").unwrap();
    let protected: Vec<_> = blocks.iter().filter(|(name, _)| protected.is_match(name)).collect();
    assert!(protected.len() >= 2);
    for (name, block) in protected {
        assert_eq!(write(map, Span::word(block.base + 4)).expect_err(name).kind, ErrorKind::ProtectedArea);
    }
    let (control, status) = (register(map, "TIM3.CR1"), register(map, "TIM3.SR"));
    write(map, control.span()).unwrap();
    assert!(takes_whole_value(&status) && !takes_whole_value(&control));
}

#[test]
fn every_receive_register_in_sts_files_is_refused() {
    let Some(corpus) = std::env::var_os("STLINK_MCP_TEST_CORPUS") else {
        return eprintln!("skipped: STLINK_MCP_TEST_CORPUS is not set");
    };
    let folder = Path::new(&corpus).join("svd");
    assert_eq!(files::entries(&folder).iter().filter(|path| path.extension() == Some("gz".as_ref())).count(), 15);
    for (name, id, cpuid, at_least) in PARTS {
        println!("{name}");
        let mut xml = String::new();
        let packed = std::fs::File::open(folder.join(format!("{name}.svd.gz"))).unwrap();
        flate2::read::GzDecoder::new(packed).read_to_string(&mut xml).unwrap();
        let install = Install::empty().with(name, &xml);
        let (map, blocks) = (install.map(chip(id, name, cpuid), None), blocks(&xml));
        check_reads(&map, &blocks, at_least);
        check_writes(&map, &blocks);
        if name == "STM32N657" {
            let marked = Registry::new(&map, &[]).clear_register(&register(&map, "ETH.DMAC0MFCR"), Withheld);
            assert_says(serde_json::json!(marked.unwrap_err().details[0]), &["marked readAction in STM32N657"]);
        }
    }
}
