// error[E0382]: use of moved value: `read`
use stlink_witness::internals::effects::ClearedRead;
use stlink_witness::internals::session::{Board, Readable};

pub async fn read_twice(target: &mut Board, read: ClearedRead) {
    let _ = target.read(vec![read], Default::default()).await;
    let _ = target.read(vec![read], Default::default()).await;
}

fn main() {}
