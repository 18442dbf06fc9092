//! Where ST's tools are installed.

use std::cmp::Reverse;

use std::path::{Path, PathBuf};

use crate::base::settings::Settings;
use crate::base::{DeviceId, ErrorKind, Failure, files, parse_address};
use crate::engine::installs::{PLUGINS, Version, children, newest, newest_folder, program, usual_parents, version_in};

/// A virtual bench leaves this file in the root of its install folder.
const SIMULATED_MARKER: &str = "stlink-witness-simulated";
const PROGRAMMER: &str = "STM32_Programmer_CLI";
const GDB_SERVER: &str = "ST-LINK_gdbserver";
const GDB: &str = "arm-none-eabi-gdb";

/// The ways ST ships the tools, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Package {
    CubeClt,
    CubeIde,
    Bundles,
    Programmer,
}

impl Package {
    pub fn name(self) -> &'static str {
        match self {
            Self::CubeClt => "STM32CubeCLT",
            Self::CubeIde => "STM32CubeIDE",
            Self::Bundles => "STM32Cube bundles for VS Code",
            Self::Programmer => "STM32CubeProgrammer",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Toolchain {
    pub package: Package,
    pub root: PathBuf,
    pub programmer: PathBuf,
    pub gdb_server: Option<PathBuf>,
    pub gdb: Option<PathBuf>,
    /// A folder with stlink-server in it, where the package has its own.
    pub stlink_server_folder: Option<PathBuf>,
    pub simulated: bool,
}

impl Toolchain {
    pub fn find(settings: &Settings) -> Result<Self, Failure> {
        let missing = |message: String| {
            Failure::new(ErrorKind::ToolMissing, message).next(
                "Install STM32CubeCLT, or set STLINK_MCP_CLT_ROOT to the folder that holds STM32CubeProgrammer/bin.",
            )
        };
        match &settings.clt_root {
            Some(root) => best(at(root)).ok_or_else(|| {
                missing(format!("STLINK_MCP_CLT_ROOT is {}, which has no {PROGRAMMER}", root.display()))
            }),
            None => Search::on(std::env::consts::OS, Path::new("/"), files::home().as_deref(), settings)
                .run()
                .ok_or_else(|| missing("no STM32CubeCLT, STM32CubeIDE or STM32CubeProgrammer was found".into())),
        }
    }

    /// Whether these tools are the bench's, and its model of `device` has nothing behind the register at `address`.
    pub fn bench_lacks(&self, device: DeviceId, address: u32) -> bool {
        let Ok(marker) = std::fs::read_to_string(self.root.join(SIMULATED_MARKER)) else { return false };
        let has_it = |line: &str| match line.split_whitespace().map(parse_address).collect::<Vec<_>>()[..] {
            [Some(id), Some(start), Some(end)] => id == u32::from(device.0) && (start..end).contains(&address),
            _ => false,
        };
        !marker.lines().any(has_it)
    }

    pub fn programmer_folder(&self) -> &Path {
        self.programmer.parent().unwrap_or(&self.root)
    }

    pub fn database(&self) -> Option<PathBuf> {
        Some(self.programmer_folder().parent()?.join("Data_Base")).filter(|folder| folder.is_dir())
    }

    /// The folders of SVD files. Each may have the core files in a folder `Core` or `Cores`.
    pub fn svd_folders(&self) -> Vec<PathBuf> {
        const SVD: &str = "STMicroelectronics_CMSIS_SVD";
        let mut folders: Vec<PathBuf> = match self.package {
            Package::CubeClt => vec![self.root.join(SVD)],
            Package::CubeIde => {
                let (plugin, inside) = ("com.st.stm32cube.ide.mcu.productdb.debug_", format!("resources/cmsis/{SVD}"));
                PLUGINS.iter().filter_map(|plugins| newest_folder(&self.root.join(plugins), plugin, &inside)).collect()
            }
            Package::Bundles => {
                let packs = children(&self.root.with_file_name("packs").join("STMicroelectronics"), "stm32");
                packs.iter().filter_map(|pack| newest_folder(pack, "", "SVD")).collect()
            }
            Package::Programmer => Vec::new(),
        };
        folders.retain(|folder| folder.is_dir());
        if folders.is_empty() {
            folders.extend(Some(self.programmer_folder().with_file_name("SVD")).filter(|folder| folder.is_dir()));
        }
        folders
    }

    pub fn external_loader(&self, name: &str) -> Result<PathBuf, Failure> {
        let path = self.programmer_folder().join("ExternalLoader").join(name);
        if path.is_file() {
            return Ok(path);
        }
        Err(Failure::new(ErrorKind::ToolMissing, format!("the external loader {} does not exist", path.display()))
            .next("Put it there, or name this board's loader as external_loader in the board file."))
    }

    /// The GDB server and GDB, or which of them this install lacks.
    pub fn debugger(&self) -> Result<(&Path, &Path), Failure> {
        let lacking = match (&self.gdb_server, &self.gdb) {
            (Some(server), Some(gdb)) => return Ok((server, gdb)),
            (None, None) => format!("{GDB_SERVER} or {GDB}"),
            (None, _) => GDB_SERVER.into(),
            (_, None) => GDB.into(),
        };
        let message = format!("the {} at {} has no {lacking}", self.package.name(), self.root.display());
        Err(Failure::new(ErrorKind::ToolMissing, message)
            .next("Install STM32CubeCLT, or build for flash and use flash_firmware, which needs no GDB."))
    }
}

/// The folders that are looked in when no root is set.
#[derive(Debug, Default)]
pub struct Search {
    /// Each may hold `stm32cubeclt*` and `stm32cubeide*` folders.
    parents: Vec<PathBuf>,
    roots: Vec<PathBuf>,
}

impl Search {
    /// The usual places of system `os`, whose file system starts at `top`.
    pub fn on(os: &str, top: &Path, home: Option<&Path>, settings: &Settings) -> Self {
        const STANDALONE: &str = "STMicroelectronics/STM32Cube/STM32CubeProgrammer";
        let under = |base: Option<&Path>, paths: &[&str]| -> Vec<PathBuf> {
            base.into_iter().flat_map(|base| paths.iter().map(|path| base.join(path))).collect()
        };
        let (bundles, standalone) = match os {
            "windows" => (
                "AppData/Local/stm32cube/bundles",
                settings.program_files.clone().unwrap_or_else(|| top.join("Program Files")),
            ),
            "macos" => ("Library/Application Support/stm32cube/bundles", top.join("Applications")),
            _ => (".local/share/stm32cube/bundles", top.join("usr/local")),
        };
        let mut roots = settings.bundle_folder.clone().map_or_else(|| under(home, &[bundles]), |folder| vec![folder]);
        roots.push(standalone.join(STANDALONE));
        roots.extend(under(home, &[STANDALONE]));
        Self { parents: usual_parents(os, top, home), roots }
    }

    pub fn run(&self) -> Option<Toolchain> {
        let named = self
            .parents
            .iter()
            .flat_map(|parent| [children(parent, "stm32cubeclt"), children(parent, "stm32cubeide")].concat());
        best(named.chain(self.roots.iter().cloned()).flat_map(|root| at(&root)).collect())
    }
}

/// A complete install beats a partial one; then the package decides, then the version.
fn best(found: Vec<(Version, Toolchain)>) -> Option<Toolchain> {
    let rank =
        |(version, tools): &(Version, Toolchain)| (tools.debugger().is_err(), tools.package, Reverse(version.clone()));
    found.into_iter().min_by_key(rank).map(|(_, tools)| tools)
}

/// Every reading of `root` as an install.
fn at(root: &Path) -> Vec<(Version, Toolchain)> {
    let toolchain = |package, programmer: Option<PathBuf>, gdb_server, gdb| {
        Some(Toolchain {
            package,
            root: root.to_owned(),
            programmer: programmer?,
            gdb_server,
            gdb,
            stlink_server_folder: newest(&root.join("stlink-server"), "", "bin", "stlink-server")
                .and_then(|(_, program)| Some(program.parent()?.to_owned())),
            simulated: root.join(SIMULATED_MARKER).exists(),
        })
    };
    let mut found = Vec::new();
    let mut add = |version: Version, tools: Option<Toolchain>| found.extend(tools.map(|tools| (version, tools)));
    let path = |versioned: Option<(Version, PathBuf)>| versioned.map(|(_, path)| path);

    let inside = |folder: &str, name| program(&root.join(folder), name);
    let (server, gdb) = (inside("STLink-gdb-server/bin", GDB_SERVER), inside("GNU-tools-for-STM32/bin", GDB));
    let version = version_in(files::name_of(root).rsplit('_').next().unwrap_or_default());
    add(version, toolchain(Package::CubeClt, inside("STM32CubeProgrammer/bin", PROGRAMMER), server, gdb));

    for plugins in PLUGINS.map(|folder| root.join(folder)) {
        let plugin = |tool: &str, name| {
            newest(&plugins, &format!("com.st.stm32cube.ide.mcu.externaltools.{tool}."), "tools/bin", name)
        };
        // An IDE's folder keeps its first name through updates, so the plug-in tells its age.
        let (version, programmer) = plugin("cubeprogrammer", PROGRAMMER).unzip();
        let (server, gdb) = (plugin("stlink-gdb-server", GDB_SERVER), plugin("gnu-tools-for-stm32", GDB));
        add(version.unwrap_or_default(), toolchain(Package::CubeIde, programmer, path(server), path(gdb)));
    }

    let bundle = |folder: &str, name| path(newest(&root.join(folder), "", "bin", name));
    let gdb = bundle("gnu-gdb-for-stm32", GDB).or_else(|| bundle("gnu-tools-for-stm32", GDB));
    let server = bundle("stlink-gdbserver", GDB_SERVER);
    add(Vec::new(), toolchain(Package::Bundles, bundle("programmer", PROGRAMMER), server, gdb));

    let lone = ["bin", "", "STM32CubeProgrammer.app/Contents/MacOs/bin", "Contents/MacOs/bin"];
    let lone = lone.into_iter().find_map(|folder| inside(folder, PROGRAMMER));
    add(Vec::new(), toolchain(Package::Programmer, lone, None, None));
    found
}
