//! The computer that the self-test runs on: what a report says of it, and what it must not.

use std::ffi::OsStr;
use std::time::Duration;

use regex::{Captures, Regex};

use crate::base::{files, pattern};
use crate::engine::Toolset;

const ANSWER_WAIT: Duration = Duration::from_secs(10);

pub struct Machine {
    pub system: String,
    pub gdb: Option<String>,
    /// Its own name and its user's.
    names: Vec<String>,
}

impl Machine {
    pub async fn find(toolset: &Toolset) -> Self {
        let ask = async |program: &OsStr, arguments: &[&str]| {
            let mut command = toolset.command(program.as_ref(), &std::env::temp_dir());
            let output = tokio::time::timeout(ANSWER_WAIT, command.args(arguments).kill_on_drop(true).output());
            let printed = output.await.ok()?.ok()?.stdout;
            String::from_utf8_lossy(&printed).lines().find(|line| !line.trim().is_empty()).map(str::to_owned)
        };
        let (release, host) = match cfg!(windows) {
            true => (ask("cmd".as_ref(), &["/d", "/c", "ver"]).await, None),
            false => (ask("uname".as_ref(), &["-sr"]).await, ask("uname".as_ref(), &["-n"]).await),
        };
        let gdb = match &toolset.gdb {
            Some(gdb) => ask(gdb.as_ref(), &["-nx", "--version"]).await,
            None => None,
        };
        let set = ["USER", "USERNAME", "LOGNAME", "COMPUTERNAME"].into_iter().filter_map(|it| std::env::var(it).ok());
        let names = set.chain(host).chain(files::home().map(|home| files::name_of(&home)));
        let system = release.unwrap_or_else(|| std::env::consts::OS.into());
        let system = format!("{system} on {}", std::env::consts::ARCH);
        Self { system, gdb, names: names.filter(|name| name.len() > 1).collect() }
    }

    /// `text` without paths and names. A version can have as many digits as a serial, and so takes only this.
    pub fn without_names(&self, text: &str) -> String {
        // A space belongs to a path if another of its separators follows within a few words.
        let path =
            pattern!(r#"(^|[\s"'`(=])(?:~?/|[A-Za-z]:[/\\]|\\\\)(?:(?: ?[^\s/\\:"'`]+){0,4}[/\\])*[^\s"'`,:;)]*"#);
        let text = path.replace_all(text, "$1(path)").into_owned();
        let as_word =
            |name: &String| Regex::new(&format!(r"(?i)\b{{start-half}}{}\b{{end-half}}", regex::escape(name)));
        self.names.iter().flat_map(as_word).fold(text, |text, name| name.replace_all(&text, "(name)").into_owned())
    }

    /// The same, and without serials. Our own numbers of such a length begin with `0x`.
    pub fn anonymous(&self, text: &str) -> String {
        let hide = |found: &Captures<'_>| if found.get(1).is_some() { found[0].to_owned() } else { "(serial)".into() };
        pattern!(r"(0x)?[0-9A-Fa-f]{8,}").replace_all(&self.without_names(text), hide).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_names_and_serials_go_and_addresses_stay() {
        let machine = Machine { system: String::new(), gdb: None, names: vec!["ada".into(), "lab-7.example".into()] };
        for (text, public) in [
            ("cannot write /srv/Ada Byron/x.cfg: full", "cannot write (path): full"),
            (r"in 'C:\Users\Ada King Byron\a.cfg', or ~/b", "in '(path)', or (path)"),
            ("ADA@lab-7.example has the adapter", "(name)@(name) has the adapter"),
            ("probe 000260012345 read 0x410FC241 on an H7R/S", "probe (serial) read 0x410FC241 on an H7R/S"),
        ] {
            assert_eq!(machine.anonymous(text), public);
        }
    }
}
