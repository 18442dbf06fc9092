use stlink_witness::verify::{Evidence, Verdict};

fn main() {
    let _ = Verdict::Verified(Evidence("it must have worked".to_owned()));
}
