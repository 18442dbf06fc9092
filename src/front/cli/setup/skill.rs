//! `skill install`: a SKILL.md for agents that use the command line.

use std::path::PathBuf;

use clap::Subcommand;

use super::PROGRAM;
use crate::base::files;
use crate::front::cli::paths;

const SKILL: &str = include_str!("skill.md");

#[derive(Subcommand)]
pub enum Skill {
    /// Write stlink-witness/SKILL.md in a folder of skills
    Install {
        /// The folder in which your agent looks for skills
        #[arg(long, default_value = ".claude/skills")]
        dir: PathBuf,
        /// Print the path and the text, and write nothing
        #[arg(long)]
        dry_run: bool,
        /// Replace a different file that is there
        #[arg(long)]
        force: bool,
    },
}

impl Skill {
    /// Returns what to tell the user.
    pub fn run(self) -> Result<String, String> {
        let Self::Install { dir, dry_run, force } = self;
        let path = dir.join(PROGRAM).join("SKILL.md");
        paths::admit("--dir", &dir.join(PROGRAM))?;
        paths::admit("--dir", &path)?;
        let shown = path.display();
        if files::read(&path, SKILL.len() as u64).is_ok_and(|bytes| bytes == SKILL.as_bytes()) {
            return Ok(format!("{shown} is up to date.\n"));
        }
        if path.symlink_metadata().is_ok() && !force {
            return Err(format!("{shown} exists and differs; --force replaces it"));
        }
        if dry_run {
            return Ok(format!("Would write {shown}:\n\n{SKILL}"));
        }
        files::write_ordinary(&path, SKILL.as_bytes()).map_err(|error| format!("cannot write {shown}: {error}"))?;
        Ok(format!("Wrote {shown}.\n"))
    }
}
