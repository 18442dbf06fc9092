//! `-c`: choosing a probe, reaching the target, and the banner.

use std::path::Path;
use std::process::Stdio;

use super::args::{Connect, Invocation};
use super::output::Output;
use super::{Failure, Session, fatal};
use crate::layout::{N6_LOADER, PROGRAMMER_BIN, ROOT};
use crate::link::{Attached, ConnectMode, Link, ProbeInfo, Refusal, Request, Tool};
use crate::model::{Family, Model};
use crate::quirk::Quirk;
use crate::standin::{stlink_server, wait_out};
use crate::timing;

const NO_TARGET: &str = "No STM32 target found! If your product embeds Debug Authentication, \
                         please perform a discovery using Debug Authentication";

/// A serial that is not hexadecimal is ignored, and the first probe answers.
fn usable_serial(connect: &Connect) -> Option<&str> {
    connect.serial.as_deref().filter(|serial| serial.chars().all(|digit| digit.is_ascii_hexdigit()))
}

pub fn choose<'a>(probes: &'a [ProbeInfo], connect: &Connect) -> Option<&'a ProbeInfo> {
    let Some(serial) = usable_serial(connect) else {
        return probes.get(connect.index);
    };
    probes.iter().find(|probe| probe.shown_serial().eq_ignore_ascii_case(serial) && !probe.has(Quirk::OldFirmware))
}

pub fn open<'a>(
    link: &'a mut Link,
    out: Output,
    invocation: &Invocation,
    connect: &Connect,
    probes: &'a [ProbeInfo],
) -> Result<Session<'a>, Failure> {
    let probe = match (choose(probes, connect), usable_serial(connect)) {
        (Some(probe), _) => probe,
        (None, Some(serial)) if !probes.is_empty() => {
            return Err(fatal(format!("Serial number not found. Wrong parameter: sn={serial}")));
        }
        (None, _) => return Err(fatal("No debug probe detected.")),
    };
    if probe.has(Quirk::OldFirmware) {
        out.line("Error: Old ST-LINK firmware version. Upgrade ST-LINK firmware");
        return Err(fatal("Old ST-LINK firmware!Please upgrade it."));
    }
    let model = Model::named(&probe.model).map_err(|error| fatal(error.to_string()))?;
    if connect.shared {
        join_daemon(link, out, connect)?;
    }
    link.address.timing.spend(timing::connect(model, connect.shared));
    link.user = Some((Tool::Programmer, model));
    link.call(&Request::Open { serial: probe.serial.clone(), tool: Tool::Programmer, shared: connect.shared })
        .and_then(|_| wait_out(link, &probe.serial, Quirk::Hang))
        .map_err(|_| Failure::EndsChain("ST-LINK error (DEV_CONNECT_ERR)".to_owned()))?;
    let probe_lines = probe_lines(probe, model);
    let attached = link.attach(connect.attach).map_err(|refusal| {
        if refusal == Refusal::NoTarget && probe.powered && connect.attach.access_port == model.core.access_port {
            link.address.timing.spend(timing::CONNECT_TO_SILENT_PORT);
        }
        let reason = if refusal == Refusal::ProbeStuck { "ST-LINK error (DEV_TCP_CMD_ERR)" } else { NO_TARGET };
        let attempt = format!("{probe_lines}\nError: Unable to get core ID\nError: {reason}");
        // Only a V3 has been seen to try again.
        Failure::EndsChain(match model.probe.is_v3() {
            true => format!("{attempt}\n2nd connect tentative with frequency (8MHz)\n{attempt}"),
            false => attempt,
        })
    })?;
    out.line(probe_lines);
    out.line(connection_lines(connect, model));
    let identified = attached.device_id == model.banner.device_id;
    out.line(if identified {
        let is_told = super::low_power::applies(probe) && !connect.disables_low_power_debug;
        device_lines(model, attached) + if is_told { "Debug in Low Power mode enabled\n" } else { "" }
    } else {
        unknown_device_lines(&link.dir, attached.device_id)
    });

    // A loader that is missing, or is for another board, is dropped without a word.
    let loader = invocation.loader.as_deref().map(Path::new);
    let loader_fits = loader.is_some_and(|path| path.is_file() && path.ends_with(N6_LOADER));
    Ok(Session {
        link,
        out,
        probe,
        model,
        mode: connect.attach.mode,
        identified,
        has_external_loader: loader_fits && model.has_external_flash(),
        loader_started: false,
        skip_erase: invocation.skip_erase,
        downloaded: Vec::new(),
    })
}

fn join_daemon(link: &mut Link, out: Output, connect: &Connect) -> Result<(), Failure> {
    let ports = [stlink_server::REAL_PORT, link.address.stlink_server_port].map(u32::from);
    let port = connect.tcp_port.unwrap_or(ports[0]);
    if link.daemon().is_ok_and(|(running, _)| !running) {
        link.address.timing.spend(timing::DAEMON_START_BY_PROGRAMMER);
    }
    if !ports.contains(&port) || !stlink_server::ensure_running(link, Stdio::null) {
        return Err(fatal("No debug probe detected."));
    }
    let notice = format!(
        "Info : default port : {port}\nInfo : Remote address: 127.0.0.1\nInfo : stlinkserver already running, exit\n"
    );
    eprint!("{}", notice.repeat(10));
    out.line(format!("ST-Link Server is running on port : {port}"));
    Ok(())
}

fn fields(fields: &[(&str, &str)]) -> String {
    let lines: Vec<String> = fields.iter().map(|(label, value)| format!("{label:<12}: {value}")).collect();
    lines.join("\n")
}

fn probe_lines(probe: &ProbeInfo, model: &Model) -> String {
    fields(&[
        ("ST-LINK SN", probe.shown_serial()),
        ("ST-LINK FW", model.probe.firmware),
        ("Board", model.probe.board_name.unwrap_or("--")),
        ("Voltage", if probe.powered { "3.26V" } else { "0.00V" }),
    ])
}

fn connection_lines(connect: &Connect, model: &Model) -> String {
    let (label, clocks) = match connect.attach.jtag {
        true => ("JTAG freq", model.probe.jtag_khz),
        false => ("SWD freq", model.probe.swd_khz),
    };
    let rounded_down = clocks.iter().find(|&&khz| khz <= connect.khz.unwrap_or(u32::MAX));
    let khz = rounded_down.or(clocks.last()).unwrap_or(&0);
    let (mode, reset) = match connect.attach.mode {
        ConnectMode::Normal => ("Normal", "Software reset"),
        ConnectMode::HotPlug => ("Hot Plug", "Software reset"),
        ConnectMode::UnderReset => ("Under Reset", "Hardware reset"),
        // No capture shows this mode's wording.
        ConnectMode::ResetPulse => ("HWRSTPULSE", "Hardware reset"),
    };
    fields(&[(label, &format!("{khz} KHz")), ("Connect mode", mode), ("Reset mode", reset)])
}

fn device_lines(model: &Model, attached: Attached) -> String {
    let banner = &model.banner;
    let id = format!("0x{:03X}", banner.device_id);
    let mut lines = vec![("Device ID", id.as_str())];
    if attached.port_closed {
        lines.extend([("Revision ID", "Rev Z"), ("Device name", "STM32N6xx")]);
    } else {
        let revisions = if model.family == Family::N6 { 2 } else { 1 };
        lines.extend(std::iter::repeat_n(("Revision ID", banner.revision), revisions));
        lines.push(("Device name", banner.device_name));
    }
    let size = model.registers.flash_size.map(|_| match attached.flash_kib {
        Some(kib) => size_text(kib),
        None => size_text(model.flash.len() >> 10) + " (default)",
    });
    lines.extend(size.as_deref().map(|size| ("NVM size", size)));
    lines.extend([("Device type", banner.kind), ("Device CPU", banner.cpu), ("BL Version", banner.bootloader)]);
    fields(&lines) + "\n"
}

fn size_text(kib: u32) -> String {
    match kib {
        ..1024 => format!("{kib} KBytes"),
        _ => format!("{} MBytes", (f64::from(kib) / 1.024).round() / 1000.0),
    }
}

fn unknown_device_lines(dir: &Path, id: u32) -> String {
    let bin = dir.join(ROOT).join(PROGRAMMER_BIN);
    let bin = bin.display();
    let no_database =
        format!("Error: Database cannot be found. DatabasePath = {bin}/../Data_Base/STM32_Prog_DB_0x{id:03X}.xml");
    let no_loader = format!("Error: flash loader cannot be loaded. FlashLoaderPath = {bin}/FlashLoader/0x{id:X}.stldr");
    let identity = fields(&[("Device ID", &format!("0x{id:03X}")), ("Revision ID", "--")]);
    format!("{identity}\n{no_database}\n{no_loader}\n{no_database}")
}
