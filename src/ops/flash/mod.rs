//! Changing flash without losing what was in it: where an image may go, backups, and the write.

mod archive;
mod backup;
mod boot;
mod change;
mod erase;
mod history;
mod neighbours;
mod owed;
mod placement;
mod plan;
mod region;
mod salvage;
mod unfinished;
mod unreadable;
mod write;

pub use archive::{Listed, list as list_backups};
pub use erase::erase;
use history::History;
pub use placement::{Placed, Purpose, place};
pub use region::Region;
pub use unfinished::interrupted_write;
pub use write::{Losses, compare, read_over, write};
