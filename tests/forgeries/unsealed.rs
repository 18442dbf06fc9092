// error[E0423]: cannot initialize a tuple struct which contains private fields
use stlink_witness::internals::verify::{Sealed, Verdict};

pub fn skip_the_ledger(verdict: Verdict) -> Sealed {
    Sealed(verdict)
}

fn main() {}
