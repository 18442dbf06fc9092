use serde_json::{Value, json};

use super::params::{ACCESS_PORT, INTERFACE, PROBE};
use super::{Call, Effect, Tool};
use crate::base::Failure;
use crate::clt::programmer::OptionField;
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "read_option_bytes",
    description: "Read the option bytes (read and write protection, boot and watchdog settings) while the program runs. \
                  No tool here writes them.",
    effect: Effect::ReadOnly,
    params: &[PROBE, INTERFACE, ACCESS_PORT],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let mut target = call.running_target().await?;
    call.note("device", target.identity.banner.device_name.clone());
    let readout = target.option_bytes().await?;
    let shown = |field: &OptionField| json!({"value": format!("0x{:X}", field.value), "meaning": field.meaning});
    call.note("read_protection", readout.options.read_protection().map(shown));
    let mut groups = Value::Object(Default::default());
    for field in &readout.options.fields {
        groups[&field.group][&field.name] = shown(field);
    }
    call.note("option_bytes", groups);
    Ok(verify::option_bytes(&readout))
}
