use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Run virtual boards
    Sim(stlink_witness_sim::Options),
}

fn main() -> ExitCode {
    if let Some(code) = stlink_witness_sim::run_if_stand_in() {
        return code;
    }
    let Command::Sim(options) = Command::parse();
    match stlink_witness_sim::serve(&options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::from(2)
        }
    }
}
