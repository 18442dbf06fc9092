//! ST-LINK_gdbserver 7.14.0. Unlike the real one, it listens on loopback only.

mod args;
mod client;
mod description;
mod log;
mod points;
mod server;
mod target;

use std::net::{Ipv4Addr, TcpListener};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};

use super::{Launch, PROGRAMMER, print_bytes, stlink_server, wait_out};
use crate::link::{Attach, ConnectMode, Link, Operation, ProbeInfo, Refusal, Request, Tool};
use crate::model::Model;
use crate::quirk::Quirk;
use crate::timing;
use args::Settings;
use server::Server;
use target::Target;

const VERSION: &str = "7.14.0";
const READY: &str = "Waiting for debugger connection...";
const GOODBYE: &str = "Shutting down...\nExit.";

/// The lines before the error, its reason, and the exit code: 1 where the real one is not known.
struct StartFailure(&'static str, String, u8);

fn failure(before: &'static str, reason: &str, code: u8) -> StartFailure {
    StartFailure(before, reason.to_owned(), code)
}

fn say(line: &str) {
    print_bytes(format!("{line}\n").as_bytes());
}

pub fn run(mut launch: Launch) -> u8 {
    let args = launch.args.clone();
    let parsed = args::parse(&args);
    let probes = launch.link.probes().unwrap_or_default();
    let serial = parsed.as_ref().ok().and_then(|settings| settings.serial.as_deref());
    let probe = probes.iter().find(|probe| serial.is_none_or(|serial| probe.shown_serial() == serial));
    launch.log(probe);
    let settings = match parsed {
        Ok(settings) => settings,
        Err(flag) => {
            say(&format!("PARSE ERROR: Argument: {flag}"));
            return 1;
        }
    };
    if settings.version {
        let path = std::env::args_os().next().unwrap_or_default();
        say(&format!("\n{}  version: {VERSION}\n", path.display()));
        return 0;
    }
    let programmer = settings.programmer.clone().unwrap_or_default();
    if !programmer.join(PROGRAMMER).with_extension(std::env::consts::EXE_EXTENSION).is_file() {
        say(&format!("ERROR: Couldn't locate STM32CubeProgrammer in '{}', use -cp <path>  ", programmer.display()));
        return 253;
    }
    print_settings(&settings);
    let connected = match (probe, &settings.serial) {
        (Some(probe), _) => connect(&mut launch.link, probe, &settings).map(|model| (probe, model)),
        (None, Some(serial)) if !probes.is_empty() => Err(failure("", &format!("ST-LINK: {serial} not found."), 17)),
        (None, _) => Err(failure("", "No ST-LINK found. Please check ST-LINK USB cable.", 20)),
    };
    match connected {
        Ok((probe, model)) => serve(launch.link, &settings, probe, model),
        Err(StartFailure(before, reason, code)) => {
            say(&format!("{before}\nError in initializing ST-LINK device.\nReason: {reason}"));
            code
        }
    }
}

fn print_settings(settings: &Settings) {
    say(&format!(
        "\n\nSTMicroelectronics ST-LINK GDB server. Version {VERSION}\n\
         Copyright (c) 2026, STMicroelectronics. All rights reserved.\n\n\
         Starting server with the following options:"
    ));
    let option = |name: &str, value: &str| say(&format!("        {name:<27}: {value}"));
    option("Persistent Mode", if settings.persistent { "Enabled" } else { "Disabled" });
    option("Logging Level", &settings.log_level.to_string());
    option("Listen Port Number", &settings.port.to_string());
    option("Status Refresh Delay", "15s");
    option("Verbose Mode", "Disabled");
    if settings.swd {
        option("SWD Debug", "Enabled");
    }
    say("");
}

fn connect(link: &mut Link, probe: &ProbeInfo, settings: &Settings) -> Result<&'static Model, StartFailure> {
    let unknown = || failure("Target unknown error 32\n", "Unknown. Please check power and cabling to target.", 1);
    let unknown_mcu = || failure("Target unknown MCU target\n", "Unknown MCU found on target.", 5);
    let not_halted = || failure("Failed to halt target\n", "Target not halted.", 9);
    let model = Model::named(&probe.model).map_err(|_| unknown())?;
    if settings.shared && !stlink_server::ensure_running(link, Stdio::inherit) {
        let before = "Failed launching stlink-server (errno 2)\n\
                      Failed launching /usr/local/bin/stlink-server (errno 2)\n\
                      Not able to connect to server\nST-Link enumeration failed\n";
        return Err(failure(before, "ST-LINK DLL error.", 1));
    }
    if probe.has(Quirk::OldFirmware) {
        let reason = "ST-LINK firmware upgrade required. Please upgrade the ST-LINK firmware using the upgrade tool.";
        return Err(failure("", reason, 1));
    }
    link.address.timing.spend(timing::GDB_SERVER_START);
    link.user = Some((Tool::GdbServer, model));
    link.call(&Request::Open { serial: probe.serial.clone(), tool: Tool::GdbServer, shared: settings.shared })
        .and_then(|_| wait_out(link, &probe.serial, Quirk::Hang))
        .map_err(|_| {
            failure(
                "Device connect error\n",
                "Failed to connect to device. Please check power and cabling to target.",
                1,
            )
        })?;
    let mode = match (settings.under_reset, settings.attach) {
        (true, _) => ConnectMode::UnderReset,
        (false, true) => ConnectMode::HotPlug,
        (false, false) => ConnectMode::Normal,
    };
    let wrong_port = settings.access_port != model.core.access_port;
    match link.attach(Attach { jtag: !settings.swd, mode, access_port: settings.access_port }) {
        Err(Refusal::JtagNotWired) => Err(unknown_mcu()),
        Err(Refusal::NoTarget) if wrong_port && probe.powered => Err(not_halted()),
        Err(Refusal::NoTarget) => Err(failure("", "No device found on target.", 1)),
        Err(_) => Err(unknown()),
        Ok(attached) if attached.port_closed => Err(unknown()),
        Ok(attached) if attached.device_id != model.banner.device_id => Err(unknown_mcu()),
        Ok(attached) if !attached.reaches_core => Err(not_halted()),
        Ok(_) => Ok(model),
    }
}

fn serve(mut link: Link, settings: &Settings, probe: &ProbeInfo, model: &'static Model) -> u8 {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT] {
        // Without the handler the signal still ends the server, only less tidily.
        let _ = signal_hook::flag::register(signal, stop.clone());
    }
    let (port, swo_port) = (settings.port, settings.swo_port.unwrap_or(settings.port.wrapping_add(1)));
    let swo_listener = listen(swo_port);
    if swo_listener.is_none() {
        say(&format!("Failure starting SWV server on TCP port: {swo_port}"));
    }
    let Some(listener) = listen(port) else {
        let _ = link.operate(Operation::Detach);
        say(&format!("Failure starting GDB server: TCP port {port} not available.\n{GOODBYE}"));
        return 1;
    };
    let target = Target::new(link, log::Log::create(settings), model);
    let client_limit = if probe.has(Quirk::OneGdbClient) { 1 } else { usize::MAX };
    say(READY);
    let mut target = Server::new(target, listener, settings.persistent, client_limit).run(&stop);
    let _ = target.link.call(&Request::Close);
    say(GOODBYE);
    0
}

fn listen(port: u16) -> Option<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    listener.inspect_err(|_| say(&format!("Failed to bind to port {port}, error code -1: No error"))).ok()
}
