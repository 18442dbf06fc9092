// error[E0451]: fields `span`, `effects` and `registers` of struct `ClearedRead` are private
use stlink_witness::internals::base::Span;
use stlink_witness::internals::effects::ClearedRead;

fn main() {
    let _ = ClearedRead { span: Span::word(0x4000_4404), effects: Vec::new(), registers: Vec::new() };
}
