use serde_json::{Value, json};

use super::prelude::*;
use crate::engine::{Freshness, ListedProbe};
use crate::reports::Nested;
use crate::session::console::find_port;
use crate::streams::PortEntry;

pub const TOOL: Tool = Tool {
    name: "list_probes",
    description: "List the probes attached, each with its serial, engine and console port, and all serial ports. Halts and resets nothing.",
    effect: Effect::ReadOnly,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {}
}

report! {
    struct Report {
        /// How many probes can be used.
        count: Option<usize>,
        /// Those probes.
        probes: Vec<Nested<ProbeRow>>,
        /// The probes that are attached and cannot be opened.
        unreadable_entries: Vec<Value>,
        /// What to do about those, or about having none.
        hint: Option<String>,
        /// The serial ports of this machine.
        serial_ports: Vec<Nested<PortRow>>,
        /// How many more there are.
        serial_ports_left_out: usize,
    }
}

report! {
    struct ProbeRow {
        /// What to give as `probe_serial`.
        serial: String,
        /// That serial cannot be given.
        serial_note: Option<&'static str>,
        /// `st` or `openocd`: the programs that serve it.
        engine: Option<&'static str>,
        /// What kind of probe it is, with OpenOCD.
        adapter: Option<&'static str>,
        /// The version of the probe's firmware.
        firmware: Option<String>,
        /// The board that it is part of.
        board: Option<String>,
        /// Its serial port.
        console_port: Option<String>,
        /// How that was found.
        console_port_source: Option<&'static str>,
        /// How many access ports the chip has.
        access_ports: Option<u8>,
        /// A call of ours holds it.
        gdb_server_held: bool,
        /// The client that it is there for.
        held_by: Option<String>,
    }
}

report! {
    struct PortRow {
        /// What to give as `port`.
        port: String,
        /// This server has it open.
        open: bool,
        /// Its USB identity.
        usb: Option<String>,
        /// Its speed and framing, while it is open.
        settings: Option<String>,
        /// It has vanished.
        note: Option<&'static str>,
    }
}

const PORTS_SHOWN: usize = 16;

async fn run(session: &Session, _: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    // First, so that a machine with no engine gets them too.
    let (host, ports) = (&session.host, session.host.ports.entries());
    report.serial_ports = ports.iter().take(PORTS_SHOWN).map(port_row).map(Nested).collect();
    report.serial_ports_left_out = ports.len().saturating_sub(PORTS_SHOWN);

    let listed = host.list(&session.call, Freshness::Fresh).await?;
    // A probe that our own GDB server has open cannot be read, and is no cause for alarm.
    let is_usable = |probe: &&ListedProbe| probe.is_readable() || host.held_by(&probe.serial).is_some();
    let row = |probe: &ListedProbe| {
        let (port, held_by) = (find_port(&host.settings, &probe.serial, Some(&listed)), host.held_by(&probe.serial));
        Nested(ProbeRow {
            serial: probe.serial.to_string(),
            serial_note: (!probe.serial.is_selectable())
                .then_some("Not hex: attach this probe alone, and leave out probe_serial."),
            engine: Some(probe.engine.name()),
            adapter: probe.adapter,
            firmware: probe.firmware.clone(),
            board: probe.board.clone(),
            console_port_source: port.as_ref().map(|port| port.source),
            console_port: port.map(|port| port.path),
            access_ports: probe.access_ports,
            gdb_server_held: held_by.is_some(),
            held_by,
        })
    };
    let (usable, unreadable): (Vec<_>, Vec<_>) = listed.probes.iter().partition(is_usable);
    (report.count, report.probes) = (Some(usable.len()), usable.into_iter().map(row).collect());
    report.unreadable_entries = unreadable.iter().map(|probe| json!({"serial": probe.serial.as_str()})).collect();
    if !unreadable.is_empty() {
        let usual = || "A probe that is listed but cannot be read usually has a USB problem: replug it.".to_owned();
        report.hint = Some(listed.trouble.as_ref().map_or_else(usual, ToString::to_string));
    } else if listed.probes.is_empty() {
        report.hint = Some("No probe is attached. On Linux a probe needs udev rules, then a replug.".into());
    }
    Ok(verify::listed(&listed))
}

fn port_row(port: &PortEntry) -> PortRow {
    PortRow {
        port: port.path.clone(),
        open: port.speed.is_some() && !port.is_away,
        usb: port.usb.clone(),
        settings: port.speed.map(|speed| speed.to_string()),
        note: port.is_away.then_some("It has vanished, and is opened again when it returns."),
    }
}
