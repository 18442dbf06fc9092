//! One owner of the probes and many clients: finding the daemon, and calling tools through it.

mod backend;
mod link;
mod record;
pub(crate) mod wire;

pub use backend::Backend;
pub use link::{page_code, stop};
pub use record::{Claim, Daemon, Record, secret};
