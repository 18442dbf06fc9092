use serde_json::{Map, Value, json};

use super::prelude::*;
use super::shared::BoardArgs;
use crate::engine::{OptionField, read_protection};
use crate::session::{Recovery, options};

pub const TOOL: Tool = Tool {
    name: "read_option_bytes",
    description: "Read the option bytes (read and write protection, boot and watchdog settings) while the program runs. \
                  No tool here writes them.",
    effect: Effect::ReadOnly,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        board: BoardArgs,
    }
}

report! {
    struct Report {
        /// ST's name for the chip.
        device: Option<String>,
        /// The level of read protection, with its meaning.
        read_protection: Option<Value>,
        /// Every field by its group and name, with its value and meaning.
        option_bytes: Map<String, Value>,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let mut board = args.board.connect(session, Recovery::None).await?;
    report.device.clone_from(&board.identity.connection.device_name);
    let readout = options::read(&mut board).await?;
    let shown = |field: &OptionField| json!({"value": format!("0x{:X}", field.value), "meaning": field.meaning});
    report.read_protection = read_protection(&readout.fields).map(shown);
    for field in &readout.fields {
        report.option_bytes.entry(&field.group).or_insert(json!({}))[&field.name] = shown(field);
    }
    Ok(verify::option_bytes(&readout))
}
