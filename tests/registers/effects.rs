use stlink_witness::internals::base::{ErrorKind, Span};
use stlink_witness::internals::devicedb::BoardFile;
use stlink_witness::internals::devicedb::Provenance::{Assumed, Measured, UserStated, VendorDb};
use stlink_witness::internals::effects::Consent::{Given, Withheld};
use stlink_witness::internals::effects::{self, LeftOut, Registry};
use stlink_witness::internals::svd::{Named, RegisterMap};

use crate::fixture::*;

/// The registers that a read disturbs. It must be refused exactly when there are some.
#[track_caller]
fn disturbed(map: &RegisterMap, start: u32, len: u32) -> String {
    let clear = |consent| Registry::new(map, &[]).clear(Span::new(start, len), consent);
    let names: Vec<String> = clear(Given).unwrap().effects().iter().map(|effect| effect.register.clone()).collect();
    assert_eq!(clear(Withheld).err().map(|failure| failure.kind), names.first().map(|_| ErrorKind::ReadRefused));
    names.join(" ")
}

#[test]
fn every_way_to_an_older_register_is_gated() {
    let install = Install::usual();
    let map = install.map(f407(), None);
    for (start, len, expected) in [
        (0x4000_4C04, 4, "UART4.DR"),
        (0x4000_4C07, 1, "UART4.DR"),
        (0x4000_4C08, 8, ""),
        (0x4000_43F0, 0x40, "USART2.SR USART2.DR"),
        (0x4000_540C, 20, "I2C1.DR I2C1.SR1 I2C1.SR2"),
        (0x4001_3008, 8, "SPI1.SR SPI1.DR"),
        (0x4000_0034, 4, "TIM2.CCR1"),
        // The other half of the word.
        (0x4000_8004, 2, "ODD.TAKEN"),
        // Bit 31 of USART2.DR, and bit 0 of the next register.
        (0x4208_80FC, 4, "USART2.DR"),
        (0x4208_8100, 4, ""),
        // Words that the file does not list.
        (0x4001_2CFC, 4, "SDIO.FIFO"),
        (0x5000_0020, 4, "OTG_FS_GLOBAL.GRXSTSP"),
        (0x5000_3004, 4, "OTG_FS_GLOBAL.FIFO"),
        (0x5000_001C, 4, ""),
        (0x5000_0420, 4, ""),
        // A Cortex-M4 has no secure view of TIM2.CCR1.
        (0x5000_0034, 4, ""),
        (0x3FFF_FFF0, 0x48, "TIM2.CCR1"),
        (0xC000_0000, 64, ""),
    ] {
        assert_eq!(disturbed(&map, start, len), expected, "{start:#X}");
    }
    assert_says(disturbed(&map, 0, u32::MAX), &["TIM2.CCR1", "UART4.DR", "DHCSR"]);
}

#[test]
fn secure_views_are_gated_and_newer_status_registers_are_not() {
    let install = Install::usual();
    let map = install.map(u575(), None);
    for (start, expected) in [
        (0x4001_3824, "USART1.RDR"),
        (0x5001_3824, "SEC_USART1.RDR"),
        (0x5001_3030, "SPI1.RXDR"),
        (0xE002_E010, "SysTick.CTRL"),
        (0x4001_381C, ""),
        (0x4001_3014, ""),
        // On a Cortex-M4 this would be a bit of USART1.RDR.
        (0x4227_0480, ""),
    ] {
        assert_eq!(disturbed(&map, start, 4), expected, "{start:#X}");
    }
}

#[test]
fn a_refusal_names_the_register_the_effect_and_the_way_on() {
    let install = Install::usual();
    let map = install.map(u575(), None);
    let registry = Registry::new(&map, &[]);
    let failure = registry.clear_register(&register(&map, "USART1.RDR"), Withheld).unwrap_err();
    assert_says(&failure, &["USART1.RDR", "takes the received character", "read_effects_ok"]);
    assert_eq!(serde_json::json!(failure.details[0])["read_effects"][0]["provenance"], "measured");

    let read = registry.clear(Span::new(0x4001_3801, 0x1D), Withheld).unwrap();
    assert_eq!(read.span(), Span::new(0x4001_3800, 0x20));
    assert_eq!(read.registers(), ["USART1.CR1", "USART1.ISR_FIFO_ENABLED"]);

    let map = install.map(f407(), None);
    let registry = Registry::new(&map, &[]);
    assert_says(registry.clear(Span::new(0x4000_4400, 0x1100), Withheld).unwrap_err(), &["4 more registers"]);
    assert_says(registry.clear_register(&register(&map, "TIM2.EGR"), Given).unwrap_err(), &["write-only"]);
}

#[test]
fn each_effect_says_how_it_is_known() {
    let install = Install::usual();
    let path = install.file("STM32F407").with_file_name("boards.toml");
    std::fs::write(&path, "[[read_effects]]\nblock = 'odd.*y'\nregisters = ['queue']\neffect = 'pops'").unwrap();
    let board_file = BoardFile::read(&path).unwrap();
    let map = install.map(f407(), None);
    for (name, effect, provenance, established) in [
        ("USART6.DR", "RXNE", Measured, "STM32F407's UART5, by the stlink-mcp project"),
        ("I2C1.SR2", "ADDR", Assumed, "HAL"),
        ("ODD.TAKEN", "clears COUNT", VendorDb, "readAction in STM32F407"),
        ("ODD.QUEUE", "pops", UserStated, "board file"),
    ] {
        let read = Registry::new(&map, &board_file.read_effects).clear_register(&register(&map, name), Given).unwrap();
        let [found] = read.effects() else { panic!("{name}: {read:?}") };
        assert_eq!(found.provenance, provenance, "{name}");
        assert_says(found.to_json(), &[name, effect, established]);
    }
}

#[test]
fn without_a_usable_file_peripherals_need_consent() {
    let cases = [
        (Install::empty(), None, "no SVD file"),
        (Install::empty().with("STM32F407", "<device>"), None, "cut short"),
        (Install::usual(), Some("STM32F999"), "not one of the SVD files"),
        (Install::empty().with("STM32U575", include_str!("newer.svd")), Some("STM32U575"), "no SVD file"),
    ];
    for (install, svd, cause) in cases {
        let map = install.map(f407(), svd);
        let registry = Registry::new(&map, &[]);
        for span in [Span::word(0x4002_3808), Span::word(0xA000_1020)] {
            assert_says(registry.clear(span, Withheld).unwrap_err(), &[cause, "read_effects_ok"]);
            assert_eq!(registry.clear(span, Given).unwrap().effects()[0].effect, "unknown");
        }
    }
}

#[test]
fn effects_are_the_union_over_the_files_whatever_svd_names() {
    let install = Install::usual().with("STM32F405", one_peripheral("RNG", 0x5006_0800, &[("DR", 8)]));
    for svd in [None, Some("STM32F405"), Some("STM32U575"), Some("Core/Cortex-M4")] {
        let map = install.map(f407(), svd);
        assert_eq!([disturbed(&map, 0x5006_0808, 4), disturbed(&map, 0x4000_4404, 4)], ["RNG.DR", "USART2.DR"]);
    }
}

#[test]
fn memory_and_core_registers_are_judged_without_any_file() {
    let install = Install::usual();
    let map = install.map(f407(), None);
    for (start, len, expected) in [
        (0x2000_0001, 0x1_0000, ""),
        (0x0800_0000, 4, ""),
        (0x9000_0000, 4, ""),
        (0xE000_ED00, 0x40, ""),
        (0xFFFF_FFFE, 8, ""),
        (0xE000_E000, 0x20, "SysTick.CTRL"),
        (0xE000_EDF0, 4, "DHCSR"),
        (0xE000_1020, 0x20, "DWT.FUNCTION0 DWT.FUNCTION1"),
    ] {
        assert_eq!(disturbed(&map, start, len), expected);
        assert_eq!(effects::clear(Span::new(start, len)).is_ok(), expected.is_empty(), "{start:#X}");
    }
    assert_eq!(Registry::new(&map, &[]).clear(Span::word(0xE000_ED28), Withheld).unwrap().registers(), ["SCB.CFSR"]);
    assert!(!install.cache_folder().exists());
    assert!(effects::clear(Span::word(0x4002_3808)).is_err());
}

#[test]
fn a_whole_peripheral_is_read_around_what_must_be_left_alone() {
    let install = Install::usual();
    let map = install.map(f407(), None);
    let registry = Registry::new(&map, &[]);
    let Named::Peripheral(timer) = map.find("TIM2").unwrap().named else { panic!() };
    let offsets = |spans: Vec<Span>| spans.iter().map(|span| (span.start - timer.base, span.len)).collect::<Vec<_>>();

    let plan = registry.plan(&timer, Withheld).unwrap();
    assert_eq!(offsets(plan.reads.iter().map(|read| read.span()).collect()), [(0, 4), (0x10, 4), (0x18, 4), (0x24, 8)]);
    assert!(matches!(plan.left_out[..], [("TIM2.EGR", LeftOut::WriteOnly), ("TIM2.CCR1", LeftOut::Effect(_))]));
    assert_eq!(plan.registers.len(), 6);

    let plan = registry.plan(&timer, Given).unwrap();
    assert_eq!((plan.left_out.len(), plan.reads[4].effects()[0].register.as_str()), (1, "TIM2.CCR1"));

    let Named::Peripheral(odd) = map.find("ODD").unwrap().named else { panic!() };
    let left_out: Vec<&str> = registry.plan(&odd, Withheld).unwrap().left_out.iter().map(|(name, _)| *name).collect();
    assert_eq!(left_out, ["ODD.LOW", "ODD.TAKEN"]);
}
