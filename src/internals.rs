//! What the tests, benchmarks and fuzz targets of this repository use. It is promised to nobody.

pub mod base {
    pub use crate::base::{
        Detail, DeviceId, ErrorKind, Failure, Interface, Mask, Span, VERSION, files, hex, parse_address, word_of,
    };
}

pub mod chip {
    pub use crate::ops::chip::{Gate, Interrupt, clock_of, console_trouble};
}

pub mod clt {
    pub use crate::clt::{gdbserver, install, programmer, recording};
}

pub mod code {
    pub use crate::program::code::{Lines, Locator, places};
}

pub mod cortexm {
    pub use crate::cortexm::{CPUID, Comparators, Cpu, DHCSR, DWT_CTRL, Dhcsr, FP_CTRL, FaultRegisters, HaltReason};
}

pub mod devicedb {
    pub use crate::devicedb::{BoardFile, Devices, Provenance, families, family, vendor};
}

pub mod dump {
    pub use crate::program::dump::Dump;
}

pub mod effects {
    pub use crate::effects::{
        ClearedRead, Consent, LeftOut, Registry, WriteTarget, check_write, clear, takes_whole_value, vital_bits,
    };
}

pub mod engine {
    pub use crate::engine::{ListedPort, gdb, read_protection, stlink_server};
}

pub mod image {
    pub use crate::program::image::{Image, Run, Sparse, hex, unpacked};
}

pub mod inspect {
    pub use crate::ops::inspect::{Inspector, Naming, Program};
}

pub mod meter {
    pub use crate::streams::meter::decode::{Decoder, Format, Item};
}

pub mod openocd {
    pub use crate::openocd::{errors, itm, option_bytes, replies};
}

pub mod reports {
    pub use crate::reports::{Common, Described, Field, Sheet, StackReport};
}

pub mod rtt {
    pub use crate::program::rtt::{Block, Terminals, Way, candidates, defmt, is_ram, len_of, symbol};
}

pub mod semihosting {
    pub use crate::program::semihosting::{Answer, Host, WRITE_LIMIT};
}

pub mod session {
    pub use crate::session::{Board, Host, Reach, ReadBack, Readable, Recovery, Session, identify, restart};
}

pub mod settings {
    pub use crate::base::settings::{Environment, Settings};
}

pub mod stack {
    pub use crate::program::stack::{Memory, Namer, Registers, Unwinder};
}

pub mod svd {
    pub use crate::svd::{Chip, Field, Library, Named, Register, RegisterMap, SvdSource};
}

pub mod testing {
    pub use crate::program::testing::{Case, Channel, Counts, Framework, Outcome, Tally, Transcript, twister};
}

pub mod tools {
    pub use crate::tools::{Body, Effect, Kind, Outcome, Status, TOOLS, Tool, Toolbox};
}

pub mod variables {
    pub use crate::program::variables::{Condition, DebugInfo, Machine, Number, Resolution, Scalar, Value, Variable};
}

pub mod verify {
    // Whole, so that the forgeries meet all that a tool can.
    pub use crate::verify::*;
}
