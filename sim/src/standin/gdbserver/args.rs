//! The GDB server's command line.

use std::path::PathBuf;

#[derive(Debug, Default)]
pub struct Settings {
    pub port: u16,
    pub swo_port: Option<u16>,
    pub swd: bool,
    pub serial: Option<String>,
    pub access_port: u32,
    pub attach: bool,
    pub under_reset: bool,
    pub shared: bool,
    pub persistent: bool,
    pub programmer: Option<PathBuf>,
    pub log_level: u32,
    pub log_file: Option<PathBuf>,
    pub version: bool,
}

/// On failure, returns the argument that was not understood.
pub fn parse(args: &[String]) -> Result<Settings, &str> {
    let mut settings = Settings { port: 61234, log_level: 1, ..Settings::default() };
    let mut args = args.iter().map(String::as_str);
    while let Some(flag) = args.next() {
        settings.add(flag, &mut args).ok_or(flag)?;
    }
    Ok(settings)
}

impl Settings {
    fn add<'a>(&mut self, flag: &str, rest: &mut impl Iterator<Item = &'a str>) -> Option<()> {
        match flag {
            "-d" | "--swd" => self.swd = true,
            "-g" | "--attach" => self.attach = true,
            "-k" | "--initialize-reset" => self.under_reset = true,
            "-t" | "--shared" => self.shared = true,
            "-e" | "--persistent" => self.persistent = true,
            "--version" => self.version = true,
            // With one core, a start without `-g` resets and halts whether or not this is given.
            "--halt" => {}
            "-p" | "--port-number" => self.port = rest.next()?.parse().ok()?,
            "-z" | "--swo-port" => self.swo_port = Some(rest.next()?.parse().ok()?),
            "-m" | "--apid" => self.access_port = rest.next()?.parse().ok()?,
            "-l" | "--log-level" => self.log_level = rest.next()?.parse().ok()?,
            "-i" | "--serial-number" => self.serial = Some(rest.next()?.to_owned()),
            "-f" | "--log-file" => self.log_file = Some(rest.next()?.into()),
            "-cp" | "--stm32cubeprogrammer-path" => self.programmer = Some(rest.next()?.into()),
            // A virtual wire works at any clock.
            "--frequency" => drop(rest.next()?.parse::<u32>().ok()?),
            _ => return None,
        }
        Some(())
    }
}
