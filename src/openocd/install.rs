//! Where OpenOCD is installed.

use std::path::PathBuf;

use crate::base::settings::Settings;
use crate::base::{ErrorKind, Failure, files};
use crate::engine::installs::{self, PLUGINS, on_path};

#[derive(Debug, Clone)]
pub struct Program {
    pub path: PathBuf,
    /// Its config files, where it would not find them itself.
    pub scripts: Option<PathBuf>,
}

impl Program {
    pub fn find(settings: &Settings) -> Result<Self, Failure> {
        let missing = |message: String| {
            Failure::new(ErrorKind::ToolMissing, message)
                .next("Install OpenOCD 0.12 or later, or set STLINK_MCP_OPENOCD to the program.")
        };
        let plain = |path| Self { path, scripts: None };
        match &settings.openocd {
            Some(path) if path.is_file() => Ok(plain(path.clone())),
            Some(path) => Err(missing(format!("STLINK_MCP_OPENOCD is {}, which is not a file", path.display()))),
            None => (on_path(&settings.search_path, "openocd").map(plain))
                .or_else(|| in_cube_ide(settings))
                .ok_or_else(|| missing("no OpenOCD was found".into())),
        }
    }
}

fn in_cube_ide(settings: &Settings) -> Option<Program> {
    let parents = installs::usual_parents(std::env::consts::OS, installs::top(), files::home().as_deref());
    let found = parents.iter().flat_map(|parent| installs::children(parent, "stm32cubeide"));
    let roots: Vec<PathBuf> = settings.clt_root.clone().map_or_else(|| found.collect(), |root| vec![root]);
    let in_plugins = |plugins: PathBuf| {
        let (version, path) =
            installs::newest(&plugins, "com.st.stm32cube.ide.mcu.externaltools.openocd.", "tools/bin", "openocd")?;
        let scripts = installs::newest_folder(
            &plugins,
            "com.st.stm32cube.ide.mcu.debug.openocd_",
            "resources/openocd/st_scripts",
        );
        Some((version, Program { path, scripts }))
    };
    let programs = roots.iter().flat_map(|root| PLUGINS.map(|plugins| root.join(plugins))).filter_map(in_plugins);
    programs.max_by(|(this, _), (that, _)| this.cmp(that)).map(|(_, program)| program)
}
