fn main() {
    let _ = stlink_witness::verify::verified("it must have worked");
}
