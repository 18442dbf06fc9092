use serde_json::{Value, json};

use super::{Call, Effect, Tool};
use crate::base::Failure;
use crate::clt::programmer::ListedProbe;
use crate::probe::{PortEntry, find_port};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "list_probes",
    description: "List the ST-LINK probes attached, each with its serial, board and console port, and all serial ports. Halts and resets nothing.",
    effect: Effect::ReadOnly,
    params: &[],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    // First, so that a machine without ST's tools gets them too.
    report_ports(&call);
    let listed = call.station.list(&call.errand).await?;
    // A probe that our own GDB server has open cannot be read, and is no cause for alarm.
    let is_usable = |probe: &&ListedProbe| probe.is_readable() || call.station.held_by(&probe.serial).is_some();
    let describe = |probe: &ListedProbe| {
        let (port, holder) =
            (find_port(&call.station.settings, &probe.serial, Some(&listed)), call.station.held_by(&probe.serial));
        let mut entry = json!({
            "serial": probe.serial.as_str(),
            "firmware": probe.firmware,
            "board": probe.board,
            "console_port": port.as_ref().map(|port| &port.path),
            "console_port_source": port.as_ref().map(|port| port.source),
            "access_ports": probe.access_ports,
            "gdb_server_held": holder.is_some(),
        });
        if let Some(holder) = holder {
            entry["held_by"] = holder.into();
        }
        if !probe.serial.is_selectable() {
            entry["serial_note"] = "Not hex: attach this probe alone, and leave out probe_serial.".into();
        }
        entry
    };
    let (usable, unreadable): (Vec<_>, Vec<_>) = listed.probes.iter().partition(is_usable);
    call.note("count", usable.len());
    call.note("probes", usable.into_iter().map(describe).collect::<Value>());
    if !unreadable.is_empty() {
        call.note(
            "unreadable_entries",
            unreadable.iter().map(|probe| json!({"serial": probe.serial.as_str()})).collect::<Value>(),
        );
        let fallback = || "A probe that is listed but cannot be read usually has a USB problem: replug it.".to_owned();
        call.note("hint", listed.trouble().map_or_else(fallback, |trouble| trouble.to_string()));
    } else if listed.probes.is_empty() {
        call.note("hint", "No probe is attached. On Linux a probe needs ST's udev rules, then a replug.");
    }
    Ok(verify::listed(&listed))
}

fn report_ports(call: &Call) {
    const SHOWN: usize = 16;
    let describe = |port: &PortEntry| {
        let mut entry = json!({"port": port.path, "open": port.speed.is_some() && !port.is_away});
        let more = [
            ("usb", port.usb.clone()),
            ("settings", port.speed.map(|speed| speed.to_string())),
            ("note", port.is_away.then(|| "It has vanished, and is opened again when it returns.".to_owned())),
        ];
        more.into_iter()
            .filter_map(|(name, text)| Some((name, text?)))
            .for_each(|(name, text)| entry[name] = text.into());
        entry
    };
    let ports = call.station.serial_ports();
    call.note("serial_ports", ports.iter().take(SHOWN).map(describe).collect::<Value>());
    call.journal().note_some("serial_ports_left_out", ports.len().checked_sub(SHOWN).filter(|&count| count > 0));
}
