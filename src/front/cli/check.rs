//! `--check`: what was found and what was not. It neither halts nor resets a board.

use std::process::ExitCode;
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Map, Value, json};

use super::{signals, terminal};
use crate::base::Call;
use crate::base::settings::{Environment, ours_among};
use crate::devicedb::vendor;
use crate::engine::{Executable, Freshness, ListedProbe, ProbeList};
use crate::session::console::find_port;
use crate::session::{Host, Install};
use crate::streams::Tuning;

/// One topic: a sentence for a person, more lines under it, and fields for a program.
struct Finding {
    topic: &'static str,
    summary: String,
    lines: Vec<String>,
    fields: Value,
}

impl Finding {
    fn new(topic: &'static str, summary: impl Into<String>, fields: Value) -> Self {
        Self { topic, summary: summary.into(), lines: Vec::new(), fields }
    }
}

pub async fn run(
    host: Result<Arc<Host>, String>,
    environment: &Environment,
    as_json: bool,
) -> Result<ExitCode, String> {
    let host = host.inspect_err(|problem| {
        if as_json {
            terminal::print_json(&json!({"ok": false, "error": problem}));
        }
    })?;
    signals::close_on_signal(&host);
    let install = host.install().map_err(|failure| failure.to_string());
    let call = Call::new("--check", host.closing.clone());
    let listed = match &install {
        Ok(_) => host.list(&call, Freshness::Fresh).await.map_err(|failure| failure.to_string()),
        Err(_) => Err("not listed, as that needs an engine".into()),
    };
    let trouble = listed.as_ref().ok().and_then(|listed| listed.trouble.clone().filter(|_| listed.probes.is_empty()));
    let listed = trouble.map_or(listed, |trouble| Err(trouble.to_string()));
    let findings = [
        settings(environment),
        toolchain(&install),
        database(&host, install.as_deref().ok()),
        board_file(&host),
        probes(&host, &listed).await,
    ];

    if as_json {
        let mut report = Map::from_iter([("ok".to_owned(), listed.is_ok().into())]);
        for Finding { topic, summary, mut fields, .. } in findings {
            fields["summary"] = summary.into();
            report.insert(topic.replace(' ', "_"), fields);
        }
        terminal::print_json(&report.into());
    } else {
        for finding in findings {
            terminal::say(&format!("{}: {}", finding.topic, finding.summary));
            finding.lines.iter().for_each(|line| terminal::say(&format!("  {line}")));
        }
    }
    Ok(ExitCode::from(u8::from(listed.is_err())))
}

fn settings(environment: &Environment) -> Finding {
    let ours = ours_among(environment);
    let summary = if ours.is_empty() { "all defaults".into() } else { format!("{} set", ours.len()) };
    let lines = ours.iter().map(|(name, value)| format!("{name}={value}")).collect();
    Finding { lines, ..Finding::new("settings", summary, json!({"set": ours})) }
}

fn toolchain(install: &Result<Arc<Install>, String>) -> Finding {
    let install = match install {
        Ok(install) => install,
        Err(problem) => return Finding::new("toolchain", problem, json!({"found": false})),
    };
    let tools = install.toolset();
    let kind = if tools.simulated { " (virtual bench)" } else { "" };
    let summary = format!("{} at {}{kind}", tools.package, tools.root.display());
    let fields = json!({"found": true, "package": tools.package, "root": tools.root.to_string_lossy(), "simulated": tools.simulated});
    let mut finding = Finding::new("toolchain", summary, fields);
    for Executable { name, path, need } in tools.executables.iter().cloned() {
        let path = path.map(|path| path.to_string_lossy().into_owned());
        finding.lines.push(format!("{name}: {}", path.clone().unwrap_or_else(|| format!("not found; {need}"))));
        finding.fields[name] = path.into();
    }
    finding
}

fn database(host: &Host, install: Option<&Install>) -> Finding {
    let folder = install.and_then(|install| install.devices.vendor_folder());
    let count = folder.map_or(0, |folder| vendor::index(folder).len());
    let summary = match folder {
        Some(folder) => format!("{count} device IDs in {}", folder.display()),
        None if host.settings.vendor_database => "not found; parts are known by their series".into(),
        None => "turned off by STLINK_MCP_NO_VENDOR_SEED".into(),
    };
    Finding::new(
        "vendor database",
        summary,
        json!({"path": folder.map(|folder| folder.to_string_lossy()), "device_ids": count}),
    )
}

fn board_file(host: &Host) -> Finding {
    let path = host.settings.board_file.as_ref().map(|path| path.to_string_lossy());
    let ids: Vec<String> = host.board_file.device_ids().map(|id| id.to_string()).collect();
    let (effects, commands) = (host.board_file.read_effects.len(), host.board_file.power_cycle.len());
    let meters = host.board_file.meters.len();
    let summary = match &path {
        Some(path) => {
            format!(
                "{path}: devices [{}], {effects} read effect(s), {commands} power-cycle command(s), \
                 {meters} power meter(s)",
                ids.join(", ")
            )
        }
        None => "none".into(),
    };
    Finding::new(
        "board file",
        summary,
        json!({"path": path, "device_ids": ids, "read_effects": effects, "power_cycle": commands, "power_meter": meters}),
    )
}

async fn probes(host: &Arc<Host>, listed: &Result<ProbeList, String>) -> Finding {
    let listed = match listed {
        Ok(listed) => listed,
        Err(problem) => return Finding::new("probes", problem, json!({"listed": false})),
    };
    let (lines, entries): (Vec<String>, Vec<Value>) =
        join_all(listed.probes.iter().map(|entry| probe(host, listed, entry))).await.into_iter().unzip();
    let summary = match entries.len() {
        0 => "none attached. On Linux a probe needs udev rules, then a replug.".into(),
        count => format!("{count} attached"),
    };
    Finding { lines, ..Finding::new("probes", summary, json!({"listed": true, "attached": entries})) }
}

async fn probe(host: &Arc<Host>, listed: &ProbeList, probe: &ListedProbe) -> (String, Value) {
    let port = find_port(&host.settings, &probe.serial, Some(listed));
    let opened = match &port {
        Some(port) => Some(try_port(host, &port.path).await),
        None => None,
    };
    let console = match (&port, &opened) {
        (_, Some(Err(problem))) => problem.clone(),
        (Some(port), _) => format!("serial port {} can be opened", port.path),
        (None, _) => "no serial port found".into(),
    };
    let identity = match probe.firmware.as_deref().or(probe.adapter) {
        Some(firmware) => format!("{firmware} {}", probe.board.as_deref().unwrap_or_default()),
        None => "cannot be read: another program has it, or it needs a replug".into(),
    };
    let fields = json!({
        "serial": probe.serial.as_str(),
        "engine": probe.engine.name(),
    "adapter": probe.adapter,
    "readable": probe.is_readable(),
        "firmware": probe.firmware,
        "board": probe.board,
        "console_port": port.map(|port| port.path),
        "console_opens": opened.as_ref().map(Result::is_ok),
        "console_error": opened.and_then(Result::err),
    });
    (format!("{} {}; engine {}; {console}", probe.serial, identity.trim_end(), probe.engine.name()), fields)
}

async fn try_port(host: &Host, path: &str) -> Result<(), String> {
    host.ports.open_line(path, Tuning::default(), None).await.map_err(|failure| failure.to_string())?.close().await;
    Ok(())
}
