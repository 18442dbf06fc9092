//! ST's daemon for sharing a probe. It is never connected to: any connection counts as a client.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use super::installs;

const SOCKET_TABLE: &str = "/proc/net/tcp";
/// A few rows. Linux works out only as much of the table as is asked for.
const READ_SIZE: usize = 512;
const ESTABLISHED: &str = "01";
const LISTENING: &str = "0A";

/// Where ST's GDB server would find the daemon.
pub fn program(search_path: &OsStr) -> Option<PathBuf> {
    std::env::split_paths(search_path).chain([PathBuf::from("/usr/local/bin")]).find_map(|folder| program_in(&folder))
}

/// Its name has no hyphen on Windows.
pub fn program_in(folder: &Path) -> Option<PathBuf> {
    ["stlink-server", "stlinkserver"].into_iter().find_map(|name| installs::program(folder, name))
}

pub fn is_listening(port: u16) -> bool {
    match listeners_table() {
        Some(table) => listening_ports(&table).contains(&port),
        None => TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err(),
    }
}

/// `None` where the system does not tell.
pub fn has_clients(port: u16) -> Option<bool> {
    Some(ports_in_state(&std::fs::read_to_string(SOCKET_TABLE).ok()?, ESTABLISHED).contains(&port))
}

/// The listening ports in the text of Linux's `/proc/net/tcp`.
pub fn listening_ports(table: &str) -> Vec<u16> {
    ports_in_state(table, LISTENING)
}

fn ports_in_state(table: &str, state: &str) -> Vec<u16> {
    let local_port = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, found, ..] if found == state => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    table.lines().filter_map(local_port).collect()
}

/// The start of the table, where Linux puts every listener. The rest can take 10 ms on a busy machine.
fn listeners_table() -> Option<String> {
    let rows = BufReader::with_capacity(READ_SIZE, File::open(SOCKET_TABLE).ok()?).lines().skip(1);
    let listens = |row: &String| !listening_ports(row).is_empty();
    let listeners = rows.take_while(|row| row.as_ref().map_or(true, listens));
    Some(listeners.collect::<Result<Vec<_>, _>>().ok()?.join("\n"))
}
