use stlink_witness::internals::base::ErrorKind;
use stlink_witness::internals::svd::{Named, SvdSource};

use crate::fixture::*;

#[test]
fn names_resolve_in_any_case_through_prefixes_and_derivation() {
    let install = Install::usual();
    for (chip, asked, name, address) in [
        (f407(), "usart6.brr", "USART6.BRR", 0x4001_1408),
        (f407(), "UART4.CR1", "UART4.CR1", 0x4000_4C0C),
        (f407(), "USART2.USART_BRR", "USART2.BRR", 0x4000_4408),
        (f407(), "SPI1.DR", "SPI1.DR", 0x4001_300C),
        (f407(), "OTG_FS_GLOBAL.GOTGCTL", "OTG_FS_GLOBAL.FS_GOTGCTL", 0x5000_0000),
        (u575(), "USART1.RDR", "USART1.RDR", 0x4001_3824),
        (u575(), " SEC_USART1 . usart_rdr", "SEC_USART1.RDR", 0x5001_3824),
        (u575(), "USART1.ISR", "USART1.ISR_FIFO_ENABLED", 0x4001_381C),
        (u575(), "DBG.CR", "DBGMCU.CR", 0x4402_4004),
    ] {
        let found = register(&install.map(chip, None), asked);
        assert_eq!((found.name.as_str(), found.address), (name, address), "{asked}");
    }
}

#[test]
fn a_prefix_that_tells_registers_apart_is_kept() {
    let registers = [("COMP1_CSR", 0), ("COMP2_CSR", 4), ("COMP2_TRIM", 8), ("COMP_SR", 12), ("SR", 16)];
    let install = Install::empty().with("STM32F407", one_peripheral("COMP", 0x4001_0200, &registers));
    let map = install.map(f407(), None);
    for (name, offset) in registers {
        let found = register(&map, &format!("COMP.{name}"));
        assert_eq!((found.name, found.address), (format!("COMP.{name}"), 0x4001_0200 + offset));
    }
    assert_eq!(map.find("COMP.CSR").unwrap_err().kind, ErrorKind::AmbiguousRegister);
    assert_eq!(map.find("COMP.COMP1_TRIM").unwrap_err().kind, ErrorKind::UnknownRegister);
}

#[test]
fn a_field_picks_the_form_of_its_register() {
    let install = Install::usual();
    let Named::Field(register, field) = install.map(f407(), None).find("tim2.ccmr1.ic1f").unwrap().named else {
        panic!()
    };
    assert_eq!((register.name.as_str(), register.alternates), ("TIM2.CCMR1_Input", vec!["TIM2.CCMR1_Output".into()]));
    assert_eq!(field.decode(0x1A5).value, 0xA);
    assert_eq!(field.insert(0x1A5, 3), Some(0x135));
    assert_eq!(field.insert(0x1A5, 16), None);
}

#[test]
fn values_decode_to_readable_fields_and_their_meanings() {
    let install = Install::usual();
    let map = install.map(f407(), None);
    let cfgr = register(&map, "RCC.CFGR");
    let decoded = |value| cfgr.decode(value).iter().map(|f| (f.name, f.value, f.meaning)).collect::<Vec<_>>();
    assert_eq!(decoded(0xFFFF_FF9C), [("SW", 0, Some("Internal clock & no PLL")), ("HPRE", 9, None)]);
    assert_eq!(decoded(1)[0], ("SW", 1, Some("External")));
    assert_eq!(decoded(2)[0], ("SW", 2, None));
    assert_eq!(cfgr.description, "Clock choice");
    assert_eq!(register(&map, "RCC.WIDE").decode(u32::MAX)[0].value, u32::MAX);
}

#[test]
fn narrow_registers_are_cut_out_of_their_word() {
    let install = Install::usual();
    let map = install.map(f407(), None);
    let value = |name| register(&map, name).value_from(|address| (address == 0x4000_8000).then_some(0x4433_2211));
    assert_eq!([value("ODD.BYTE"), value("ODD.HALF"), value("ODD.LOW")], [Some(0x22), Some(0x4433), None]);
}

#[test]
fn a_miss_names_the_unknown_part_and_the_nearest_names() {
    let install = Install::usual();
    let map = install.map(f407(), None);
    for (asked, kind, words) in [
        ("USRAT2.BRR", ErrorKind::UnknownRegister, ["STM32F407 has no peripheral USRAT2", "Nearest: USART2"]),
        ("RCC.CFG", ErrorKind::UnknownRegister, ["RCC has no register CFG", "Nearest: CFGR"]),
        ("RCC.CFGR.HPR", ErrorKind::UnknownRegister, ["RCC.CFGR has no field HPR", "Nearest: HPRE"]),
        ("RCC.é_ü", ErrorKind::UnknownRegister, ["no register é_ü", "It has CFGR, WIDE."]),
        ("ODD.LEVEL", ErrorKind::AmbiguousRegister, ["ODD.A_LEVEL", "ODD.B_LEVEL"]),
        ("RCC..SW", ErrorKind::InvalidArgument, ["not a register name", "PERIPHERAL.REGISTER"]),
        ("RCC.A[1].B.C", ErrorKind::UnknownRegister, ["RCC has no register A1_B", "It has CFGR"]),
    ] {
        let failure = map.find(asked).unwrap_err();
        assert_eq!(failure.kind, kind, "{asked}");
        assert_says(failure, &words);
    }
}

#[test]
fn core_registers_need_no_file() {
    let install = Install::empty();
    for svd in [None, Some("Core/Cortex-M4")] {
        let map = install.map(f407(), svd);
        for (name, address) in [
            ("SCB.CFSR", 0xE000_ED28),
            ("Control.VTOR", 0xE000_ED08),
            ("STK.LOAD", 0xE000_E014),
            ("nvic.iser2", 0xE000_E108),
            ("NVIC.IPR59", 0xE000_E4EC),
        ] {
            assert_eq!(register(&map, name).address, address, "{name}");
            assert_eq!(map.find(name).unwrap().svd_source, SvdSource::BuiltIn);
        }
        let cfsr = register(&map, "SCB.CFSR");
        let set: Vec<_> = cfsr.decode(0x0200_8200).into_iter().filter(|f| f.value == 1).map(|f| f.name).collect();
        assert_eq!(set, ["PRECISERR", "BFARVALID", "DIVBYZERO"]);
        assert_eq!(map.find("RCC.CR").unwrap_err().kind, ErrorKind::NoSvd);
    }
}

#[test]
fn a_core_has_only_its_own_registers() {
    let install = Install::empty();
    let find = |cpuid, name| install.map(chip(0x460, "STM32G07x", cpuid), None).find(name);
    for name in ["SCB.CFSR", "SCB.HFSR", "SCB.SHPR1", "SCB.AIRCR.PRIGROUP", "NVIC.IABR0", "NVIC.ISER1", "NVIC.IPR8"] {
        assert!(find(M4, name).is_ok(), "{name}");
        assert_says(find(M0_PLUS, name).unwrap_err(), &["on a Cortex-M0+"]);
    }
    assert!(find(M0_PLUS, "SCB.VTOR").is_ok() && find(M0, "SCB.VTOR").is_err());
    assert!(find(M7, "SCB.CCR.DC").is_ok() && find(M4, "SCB.CCR.DC").is_err());
}

#[test]
fn the_installs_core_file_comes_before_the_built_in_table() {
    let core = one_peripheral("Control", 0xE000_E008, &[("CFSR", 0xD20)]);
    let install = Install::empty().with("Core/Cortex-M4", &core).with("Cores/Cortex-M0plus", &core);
    let install = install.with("Core/Cortex-M3", "<device>");
    let source = |cpuid, svd, name| {
        let found = install.map(chip(0x413, "STM32F407", cpuid), svd).find(name).unwrap();
        (found.svd.concat(), found.svd_source)
    };
    assert_eq!(source(M4, None, "SCB.CFSR"), ("Core/Cortex-M4".into(), SvdSource::Cpu));
    assert_eq!(source(M0_PLUS, None, "SCB.CFSR"), ("Core/Cortex-M0plus".into(), SvdSource::Cpu));
    assert_eq!(source(M7, Some("core/cortex-m4"), "SCB.CFSR"), ("Core/Cortex-M4".into(), SvdSource::Argument));
    assert_eq!(source(M4, None, "SCB.VTOR").1, SvdSource::BuiltIn);
    assert_eq!(source(M3, None, "SCB.CFSR").1, SvdSource::BuiltIn);
}
