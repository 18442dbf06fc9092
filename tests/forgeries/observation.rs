// error: cannot construct `ReadBack` with struct literal syntax due to private fields
use stlink_witness::internals::image::Sparse;
use stlink_witness::internals::session::ReadBack;

fn pretend_to_read_back(image: &Sparse) -> ReadBack {
    ReadBack { bytes: image.clone(), asleep: false }
}

fn main() {
    pretend_to_read_back(&Sparse::default());
}
