use stlink_witness::internals::base::{Failure, Span};
use stlink_witness::internals::devicedb::{BoardFile, Devices};
use stlink_witness::internals::effects::{WriteTarget, check_write, takes_whole_value, vital_bits};
use stlink_witness::internals::svd::{Chip, Field, Register, RegisterMap};

use crate::fixture::*;

pub fn write(map: &RegisterMap, span: Span) -> Result<WriteTarget, Failure> {
    let Chip { device_id, device_name, .. } = map.chip();
    check_write(map, &Devices::new(BoardFile::default(), None).part(device_id.unwrap(), device_name.as_deref()), span)
}

#[test]
fn ram_is_writable_with_no_file_and_peripherals_are_not() {
    let install = Install::empty();
    let h743 = chip(0x450, "STM32H7xx", M7);
    for (chip, address) in [(f407(), 0x2000_0000), (f407(), 0x1000_0000), (h743.clone(), 0x100), (h743, 0xD000_0000)] {
        assert_eq!(write(&install.map(chip, None), Span::word(address)).unwrap(), WriteTarget::Ram);
    }
    let map = install.map(f407(), None);
    assert_says(write(&map, Span::word(0x4002_3808)).unwrap_err(), &["nothing was written", "no SVD file"]);
    assert!(write(&map, Span::new(0x3FFF_FFFC, 8)).is_err());
}

#[test]
fn registers_are_writable_through_their_aliases() {
    let install = Install::usual();
    for (chip, address, name) in [
        (f407(), 0x4002_3808, "RCC.CFGR"),
        (f407(), 0x4200_0000, "TIM2.CR1"),
        (f407(), 0xE000_E014, "SysTick.LOAD"),
        (u575(), 0x5227_0480, "GPIOA.MODER"),
    ] {
        let target = write(&install.map(chip, None), Span::word(address)).unwrap();
        assert!(matches!(&target, WriteTarget::Registers(found) if found[0].name == name), "{target:?}");
    }
}

#[test]
fn flash_its_controller_and_the_debug_registers_are_refused() {
    let install = Install::usual();
    for (chip, address, what) in [
        (f407(), 0x0800_4000, "flash"),
        (f407(), 0x0000_0000, "flash"),
        (f407(), 0x9000_0000, "flash"),
        (u575(), 0x0C00_0000, "flash"),
        (chip(0x449, "STM32F74x", M7), 0x0020_0000, "flash"),
        (chip(0x01E, "STM32WB07_06", M0_PLUS), 0x1004_0000, "flash"),
        (f407(), 0x1FFF_7800, "OTP"),
        (f407(), 0x1FFF_C000, "option bytes"),
        (f407(), 0x4247_8280, "option bytes"),
        (f407(), 0x4002_3C10, "flash controller"),
        (f407(), 0x4002_3F00, "flash controller"),
        (f407(), 0x4247_8208, "flash controller"),
        (u575(), 0x5002_2028, "flash controller"),
        (u575(), 0x5402_4004, "debug registers"),
        (u575(), 0xE002_EDF0, "debug registers"),
        (f407(), 0xE004_2004, "DBGMCU"),
        (f407(), 0xE000_EDFC, "DEMCR"),
        (f407(), 0xE000_0000, "ITM"),
        (f407(), 0xE000_1000, "DWT"),
        (f407(), 0xE000_2008, "FPB"),
        (f407(), 0xE000_ED30, "DFSR"),
        (f407(), 0xE000_ED0C, "reset_target"),
        (f407(), 0x4000_0004, "no register"),
        (f407(), 0x4200_0200, "bit-band alias of TIM2.SR"),
    ] {
        assert_says(write(&install.map(chip, None), Span::word(address)).unwrap_err(), &["nothing was written", what]);
    }
}

#[test]
fn a_file_of_another_part_does_not_open_the_flash_controller() {
    let other = one_peripheral("CRC", 0x4002_3C00, &[("CR", 0x10)]);
    for install in [Install::usual(), Install::empty()] {
        let install = install.with("STM32L476", &other);
        assert!(write(&install.map(f407(), Some("STM32L476")), Span::word(0x4002_3C10)).is_err());
    }
}

#[test]
fn status_registers_take_only_a_whole_value() {
    let install = Install::usual();
    let whole = |chip, name| takes_whole_value(&register(&install.map(chip, None), name));
    for name in ["TIM2.SR", "I2C1.SR1", "TIM2.EGR", "NVIC.ICER0", "SCB.CFSR", "SCB.ICSR"] {
        assert!(whole(f407(), name), "{name}");
    }
    for name in ["TIM2.CR1", "RCC.CFGR", "TIM2.CCMR1_Input", "NVIC.IPR3", "SCB.CCR"] {
        assert!(!whole(f407(), name), "{name}");
    }
    assert!(whole(u575(), "USART1.ISR"));
}

#[test]
fn the_bits_that_the_debug_link_and_flash_need_are_known_by_name() {
    let vital = |name: &str, fields: &[&str]| {
        let field = |(offset, name): (u8, &&str)| Field {
            name: (*name).into(),
            offset,
            width: 1,
            write_only: false,
            meanings: vec![],
        };
        let fields = (0..).zip(fields).map(field).collect();
        let register = Register {
            name: name.into(),
            address: 0,
            bytes: 4,
            description: String::new(),
            write_only: false,
            fields,
            alternates: vec![],
        };
        vital_bits(&register).map(|(bits, _)| bits)
    };
    assert_eq!(vital("RCC.AHBRSTR", &["DMA1RST", "FLASHRST"]), Some(2));
    assert_eq!(vital("RCC.APBENR1", &["DBGEN", "PWREN"]), Some(1));
    assert_eq!(vital("SEC_GPIOA.AFRH", &[]), Some(0x0FF0_0000));
    assert_eq!(vital("RCC.APB1ENR", &["TIM2EN"]), None);
    assert_eq!(vital("GPIOB.MODER", &[]), None);
}
