//! Arguments that several tools take, and what each group of them leads to.

mod board;
mod files;
mod text;

pub use board::{BoardArgs, RegisterArgs, SourceArgs, SourceReport, offer_reset};
pub use files::{flash_image, known_symbol, load_elf, load_elf_if_given, sample_file};
pub use text::{LineArgs, LineReport, PatternArgs, ViewArgs, WatchArgs, Wire, named_port};
