//! Text to and from firmware: buffers with cursors, serial ports, and a command with its reply.
//!
//! Only this module can make a [`Heard`] or an [`Exchange`].

mod dialogue;
mod follower;
mod line;
pub mod meter;
mod peers;
mod port_access;
mod port_guest;
mod port_host;
mod port_reader;
mod port_users;
mod ports;
pub mod serial;
#[cfg(test)]
mod specimens;
mod stream;

pub use dialogue::{Ending, Exchange, Request, Wire, converse};
pub use follower::Follower;
pub use line::{Line, Port, Tuning};
pub use peers::{Message, Scope, name_of as name_of_peer};
pub use port_users::users_of;
pub use ports::{Answers, PortEntry, Ports};
pub use serial::{Framing, Speed};
pub use stream::{
    Filter, Form, Heard, LEVELS, Listen, Matches, Mirror, Patterns, Piece, Place, Reading, Stream, View, decode,
};

/// A field of every observation, which no other module can fill in.
#[derive(Debug, Clone, Copy)]
struct Sealed;
