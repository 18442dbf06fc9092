//! The paths that commands are given. An agent with a shell types these too, so `STLINK_MCP_ROOTS` covers them.

use std::path::{Path, PathBuf};

use crate::base::settings;

/// `path` made absolute, unless it leads out of the roots. `what` names it in the refusal.
pub fn admit(what: &str, path: &Path) -> Result<PathBuf, String> {
    let path = std::path::absolute(path).map_err(|error| format!("{what}: {error}"))?;
    let Some(roots) = settings::roots(&settings::environment()).map_err(|failure| failure.message)? else {
        return Ok(path);
    };
    roots.admit(&path, None).ok_or_else(|| {
        format!("{what} does not lead into a folder of STLINK_MCP_ROOTS: {}; use one under {roots}", path.display())
    })
}
