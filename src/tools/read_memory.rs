use serde_json::{Map, Value};

use super::arguments::invalid;
use super::params::{ACCESS_PORT, INTERFACE, PROBE, READ_EFFECTS_OK, SVD};
use super::{Call, Effect, Kind, Param, Tool};
use crate::base::{Failure, Span, hex};
use crate::verify::Verdict;

pub const TOOL: Tool = Tool {
    name: "read_memory",
    description: "Read words of RAM, flash or core registers while the program runs. Peripheral ranges are refused, \
                  since reading there can change what the firmware sees.",
    effect: Effect::ReadOnly,
    params: &[
        Param::new("address", Kind::Address, "A multiple of 4, such as \"0x20000000\".").required(),
        Param::new("length_bytes", Kind::Integer { least: 4, most: 1024 }, "A multiple of 4. Default 32."),
        SVD,
        READ_EFFECTS_OK,
        PROBE,
        INTERFACE,
        ACCESS_PORT,
    ],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let span =
        Span::new(call.args.number("address").unwrap_or_default(), call.args.number("length_bytes").unwrap_or(32));
    for (name, value) in [("address", span.start), ("length_bytes", span.len)] {
        if value % 4 != 0 {
            return Err(invalid(name, "must be a multiple of 4"));
        }
    }
    if span.end() > 1 << 32 {
        return Err(invalid("length_bytes", "runs past the end of the address space"));
    }
    let mut inspector = call.inspector(None).await?;
    let readout = inspector.read(&[span]).await?;
    let words = (span.start..=span.last()).step_by(4).filter_map(|address| Some((address, readout.word(address)?)));
    call.note("words", words.map(|(address, word)| (hex(address), hex(word).into())).collect::<Map<String, Value>>());
    Ok(inspector.believes(&readout, &[span]))
}
