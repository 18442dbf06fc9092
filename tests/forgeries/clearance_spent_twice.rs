// error[E0382]: use of moved value: `read`
use stlink_witness::effects::ClearedRead;
use stlink_witness::probe::Target;

pub async fn read_twice(target: &mut Target, read: ClearedRead) {
    let _ = target.read(vec![read], Default::default()).await;
    let _ = target.read(vec![read], Default::default()).await;
}

fn main() {}
