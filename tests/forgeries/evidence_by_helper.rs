// error[E0603]: function `verified` is private
fn main() {
    let _ = stlink_witness::verify::verified("it must have worked");
}
