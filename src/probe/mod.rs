//! The probes and everything done through them: queues, child processes, consoles and the journal.
//!
//! Only this module can make an observation ([`Readout`], [`ReadBack`], [`Look`], [`Heard`] and so
//! on). Holding one proves that it came from the target in this call, not that it is good news.

mod arming;
mod boot_options;
mod bursts;
mod chains;
mod console;
mod control;
mod debug_state;
mod decoder;
mod dialogue;
mod errand;
mod flash_io;
mod follower;
mod halted;
mod hold;
mod identify;
mod journal;
mod launch;
mod lease;
mod leftovers;
mod line;
mod listing;
mod live;
mod loaded;
mod locks;
mod look;
mod marker;
mod patience;
mod peers;
mod port;
mod port_access;
mod port_guest;
mod port_host;
mod port_reader;
mod port_users;
mod power;
mod ram_load;
mod readout;
mod recall;
mod recorder;
mod release;
mod restart;
mod rtt;
mod saved;
mod serial;
mod sleep;
mod snapshot;
mod station;
mod store;
mod stream;
mod swo;
mod target;
mod trials;
mod usb_list;
mod watch;
mod whereabouts;

pub use boot_options::OptionReadout;
pub use bursts::Burst;
pub use control::{Halter, Motion, Stop};
pub use decoder::Decoded;
pub use dialogue::{Ending, Exchange, Request};
pub use errand::{Errand, Progress};
pub use flash_io::{Access, Attempt, ReadBack};
pub use hold::Released;
pub use identify::{Identity, Reach};
pub use journal::{Entries, Journal, Seen};
pub use lease::Lease;
pub use line::{Line, PortEntry, Tuning};
pub use listing::Listed;
pub use loaded::LoadedElf;
pub use look::{Look, PC_SAMPLES};
pub use marker::Marker;
pub use port::{Port, find_port};
pub use power::PowerWatch;
pub use readout::{ImageReads, Readout};
pub use recall::{Compared, Recall};
pub use release::Freed;
pub use restart::Restart;
pub use rtt::{RttExchange, RttHeard, RttStart, Strings};
pub use saved::Saved;
pub use serial::{Framing, Speed};
pub use snapshot::{Sequel, Snapshot};
pub use station::{Install, Station};
pub use store::{Store, Stored};
pub use stream::{Filter, Form, Heard, LEVELS, Listen, LogState, Mark, Matches, Page, Patterns, Reading, Stream, View};
pub use swo::Trace;
pub use target::Target;
pub use trials::{Counter, Finding, Tried};
pub use watch::{Origin, Watched};
pub use whereabouts::{IN_FLASH_LOADER, Whereabouts};

/// A field of every observation, which no other module can fill in.
#[derive(Debug, Clone, Copy)]
struct Sealed;
