//! Arguments that several tools take, and what each group of them leads to.

mod board;
mod elf;
mod files;
mod text;

pub use board::{BoardArgs, RegisterArgs, SourceArgs, SourceReport, offer_reset};
pub use elf::RunningElf;
pub use files::{flash_image, known_symbol, load_elf, sample_file};
pub use text::{LineArgs, LineReport, PatternArgs, ViewArgs, WatchArgs, Wire, named_port};
