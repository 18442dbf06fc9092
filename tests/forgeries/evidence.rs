// error: cannot construct `Evidence` with struct literal syntax due to private fields
use stlink_witness::internals::verify::{Evidence, Verdict};

fn main() {
    let _ = Verdict::Verified(Evidence {});
}
