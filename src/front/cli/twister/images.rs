//! Which files of a Zephyr build folder go to flash.

use std::path::{Path, PathBuf};

use yaml_rust2::{Yaml, YamlLoader};

use crate::base::files;

const YAML_LIMIT: u64 = 1 << 20;
/// Under MCUboot only the signed file boots.
const USUAL_NAMES: [&str; 3] = ["zephyr.signed.hex", "zephyr.hex", "zephyr.elf"];

/// In the order of flashing. A sysbuild has several.
pub fn of(build: &Path) -> Result<Vec<PathBuf>, String> {
    let Some(domains) = yaml(&build.join("domains.yaml"))? else { return Ok(vec![image_in(build)?]) };
    let all = domains["domains"].as_vec().map(Vec::as_slice).unwrap_or_default();
    let listed = || all.iter().map(|domain| &domain["name"]).collect();
    let order: Vec<&Yaml> = domains["flash_order"].as_vec().map_or_else(listed, |order| order.iter().collect());
    let image_of = |name: &Yaml| {
        let own = name.as_str().map(|name| build.join(name)).filter(|folder| folder.is_dir());
        // The folders in the file are those of the machine that built it.
        let stated = || Some(build.join(all.iter().find(|domain| domain["name"] == *name)?["build_dir"].as_str()?));
        image_in(&own.or_else(stated).ok_or("domains.yaml has an image with no folder")?)
    };
    match order.is_empty() {
        true => Err(format!("{} names no image", build.join("domains.yaml").display())),
        false => order.into_iter().map(image_of).collect(),
    }
}

fn image_in(build: &Path) -> Result<PathBuf, String> {
    let folder = build.join("zephyr");
    let runners = yaml(&folder.join("runners.yaml"))?.unwrap_or(Yaml::Null);
    let stated = |key: &str| {
        let path = Path::new(runners["config"][key].as_str()?);
        // A build that was copied here still has the old folder in it.
        [folder.join(path.file_name()?), folder.join(path)].into_iter().find(|path| path.is_file())
    };
    let usual = || USUAL_NAMES.into_iter().map(|name| folder.join(name)).find(|path| path.is_file());
    if let Some(name) = runners["config"]["hex_file"].as_str().filter(|_| stated("hex_file").is_none()) {
        return Err(format!("{name}, which runners.yaml names, is not in {}; build it again", folder.display()));
    }
    let image = stated("hex_file").or_else(usual).or_else(|| stated("elf_file"));
    image.ok_or_else(|| {
        format!("{} has no zephyr.hex or zephyr.elf; give the folder of a finished build", folder.display())
    })
}

fn yaml(path: &Path) -> Result<Option<Yaml>, String> {
    if !path.exists() {
        return Ok(None);
    }
    let bytes = files::read(path, YAML_LIMIT).map_err(|failure| failure.message)?;
    let documents = YamlLoader::load_from_str(&files::decode_text(&bytes));
    let first = documents.map_err(|error| format!("{} is not YAML: {error}", path.display()))?.into_iter().next();
    // To guess instead could flash an unsigned image, or leave out the bootloader.
    first.filter(Yaml::is_hash).map(Some).ok_or_else(|| format!("{} has no settings; build it again", path.display()))
}
