//! The registers whose read changes state. ST reuses its blocks across the range and marks almost
//! none of these, so they are listed by block. Names are patterns for `svd::fits_any`.

use crate::base::Span;
use crate::devicedb::Provenance;

/// How an effect is known.
#[derive(Debug, Clone, Copy)]
pub enum Basis {
    /// On this peripheral of a real board, by the stlink-mcp project (github.com/dii/stlink-mcp).
    Measured(&'static str),
    SvdText,
    Hal,
    ArmManual,
    Analogy,
}
use Basis::{Analogy, ArmManual, Hal, Measured, SvdText};

impl Basis {
    pub fn provenance(self) -> Provenance {
        match self {
            Measured(_) => Provenance::Measured,
            SvdText => Provenance::VendorDb,
            Hal | ArmManual | Analogy => Provenance::Assumed,
        }
    }

    pub fn established(self) -> String {
        match self {
            Measured(place) => format!("on {place}, by the stlink-mcp project"),
            SvdText => "described in ST's SVD files".into(),
            Hal => "inferred from ST's HAL drivers".into(),
            ArmManual => "described in Arm's manuals".into(),
            Analogy => "from how such blocks work".into(),
        }
    }
}

pub struct Rule {
    pub blocks: &'static str,
    pub registers: &'static str,
    /// A register that only the affected version of the block has.
    pub beside: Option<&'static str>,
    pub effect: &'static str,
    pub basis: Basis,
}

const fn rule(blocks: &'static str, registers: &'static str, effect: &'static str, basis: Basis) -> Rule {
    Rule { blocks, registers, beside: None, effect, basis }
}

const UART: &str = "USART* UART* LPUART*";
const SPI: &str = "SPI* I2S*";
const I2C: &str = "I2C* FMPI2C*";
const ADC: &str = "ADC*";
const TIMER: &str = "TIM* GPTIM* AdavanceTIM*";
const SD_CARD: &str = "SDIO* SDMMC*";
const USB_OTG: &str = "OTG* USB_OTG*";
const ETHERNET: &str = "ETH*";

const TAKES_CHARACTER: &str = "takes the received character and clears RXNE";
const POPS_FIFO: &str = "takes data from the FIFO";
const POPS_STATUS: &str = "takes an entry from the receive status queue";
const TAKES_DATA: &str = "takes the data that the firmware would get";

pub const RULES: &[Rule] = &[
    rule(UART, "RDR", TAKES_CHARACTER, Measured("an STM32H743's USART3")),
    rule(UART, "DR", TAKES_CHARACTER, Measured("an STM32F407's UART5")),
    Rule { beside: Some("DR"), ..rule(UART, "SR", "lets the next read of DR clear the error and IDLE flags", Hal) },
    rule(SPI, "DR", "takes the received data and clears RXNE", Measured("an STM32F407's SPI1")),
    rule(SPI, "RXDR SSPDR", TAKES_DATA, Analogy),
    Rule { beside: Some("DR SSPDR"), ..rule(SPI, "SR SSPSR", "clears FRE and UDR, and helps clear OVR and MODF", Hal) },
    rule(I2C, "DR RXDR", "takes the received byte and lets the bus go on", Analogy),
    rule(I2C, "SR1 SR2", "is half of the sequence that clears ADDR or STOPF", Hal),
    rule(ADC, "DR", "clears EOC", Measured("an STM32F407's ADC1 and an STM32H743's ADC3")),
    rule(ADC, "CDR", "clears EOC", Measured("an STM32H743, though not on an STM32F407 with one ADC converting")),
    rule(ADC, "CDR2", "clears EOC", Analogy),
    rule(ADC, "JDR#", "clears JEOC on newer parts", Hal),
    rule("RTC*", "SSR", "freezes the time and date until DR is read", Measured("an STM32H743")),
    rule("RTC*", "TR", "freezes the date until DR is read", Hal),
    rule("RTC*", "DR", "ends a freeze of the calendar that the firmware began", Hal),
    rule(TIMER, "CCR1 CCR2 CCR3 CCR4", "clears the channel's flag, in input capture mode only", SvdText),
    rule(TIMER, "DMAR", "advances a DMA burst", Analogy),
    rule("RNG*", "DR", "takes the random word and clears DRDY", Analogy),
    rule("CORDIC* FMAC*", "RDATA", "takes a result", Hal),
    rule("CRYP*", "DOUT DOUTR", TAKES_DATA, Hal),
    rule("AES* SAES*", "DOUT DOUTR", TAKES_DATA, Analogy),
    rule(SD_CARD, "FIFO FIFOR#", POPS_FIFO, Analogy),
    rule("QUADSPI* OCTOSPI* XSPI* HSPI*", "DR", "takes data from the FIFO, and may stall the bus", Analogy),
    rule(USB_OTG, "GRXSTSP*", POPS_STATUS, Hal),
    rule("HSEM* Hardware_Semaphore*", "RLR#", "tries to take the semaphore", SvdText),
    rule("FDCAN*", "ECR PSR", "resets the error log and status fields", SvdText),
    rule("SAI*", "ADR BDR DR", POPS_FIFO, Analogy),
    rule("DCMI# PSSI*", "DR", POPS_FIFO, Analogy),
    rule("DFSDM*", "*RDATAR *JDATAR", TAKES_DATA, Analogy),
    rule("MDF* ADF*", "DFLT#DR SNPS#DR", TAKES_DATA, Analogy),
    rule("SPDIF*", "DR DR_# CSR", TAKES_DATA, Analogy),
    rule("CEC* HDMI_CEC* UCPD*", "RXDR", TAKES_DATA, Analogy),
    rule("SWPMI* I3C*", "RDR RDWR", TAKES_DATA, Analogy),
    rule("JPEG*", "DOR", TAKES_DATA, Analogy),
    rule(ETHERNET, "MACISR MACSR MACRXTXSR MACPCSR MACPMTCSR MACLCSR", "clears its status flags", Analogy),
    rule(ETHERNET, "MACTSSR PTPTSSR MACTXTSSNR MACTXTSSSR", "clears the timestamp status", Analogy),
    rule(ETHERNET, "DMAMFBOCR DMAC#MFCR MTLRXQ#MPOCR MTLTXQ#UR", "clears the count of missed frames", Analogy),
    rule(ETHERNET, "MMCRIR MMCTIR MMC_RX_INTERRUPT MMC_TX_INTERRUPT", "clears the counters' flags", Analogy),
    rule(ETHERNET, "MMC*FCR MMC*ECR MMC*SCCR *_PACKETS* *_COUNT_GOOD *_CNTR", "can reset the counter", Analogy),
];

/// Addresses with an effect that ST's files leave out, or list only the first word of.
pub struct Window {
    pub blocks: &'static str,
    /// The files split some blocks into several peripherals; the offsets count from the aligned one.
    pub alignment: u32,
    pub offsets: Span,
    pub name: &'static str,
    pub effect: &'static str,
    pub basis: Basis,
}

pub const WINDOWS: &[Window] = &[
    Window {
        blocks: SD_CARD,
        alignment: 0x400,
        offsets: Span::new(0x80, 0x80),
        name: "FIFO",
        effect: POPS_FIFO,
        basis: Analogy,
    },
    Window {
        blocks: USB_OTG,
        alignment: 0x1000,
        offsets: Span::word(0x20),
        name: "GRXSTSP",
        effect: POPS_STATUS,
        basis: Hal,
    },
    Window {
        blocks: USB_OTG,
        alignment: 0x1000,
        offsets: Span::new(0x1000, 0x1_0000),
        name: "FIFO",
        effect: POPS_FIFO,
        basis: Analogy,
    },
];

/// The core's own, by address: the register, its name, the effect and its basis.
pub fn core_registers() -> impl Iterator<Item = (Span, String, &'static str, Basis)> {
    let fixed = [
        (Span::word(0xE000_E010), "SysTick.CTRL".to_owned(), "can clear COUNTFLAG", ArmManual),
        (
            Span::word(crate::cortexm::DHCSR),
            "DHCSR".to_owned(),
            "clears the bits that record a reset and progress",
            ArmManual,
        ),
    ];
    let comparators =
        (0..16).map(|n| (Span::word(0xE000_1028 + 16 * n), format!("DWT.FUNCTION{n}"), "clears MATCHED", Analogy));
    fixed.into_iter().chain(comparators)
}
