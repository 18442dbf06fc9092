// error[E0423]: cannot initialize a tuple struct which contains private fields
use stlink_witness::verify::{Evidence, Verdict};

fn main() {
    let _ = Verdict::Verified(Evidence("it must have worked".to_owned()));
}
