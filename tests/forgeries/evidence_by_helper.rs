// error[E0425]: cannot find value `verified` in module
fn main() {
    let _ = stlink_witness::internals::verify::verified;
}
