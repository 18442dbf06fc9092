use super::prelude::*;
use crate::base::{Interface, ProbeSerial};
use crate::session::power;

pub const TOOL: Tool = Tool {
    name: "power_cycle",
    description: "Run the command that the board's owner configured to cut and restore its power. \
                  Verified by seeing the target go and come back.",
    effect: Effect::Destructive,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        /// From list_probes.
        probe_serial: Option<ProbeSerial>,
        /// Default swd.
        interface: Option<Interface>,
    }
}

report! {
    struct Report {
        /// The command that was run.
        command: Vec<String>,
        /// The end of what it printed.
        command_output: String,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let mut probe = session.probe(args.probe_serial.clone()).await?;
    let serial = probe.serial();
    let argv = session.host.board_file.power_cycle.get(serial).ok_or_else(|| {
Failure::new(ErrorKind::NotAllowed, format!("no power-cycle command is configured for probe {serial}")).next(format!(
"The board's owner can add [[power_cycle]] with probe_serial = \"{serial}\" and argv = [...] to the board file."))
})?;
    report.command.clone_from(argv);
    let watch = power::cycle(&mut probe, args.interface.unwrap_or(Interface::Swd), argv).await?;
    report.command_output.clone_from(&watch.command_output);
    Ok(verify::power_cycled(&watch))
}
