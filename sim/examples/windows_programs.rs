//! Every Windows program that `tests/product/wine.rs` needs beside the product. Its file name says which one it is.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::process::{Command, ExitCode};

const IN_CONSOLE: &str = "TEST_IN_CONSOLE";
#[cfg(windows)]
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

fn main() -> io::Result<ExitCode> {
    if let Some(code) = stlink_witness_sim::run_if_stand_in() {
        return Ok(code);
    }
    match std::env::current_exe()?.file_stem().and_then(|name| name.to_str()) {
        Some("arm-none-eabi-gdb") => relay_gdb(),
        _ if std::env::var_os(IN_CONSOLE).is_some() => act_as_terminal(),
        _ => start_again_in_console(),
    }
}

/// Connects to the test, at the port in `variable`.
fn connect(variable: &str) -> io::Result<TcpStream> {
    let port = std::env::var(variable).ok().and_then(|port| port.parse().ok());
    let port: u16 = port.ok_or_else(|| io::Error::other(format!("{variable} names no port")))?;
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// Debian has no GDB for Arm that runs on Windows, so the test runs Linux's at the other end of this connection.
fn relay_gdb() -> io::Result<ExitCode> {
    let mut gdb = connect("TEST_GDB_PORT")?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    writeln!(gdb, "{}", serde_json::to_string(&arguments)?)?;
    let mut input = gdb.try_clone()?;
    std::thread::spawn(move || io::copy(&mut io::stdin(), &mut input).and_then(|_| input.shutdown(Shutdown::Write)));
    io::copy(&mut gdb, &mut io::stdout())?;
    Ok(ExitCode::SUCCESS)
}

fn start_again_in_console() -> io::Result<ExitCode> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).env(IN_CONSOLE, "1");
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NO_WINDOW);
    Ok(ExitCode::from(u8::from(!command.status()?.success())))
}

/// Runs the program that its arguments name. From the test, `c` presses Ctrl-C and `k` kills it.
fn act_as_terminal() -> io::Result<ExitCode> {
    let mut test = connect("TEST_TERMINAL_PORT")?;
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let (program, arguments) = arguments.split_first().ok_or_else(|| io::Error::other("name a program"))?;
    let mut child = Command::new(program).args(arguments).spawn()?;
    test.set_read_timeout(Some(std::time::Duration::from_millis(20)))?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(ExitCode::from(u8::from(!status.success())));
        }
        let mut key = [0];
        match test.read(&mut key) {
            Ok(_) if key == *b"c" => press_ctrl_c()?,
            Ok(_) => child.kill()?,
            Err(_) => {}
        }
    }
}

/// It goes to every process that shares the console.
#[cfg(windows)]
#[expect(unsafe_code, reason = "both are safe with any arguments")]
fn press_ctrl_c() -> io::Result<()> {
    unsafe extern "system" {
        safe fn SetConsoleCtrlHandler(handler: extern "system" fn(u32) -> i32, add: i32) -> i32;
        safe fn GenerateConsoleCtrlEvent(event: u32, group: u32) -> i32;
    }
    extern "system" fn survive(_: u32) -> i32 {
        1
    }
    let is_pressed = SetConsoleCtrlHandler(survive, 1) != 0 && GenerateConsoleCtrlEvent(0, 0) != 0;
    is_pressed.then_some(()).ok_or_else(io::Error::last_os_error)
}

#[cfg(not(windows))]
fn press_ctrl_c() -> io::Result<()> {
    Err(io::Error::other("only Windows has consoles"))
}
