//! Small device-database and SVD files, in ST's formats, that describe what the models have.

use crate::model::{Family, Interrupt, Kind, MODELS, Model};

/// The text of the file that marks an install as the bench's.
pub fn marker_file() -> String {
    let mut text = "# The programs in this folder are stand-ins for virtual boards.\n\
                    # These register blocks are modelled: device ID, start, and the first address after the end.\n"
        .to_owned();
    for model in MODELS {
        for block in model.blocks {
            let secure_alias = (model.family == Family::N6).then(|| block.base + 0x1000_0000);
            for base in std::iter::once(block.base).chain(secure_alias) {
                text += &format!("{:#x} {base:#010x} {:#010x}\n", model.banner.device_id, base + block.len);
            }
        }
    }
    text
}

/// The file's name and text.
pub fn database_file(model: &Model) -> (String, String) {
    let banner = &model.banner;
    let (id, cpu) = (banner.device_id, banner.cpu);
    let (name, ram_base, ram_len) = match model.family {
        // ST's file gives the place for a RAM image's vector table, not the start of RAM.
        Family::N6 => ("STM32N6xx", 0x3418_0400, 0x3_FC00),
        // The last 4 KB hold parity unless an option bit frees them.
        Family::G0 => (banner.device_name, model.rams[0].base, 0x8000),
        _ => (banner.device_name, model.rams[0].base, model.rams[0].len),
    };
    let series = format!("STM32{:?}", model.family);
    let ram = memory("SRAM", ram_base, 4, &[(1, ram_len)]);
    let mut peripherals = peripheral("Embedded SRAM", 0x00, &ram);
    if let Some(size_register) = model.registers.flash_size {
        let flash = &model.flash;
        let size = format!(r#"<FlashSize address="0x{size_register:08X}" default="0x{:X}"/>"#, flash.len());
        let layout = memory("Embedded Flash", flash.base, flash.ecc_word.unwrap_or(4), flash.sectors);
        peripherals += &peripheral("Embedded Flash", 0xFF, &(size + "\n" + &layout));
    }
    let otp = match model.family {
        Family::F4 => Some((0x1FFF_7800, 0x210)),
        Family::G0 => Some((0x1FFF_7000, 0x400)),
        Family::H7 | Family::N6 | Family::Plain => None,
    };
    if let Some((base, len)) = otp {
        peripherals += &peripheral("OTP", 0xFF, &memory("OTP", base, 4, &[(1, len)]));
    }
    let text = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<Root>
<Device>
<DeviceID>0x{id:03X}</DeviceID>
<Vendor>STMicroelectronics</Vendor>
<Type>MCU</Type>
<CPU>{cpu}</CPU>
<Name>{name}</Name>
<Series>{series}</Series>
<Description>A virtual board</Description>
<Peripherals>
{peripherals}</Peripherals>
</Device>
</Root>
"#
    );
    (format!("STM32_Prog_DB_0x{id:03X}.xml"), text)
}

fn peripheral(name: &str, erased: u8, body: &str) -> String {
    format!(
        "<Peripheral>\n<Name>{name}</Name>\n<Type>Storage</Type>\n\
         <ErasedValue>0x{erased:02X}</ErasedValue>\n<Access>RWE</Access>\n{body}</Peripheral>\n"
    )
}

fn memory(name: &str, base: u32, alignment: u32, sectors: &[(u32, u32)]) -> String {
    let (mut address, mut fields) = (base, String::new());
    for (count, len) in sectors {
        fields += &format!(
            "<Field><Parameters address=\"0x{address:08X}\" name=\"{name}\" \
             occurrence=\"0x{count:X}\" size=\"0x{len:X}\"/></Field>\n"
        );
        address += count * len;
    }
    format!(
        "<Configuration>\n<Parameters address=\"0x{base:08X}\" name=\"{name}\" size=\"0x{:X}\"/>\n\
         <Organization>Single</Organization>\n<Alignment>0x{alignment:X}</Alignment>\n\
         <Bank name=\"Bank 1\">\n{fields}</Bank>\n</Configuration>\n",
        address - base
    )
}

/// A register's name and offset, and its one-bit fields.
type Register = (&'static str, u32, &'static [(&'static str, u32)]);

const STATUS_FLAGS: &[(&str, u32)] = &[("RXNE", 5), ("TC", 6), ("TXE", 7)];
const OLDER_USART: &[Register] = &[
    ("SR", 0, STATUS_FLAGS),
    ("DR", 4, &[]),
    ("BRR", 8, &[]),
    ("CR1", 0x0C, &[("RE", 2), ("TE", 3), ("RXNEIE", 5), ("TXEIE", 7), ("UE", 13)]),
];
const NEWER_USART: &[Register] = &[
    ("CR1", 0, &[("UE", 0), ("RE", 2), ("TE", 3), ("RXNEIE", 5), ("TXEIE", 7)]),
    ("BRR", 0x0C, &[]),
    ("ISR", 0x1C, STATUS_FLAGS),
    ("RDR", 0x24, &[]),
    ("TDR", 0x28, &[]),
];
const GPIO: &[Register] = &[
    ("MODER", 0, &[]),
    ("OTYPER", 4, &[]),
    ("PUPDR", 0x0C, &[]),
    ("IDR", 0x10, &[("ID0", 0)]),
    ("ODR", 0x14, &[("OD5", 5)]),
    ("AFRL", 0x20, &[]),
    ("AFRH", 0x24, &[]),
];
const IWDG: &[Register] = &[("KR", 0, &[]), ("PR", 4, &[]), ("RLR", 8, &[])];
const OLDER_I2C: &[Register] = &[
    ("CR1", 0, &[("PE", 0)]),
    ("DR", 0x10, &[]),
    ("SR1", 0x14, &[("SB", 0), ("ADDR", 1)]),
    ("SR2", 0x18, &[("BUSY", 1)]),
    ("CCR", 0x1C, &[]),
];
const NEWER_I2C: &[Register] = &[
    ("CR1", 0, &[("PE", 0)]),
    ("CR2", 4, &[("START", 13), ("STOP", 14)]),
    ("TIMINGR", 0x10, &[]),
    ("ISR", 0x18, &[("TXIS", 1), ("RXNE", 2), ("NACKF", 4), ("STOPF", 5), ("TC", 6), ("BUSY", 15)]),
    ("RXDR", 0x24, &[]),
    ("TXDR", 0x28, &[]),
];
const F4_FLASH: &[Register] = &[("ACR", 0, &[]), ("KEYR", 4, &[]), ("CR", 0x10, &[("MER", 2)]), ("OPTCR", 0x14, &[])];
const TIMER: &[Register] = &[
    ("CR1", 0, &[("CEN", 0), ("DIR", 4)]),
    ("DIER", 0x0C, &[("UIE", 0)]),
    ("SR", 0x10, &[("UIF", 0), ("CC1IF", 1)]),
    ("CNT", 0x24, &[]),
    ("PSC", 0x28, &[]),
    ("ARR", 0x2C, &[]),
    ("CCR1", 0x34, &[]),
];
const WRITE_ONLY: [&str; 2] = ["KR", "KEYR"];
/// One-bit fields whose two values have names.
const MEANINGS: [(&str, [&str; 2]); 1] = [("DIR", ["Up", "Down"])];

fn rcc_registers(family: Family) -> &'static [Register] {
    const PORTS: &[(&str, u32)] = &[("GPIOAEN", 0), ("GPIOBEN", 1), ("GPIOCEN", 2), ("GPIODEN", 3)];
    const LSE: &[(&str, u32)] = &[("LSEON", 0), ("LSERDY", 1)];
    const LSI: &[(&str, u32)] = &[("LSION", 0), ("LSIRDY", 1)];
    match family {
        Family::F4 => &[
            ("CR", 0, &[("HSION", 0), ("HSIRDY", 1), ("HSEON", 16), ("HSERDY", 17), ("PLLON", 24), ("PLLRDY", 25)]),
            ("PLLCFGR", 4, &[]),
            ("CFGR", 8, &[("SW0", 0), ("SW1", 1), ("SWS0", 2), ("SWS1", 3)]),
            ("AHB1ENR", 0x30, PORTS),
            (
                "APB1ENR",
                0x40,
                &[
                    ("TIM2EN", 0),
                    ("TIM3EN", 1),
                    ("TIM6EN", 4),
                    ("USART2EN", 17),
                    ("USART3EN", 18),
                    ("I2C1EN", 21),
                    ("I2C2EN", 22),
                    ("I2C3EN", 23),
                ],
            ),
            ("APB2ENR", 0x44, &[("USART1EN", 4), ("USART6EN", 5)]),
            ("BDCR", 0x70, LSE),
            ("CSR", 0x74, LSI),
        ],
        Family::H7 => &[
            ("CR", 0, &[("HSION", 0), ("HSIRDY", 2), ("HSEON", 16), ("HSERDY", 17), ("PLL1ON", 24), ("PLL1RDY", 25)]),
            ("AHB4ENR", 0xE0, PORTS),
            ("APB1LENR", 0xE8, &[("TIM2EN", 0), ("TIM3EN", 1), ("USART3EN", 18)]),
            ("BDCR", 0x70, LSE),
            ("CSR", 0x74, LSI),
        ],
        Family::G0 => &[
            ("CR", 0, &[("HSION", 8), ("HSIRDY", 10), ("HSEON", 16), ("HSERDY", 17), ("PLLON", 24), ("PLLRDY", 25)]),
            ("IOPENR", 0x34, &[("IOPAEN", 0), ("IOPBEN", 1), ("IOPCEN", 2), ("IOPDEN", 3)]),
            ("APBENR1", 0x3C, &[("TIM2EN", 0), ("TIM3EN", 1), ("USART2EN", 17), ("I2C1EN", 21), ("I2C2EN", 22)]),
            ("BDCR", 0x5C, LSE),
            ("CSR", 0x60, LSI),
        ],
        Family::Plain => &[],
        Family::N6 => &[("SR", 4, &[("LSIRDY", 0), ("LSERDY", 1), ("HSIRDY", 3), ("HSERDY", 4), ("PLL1RDY", 8)])],
    }
}

/// The file's name and text.
pub fn svd_file(model: &Model) -> (String, String) {
    let is_f4 = model.family == Family::F4;
    let mut peripherals = String::new();
    for block in model.blocks {
        let (group, registers) = match block.kind {
            Kind::Uart => ("USART", if is_f4 { OLDER_USART } else { NEWER_USART }),
            Kind::I2c => ("I2C", if is_f4 { OLDER_I2C } else { NEWER_I2C }),
            Kind::Gpio => ("GPIO", GPIO),
            Kind::Watchdog => ("IWDG", IWDG),
            Kind::Timer16 | Kind::Timer32 => ("TIM", TIMER),
            Kind::Rcc => ("RCC", rcc_registers(model.family)),
            _ => continue,
        };
        peripherals += &svd_peripheral(block.name, group, block.base, block.interrupts, registers);
    }
    if is_f4 {
        peripherals += &svd_peripheral("I2C3", "I2C", 0x4000_5C00, &[("I2C3_EV", 72), ("I2C3_ER", 73)], OLDER_I2C);
        peripherals += &svd_peripheral("FLASH", "FLASH", 0x4002_3C00, &[], F4_FLASH);
    }
    let name = format!("STM32{}", model.name.to_uppercase());
    let text = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<device schemaVersion="1.1">
<name>{name}</name>
<version>1.0</version>
<description>A virtual board</description>
<addressUnitBits>8</addressUnitBits>
<width>32</width>
<size>32</size>
<peripherals>
{peripherals}</peripherals>
</device>
"#
    );
    (name + ".svd", text)
}

fn svd_peripheral(name: &str, group: &str, base: u32, interrupts: &[Interrupt], registers: &[Register]) -> String {
    let interrupt =
        |(name, value): &Interrupt| format!("<interrupt><name>{name}</name><value>{value}</value></interrupt>\n");
    let interrupts: String = interrupts.iter().map(interrupt).collect();
    let mut text = format!(
        "<peripheral>\n<name>{name}</name>\n<groupName>{group}</groupName>\n\
         <baseAddress>0x{base:08X}</baseAddress>\n{interrupts}<registers>\n"
    );
    for (name, offset, bits) in registers {
        let field = |(name, bit): &(&str, u32)| {
            let place = format!("<bitOffset>{bit}</bitOffset><bitWidth>1</bitWidth>");
            format!("<field><name>{name}</name>{place}{}</field>", svd_meanings(name))
        };
        text += &format!("<register><name>{name}</name><addressOffset>0x{offset:X}</addressOffset>");
        if WRITE_ONLY.contains(name) {
            text += "<access>write-only</access>";
        }
        if !bits.is_empty() {
            text += &format!("<fields>{}</fields>", bits.iter().map(field).collect::<String>());
        }
        text += "</register>\n";
    }
    text + "</registers>\n</peripheral>\n"
}

fn svd_meanings(field: &str) -> String {
    let Some((_, names)) = MEANINGS.iter().find(|(name, _)| *name == field) else { return String::new() };
    let value = |(value, name)| format!("<enumeratedValue><name>{name}</name><value>{value}</value></enumeratedValue>");
    format!("<enumeratedValues>{}</enumeratedValues>", names.iter().enumerate().map(value).collect::<String>())
}
