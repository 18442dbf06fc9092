//! Changing flash without losing what was in it: where an image may go, backups, and the write.

mod backup;
mod changes;
mod neighbours;
mod placement;
mod region;
mod unfinished;
mod write;

pub use placement::{Placed, place};
pub use region::Region;
pub use unfinished::report_unfinished;
pub use write::{compare, erase, write};
