//! Finding programs on this machine, among them those in ST's versioned folders.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use crate::base::{files, pattern};

/// Where STM32CubeIDE keeps its plug-ins, on each system.
pub const PLUGINS: [&str; 3] = ["plugins", "STM32CubeIDE/plugins", "Contents/Eclipse/plugins"];

pub type Version = Vec<u64>;

/// Where this system's files start. On Windows `/` would be on whichever drive we were started from.
pub fn top() -> &'static Path {
    Path::new(if cfg!(windows) { "C:\\" } else { "/" })
}

/// The folders that may hold `stm32cubeclt*` and `stm32cubeide*` on system `os`, whose file system starts at `top`.
pub fn usual_parents(os: &str, top: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let below: &[&str] = match os {
        "windows" => &["ST"],
        "macos" => &["opt/ST", "opt/st", "usr/local/st", "Applications", "Applications/STMicroelectronics"],
        _ => &["opt/st", "opt/ST", "usr/local/st", "opt"],
    };
    let drives = ('C'..='F').filter(|_| os == "windows").map(|drive| PathBuf::from(format!("{drive}:\\ST")));
    let own = home.into_iter().flat_map(|home| [home.join("st"), home.join("ST")]);
    drives.chain(below.iter().map(|path| top.join(path))).chain(own).collect()
}

/// A relative entry is passed over: it would run a program from whatever folder we were started in.
pub fn on_path(search_path: &str, name: &str) -> Option<PathBuf> {
    std::env::split_paths(search_path).filter(|folder| folder.is_absolute()).find_map(|folder| program(&folder, name))
}

pub fn program(folder: &Path, name: &str) -> Option<PathBuf> {
    [EXE_SUFFIX, ".exe"].into_iter().map(|suffix| folder.join(format!("{name}{suffix}"))).find(|path| path.is_file())
}

pub fn children(parent: &Path, prefix: &str) -> Vec<PathBuf> {
    files::entries(parent).into_iter().filter(|path| files::name_of(path).to_lowercase().starts_with(prefix)).collect()
}

/// The program in the highest version of the folders of `parent` that start with `prefix`.
pub fn newest(parent: &Path, prefix: &str, inside: &str, name: &str) -> Option<(Version, PathBuf)> {
    let versioned = |folder: PathBuf| {
        let label = files::name_of(&folder);
        Some((version_in(label.get(prefix.len()..)?), program(&folder.join(inside), name)?))
    };
    children(parent, prefix).into_iter().filter_map(versioned).max()
}

/// Like `newest`, for a folder.
pub fn newest_folder(parent: &Path, prefix: &str, inside: &str) -> Option<PathBuf> {
    let having = children(parent, prefix).into_iter().filter(|folder| folder.join(inside).is_dir());
    Some(having.max_by_key(|folder| version_in(&files::name_of(folder)))?.join(inside))
}

/// The numbers in a name, without those of a platform word or of `STM32`.
pub fn version_in(name: &str) -> Version {
    let name = pattern!(r"(?i)(linux|win|macos|aarch|stm)(32|64)").replace_all(name, "");
    pattern!(r"[0-9]+").find_iter(&name).filter_map(|number| number.as_str().parse().ok()).collect()
}
