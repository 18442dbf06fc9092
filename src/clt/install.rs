//! Where ST's tools are installed.

use std::cmp::Reverse;

use std::path::{Path, PathBuf};

use crate::base::settings::Settings;
use crate::base::{DeviceId, ErrorKind, Failure, files, parse_address};
use crate::engine::installs::{
    self, PLUGINS, Version, children, newest, newest_folder, on_path, program, usual_parents, version_in,
};
use crate::engine::stlink_server;

/// A virtual bench leaves this file in the root of its install folder.
const SIMULATED_MARKER: &str = "stlink-witness-simulated";
const PROGRAMMER: &str = "STM32_Programmer_CLI";
const GDB_SERVER: &str = "ST-LINK_gdbserver";
const GDB: &str = "arm-none-eabi-gdb";
/// No install has a program deeper below its root than CubeIDE on macOS.
const DEEPEST: usize = 6;
const MOST_LINKS: usize = 8;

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
    /// A folder with stlink-server in it, which may not be on `PATH`.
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
        let search = Search::on(std::env::consts::OS, installs::top(), files::home().as_deref(), settings);
        match &settings.clt_root {
            Some(root) => search.only_at(root).ok_or_else(|| {
                missing(format!("STLINK_MCP_CLT_ROOT is {}, which has no {PROGRAMMER}", root.display()))
            }),
            None => search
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

/// The folders that are looked in.
#[derive(Debug, Default)]
pub struct Search {
    /// Each may hold `stm32cubeclt*` and `stm32cubeide*` folders.
    parents: Vec<PathBuf>,
    roots: Vec<PathBuf>,
    /// Where stlink-server's own installer puts it, if that is on no usual `PATH`.
    stlink_server_folders: Vec<PathBuf>,
    search_path: String,
}

impl Search {
    /// The usual places of system `os`, whose file system starts at `top`.
    pub fn on(os: &str, top: &Path, home: Option<&Path>, settings: &Settings) -> Self {
        const STANDALONE: &str = "STMicroelectronics/STM32Cube/STM32CubeProgrammer";
        let under = |base: Option<&Path>, paths: &[&str]| -> Vec<PathBuf> {
            base.into_iter().flat_map(|base| paths.iter().map(|path| base.join(path))).collect()
        };
        let (bundles, programs) = match os {
            "windows" => {
                let native = settings.program_files.clone().unwrap_or_else(|| top.join("Program Files"));
                // MCP clients pass on the first variable, and not the second.
                let x86 = settings.program_files_x86.clone();
                let x86 = x86.unwrap_or_else(|| native.with_file_name("Program Files (x86)"));
                ("AppData/Local/stm32cube/bundles", vec![native, x86])
            }
            "macos" => ("Library/Application Support/stm32cube/bundles", vec![top.join("Applications")]),
            _ => (".local/share/stm32cube/bundles", vec![top.join("usr/local")]),
        };
        let mut roots = settings.bundle_folder.clone().map_or_else(|| under(home, &[bundles]), |folder| vec![folder]);
        roots.extend(programs.iter().map(|folder| folder.join(STANDALONE)).chain(under(home, &[STANDALONE])));
        let of_stlink_server = |folder: &PathBuf| folder.join("STMicroelectronics").join("stlink_server");
        Self {
            parents: usual_parents(os, top, home),
            roots,
            stlink_server_folders: programs.iter().filter(|_| os == "windows").map(of_stlink_server).collect(),
            search_path: settings.search_path.clone(),
        }
    }

    /// The best install. A GDB server or GDB that it lacks is taken from `PATH`.
    pub fn run(&self) -> Option<Toolchain> {
        let named = self
            .parents
            .iter()
            .flat_map(|parent| [children(parent, "stm32cubeclt"), children(parent, "stm32cubeide")].concat());
        let usual = named.chain(self.roots.iter().cloned()).flat_map(|root| at(&root));
        let mut tools = best(usual.chain(self.led_to_by_path()).collect())?;
        tools.gdb_server = tools.gdb_server.or_else(|| self.on_path(GDB_SERVER));
        tools.gdb = tools.gdb.or_else(|| self.on_path(GDB)).or_else(|| self.on_path("gdb-multiarch"));
        Some(self.with_stlink_server(tools))
    }

    pub fn only_at(&self, root: &Path) -> Option<Toolchain> {
        best(at(root)).map(|tools| self.with_stlink_server(tools))
    }

    fn with_stlink_server(&self, mut tools: Toolchain) -> Toolchain {
        let mut folders = tools.stlink_server_folder.iter().chain(&self.stlink_server_folders);
        tools.stlink_server_folder = folders.find(|it| stlink_server::program_in(it).is_some()).cloned();
        tools
    }

    /// The complete installs that ST's programs on `PATH` are part of, and the programmer there by itself.
    fn led_to_by_path(&self) -> Vec<(Version, Toolchain)> {
        let (programmer, server) = (self.on_path(PROGRAMMER), self.on_path(GDB_SERVER));
        let around = programmer.iter().chain(&server).flat_map(|program| program.ancestors().skip(1).take(DEEPEST + 1));
        let complete = around.flat_map(at).filter(|(_, tools)| tools.debugger().is_ok());
        complete.chain(programmer.as_deref().and_then(Path::parent).map(at).unwrap_or_default()).collect()
    }

    /// A link to a file of the same name is followed, as ST's programs find their other files beside the real one.
    fn on_path(&self, name: &str) -> Option<PathBuf> {
        let linked = |link: &PathBuf| {
            let target = link.parent()?.join(link.read_link().ok()?);
            let folder = target.parent()?.canonicalize().ok()?;
            Some(folder.join(target.file_name().filter(|&name| Some(name) == link.file_name())?))
        };
        std::iter::successors(on_path(&self.search_path, name), linked).take(MOST_LINKS).last()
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
            stlink_server_folder: newest_folder(&root.join("stlink-server"), "", "bin"),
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

    // The app for Apple Silicon has it under `Resources`.
    let in_app = |app: &str| ["MacOs", "Resources"].map(|folder| format!("{app}Contents/{folder}/bin"));
    let lone = [["bin".into(), String::new()], in_app("STM32CubeProgrammer.app/"), in_app("")].concat();
    let lone = lone.iter().find_map(|folder| inside(folder, PROGRAMMER));
    add(Vec::new(), toolchain(Package::Programmer, lone, None, None));
    found
}
