//! One owner of the probes and many clients.

mod backend;

pub use backend::Backend;
