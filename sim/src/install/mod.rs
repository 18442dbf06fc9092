//! The folder that looks like an STM32CubeCLT install.

mod descriptions;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::board::Board;
use crate::error::Doing;
use crate::layout::{N6_LOADER, PROGRAMMER_BIN, ROOT, on_path};
use crate::model::{MODELS, file_in};
use crate::standin::{GDB_SERVER, POWER_SWITCH, PROGRAMMER, STLINK_SERVER};
use crate::{Error, Options};

const MARKER: &str = "stlink-witness-simulated";

pub struct Install {
    pub dir: PathBuf,
    executable: PathBuf,
}

impl Install {
    pub fn lay_out(options: &Options) -> Result<Install, Error> {
        let action = format!("lay out the bench in {}", options.dir.display());
        let install = Install {
            dir: std::path::absolute(&options.dir).doing(&action)?,
            executable: std::env::current_exe().doing("find this program")?,
        };
        let root = install.root();
        install.clear().and_then(|()| install.link_programs()).doing(&action)?;

        let database = root.join("STM32CubeProgrammer/Data_Base");
        let svd = root.join("STMicroelectronics_CMSIS_SVD");
        for (folder, given, own) in [
            (database.clone(), &options.devicedb, MODELS.map(descriptions::database_file)),
            (svd, &options.svd, MODELS.map(descriptions::svd_file)),
        ] {
            match given {
                Some(given) => fs::read_dir(given)
                    .and_then(|_| link(&given.canonicalize()?, &folder))
                    .doing(format!("use the folder {}", given.display()))?,
                None => own.iter().try_for_each(|(name, text)| put(&folder.join(name), text)).doing(&action)?,
            }
        }
        let files = options.boards.iter().filter_map(|name| file_in(name)).filter(|_| options.devicedb.is_none());
        for (file, _) in files {
            fs::read(file)
                .and_then(|text| fs::write(database.join(file.file_name().unwrap_or_default()), text))
                .doing(&action)?;
        }
        Ok(install)
    }

    pub fn root(&self) -> PathBuf {
        self.dir.join(ROOT)
    }

    pub fn bin(&self) -> PathBuf {
        self.dir.join("bin")
    }

    pub fn state(&self) -> PathBuf {
        self.dir.join("state")
    }

    pub fn usb_devices(&self) -> PathBuf {
        self.root().join("usb-devices")
    }

    /// Adds a probe to a list of USB devices that is laid out as Linux's sysfs is.
    pub fn plug_in(&self, number: u32, board: &Board) -> io::Result<()> {
        let (model, serial) = (board.model, board.serial.as_str());
        let [vendor, product] = board.usb_ids().map(|id| format!("{id:04x}"));
        let name = if model.probe.is_v3() { "STLINK-V3" } else { "STM32 STLink" };
        let attributes = [
            ("idVendor", &*vendor),
            ("idProduct", &product),
            ("devnum", &(number + 1).to_string()),
            ("product", name),
            ("serial", serial),
        ];
        let device = self.usb_device(number);
        // Only a probe that is part of a board, or is a V3PWR, has a serial port.
        let uart = (model.probe.board_name.is_some() || board.second_port().is_some()).then(|| board.console_path());
        for (interface, port) in [(2, uart), (4, board.second_port())] {
            let Some(port) = port.and_then(|port| port.strip_prefix("/dev").ok()) else { continue };
            let name = port.to_string_lossy().replace('/', "!");
            fs::create_dir_all(device.join(format!("1-{number}:1.{interface}/tty/{name}")))?;
        }
        attributes.into_iter().try_for_each(|(name, value)| put(&device.join(name), &format!("{value}\n")))
    }

    pub fn board_file(&self) -> PathBuf {
        self.dir.join("boards.toml")
    }

    /// Writes what a user would for these JTAG adapters, each given by its serial and port.
    pub fn describe_adapters(&self, adapters: &[(String, u16)]) -> io::Result<()> {
        let mut boards = String::new();
        for (serial, port) in adapters {
            let config = self.dir.join(format!("{serial}.cfg"));
            let commands = format!(
                "adapter driver remote_bitbang\nremote_bitbang host 127.0.0.1\nremote_bitbang port {port}\n\
                 transport select jtag\n"
            );
            put(&config, &commands)?;
            // A JSON string is a TOML string too.
            let path = serde_json::to_string(&config)?;
            boards +=
                &format!("[[probe]]\nprobe_serial = \"{serial}\"\nengine = \"openocd\"\nopenocd_config = {path}\n");
        }
        put(&self.board_file(), &boards)
    }

    pub fn unplug(&self, number: u32) -> io::Result<()> {
        // A reader must not find half of a device.
        let gone = self.root().join(format!("unplugged-{number}"));
        fs::rename(self.usb_device(number), &gone)?;
        fs::remove_dir_all(gone)
    }

    fn usb_device(&self, number: u32) -> PathBuf {
        self.usb_devices().join(format!("1-{number}"))
    }

    pub fn provide_stlink_server(&self, present: bool) -> io::Result<()> {
        let path = self.bin().join(STLINK_SERVER);
        if present { link(&self.executable, &path) } else { remove_link(&path) }
    }

    /// Removes an earlier bench's install, and never a real one.
    fn clear(&self) -> io::Result<()> {
        let root = self.root();
        if root.join(MARKER).exists() {
            fs::remove_dir_all(&root)?;
        } else if root.exists() {
            return Err(io::Error::other(format!("it holds a {ROOT} that is not simulated")));
        }
        put(&root.join(MARKER), &descriptions::marker_file())
    }

    fn link_programs(&self) -> io::Result<()> {
        let root = self.root();
        let programmer_bin = root.join(PROGRAMMER_BIN);
        fs::create_dir_all(self.state())?;
        fs::create_dir_all(self.usb_devices())?;
        link(&self.executable, &programmer_bin.join(PROGRAMMER))?;
        link(&self.executable, &root.join("STLink-gdb-server/bin").join(GDB_SERVER))?;
        link(&self.executable, &self.bin().join(POWER_SWITCH))?;
        if let Some(gdb) = ["gdb-multiarch", "arm-none-eabi-gdb"].into_iter().find_map(on_path) {
            link(&gdb, &root.join("GNU-tools-for-STM32/bin/arm-none-eabi-gdb"))?;
        }
        put(&programmer_bin.join("ExternalLoader").join(N6_LOADER), "A stand-in that only has the loader's name.\n")
    }
}

fn put(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}

fn link(target: &Path, path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    remove_link(path)?;
    std::os::unix::fs::symlink(target, path)
}

fn remove_link(path: &Path) -> io::Result<()> {
    if path.is_symlink() { fs::remove_file(path) } else { Ok(()) }
}
