//! `config show`: the settings in force, and where each comes from.

use std::path::Path;

use serde_json::{Map, json};

use crate::base::nearest;
use crate::base::settings::{self, Environment, Settings};
use crate::front::cli::simulation::Simulation;
use crate::front::cli::terminal;

pub struct Row {
    pub name: &'static str,
    /// As it would be written in the variable.
    pub value: Option<String>,
    /// What holds while there is no value.
    otherwise: String,
    pub is_set: bool,
}

pub fn rows(environment: &Environment, settings: &Settings) -> Vec<Row> {
    let given = |name: &str| environment.get(name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    let row =
        |name, value, otherwise: &str| Row { name, value, otherwise: otherwise.into(), is_set: given(name).is_some() };
    let as_given = |name, otherwise| row(name, given(name), otherwise);
    let always = |name, value: &dyn ToString| row(name, Some(value.to_string()), "");
    let path = |path: &Path| path.display().to_string();
    let state_folders =
        format!("backups in {}, locks in {}", settings.backup_folder().display(), settings.run_folder.display());
    vec![
        always("STLINK_MCP_ENGINE", &settings.engine.map_or("auto", |kind| kind.name())),
        row("STLINK_MCP_OPENOCD", settings.openocd.as_deref().map(path), "searched for; --check shows the find"),
        row("STLINK_MCP_SVD_DIR", settings.svd_folder.as_deref().map(path), "only ST's SVD files are used"),
        row("STLINK_MCP_CLT_ROOT", settings.clt_root.as_deref().map(path), "searched for; --check shows the find"),
        row("STLINK_MCP_BOARDS", settings.board_file.as_deref().map(path), "no board file"),
        as_given("STLINK_MCP_NO_VENDOR_SEED", "ST's device database is used"),
        as_given("STLINK_MCP_CONSOLE", "each probe's own port"),
        always("STLINK_MCP_CONSOLE_BAUD", &settings.console_baud),
        as_given("STLINK_MCP_POWER_METER", "only the board file's meters"),
        row("STLINK_MCP_SWD_KHZ", settings.swd_khz.map(|khz| khz.to_string()), "the probe's own clock"),
        always("STLINK_MCP_GDB_PORT", &settings.gdb_port),
        always("STLINK_MCP_SERVER_PORT", &settings.server_port),
        always("STLINK_MCP_USB_DEVICES", &settings.usb_devices.display()),
        always("STLINK_MCP_TOOL_TIMEOUT", &settings.tool_timeout.as_secs()),
        always("STLINK_MCP_BACKUP_MIB", &(settings.backup_limit >> 20)),
        as_given("STLINK_MCP_ALLOW", "no optional tool is on"),
        row("STLINK_MCP_ROOTS", settings.roots.as_ref().map(ToString::to_string), "any file"),
        row("STLINK_MCP_RECORD", settings.record_folder.as_deref().map(path), "nothing is recorded"),
        row("STLINK_MCP_STATE_DIR", given("STLINK_MCP_STATE_DIR").map(|_| path(&settings.data_folder)), &state_folders),
    ]
}

pub fn run(as_json: bool, simulate: bool) -> Result<(), String> {
    let simulation = simulate.then(Simulation::start).transpose()?;
    let simulated: Environment = simulation.iter().flat_map(Simulation::environment).collect();
    let mut environment = settings::environment();
    environment.extend(simulated.clone());
    let rows = rows(&environment, &Settings::from_environment(&environment).map_err(|failure| failure.message)?);

    let mut report = Map::new();
    for Row { name, value, otherwise, is_set } in &rows {
        let source = match is_set {
            true if simulated.contains_key(*name) => "--simulate",
            true => "environment",
            false => "default",
        };
        if as_json {
            let meaning = value.is_none().then_some(otherwise);
            report.insert((*name).into(), json!({"value": value, "source": source, "meaning": meaning}));
        } else {
            terminal::say(&format!(
                "{name:26} {source:12} {}",
                value.clone().unwrap_or_else(|| format!("({otherwise})"))
            ));
        }
    }
    if as_json {
        terminal::print_json(&report.into());
    }
    let names = || rows.iter().map(|row| row.name);
    for name in settings::ours_among(&environment).keys().filter(|name| !names().any(|known| known == *name)) {
        let hint = nearest(name, names()).map(|meant| format!("; the nearest is {meant}")).unwrap_or_default();
        terminal::complain(&format!("{name} is set, but is not a setting{hint}"));
    }
    Ok(())
}
