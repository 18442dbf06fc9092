// error: cannot construct `Outcome` with struct literal syntax due to private fields
use stlink_witness::internals::tools::{Outcome, Status};

fn main() {
    let _ = Outcome { status: Status::Verified, fields: Default::default() };
}
