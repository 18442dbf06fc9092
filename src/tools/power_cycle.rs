use super::prelude::*;
use crate::base::{Interface, ProbeSerial};
use crate::session::power;
use crate::session::supply::{self, Supply, SupplyConsent};

pub const TOOL: Tool = Tool {
    name: "power_cycle",
    description: "Cut and restore the board's power, by the command or meter its owner set up. \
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
        /// The power meter that was the switch, where there is no command.
        meter: Option<String>,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let mut probe = session.probe(args.probe_serial.clone()).await?;
    let (serial, interface) = (probe.serial().clone(), args.interface.unwrap_or(Interface::Swd));
    if let Some(argv) = session.host.board_file.power_cycle.get(&serial) {
        report.command.clone_from(argv);
        let watch = power::cycle(&mut probe, interface, argv).await?;
        report.command_output.clone_from(&watch.command_output);
        return Ok(verify::power_cycled(&watch));
    }
    let named = supply::meter_of(session, &serial).await.ok_or_else(|| {
        let step = format!(
            "The board's owner can add [[power_cycle]] with probe_serial = \"{serial}\" and argv = [...] to the board \
             file, or a [[power_meter]] with max_volts."
        );
        Failure::new(ErrorKind::NotAllowed, format!("no power-cycle command is configured for probe {serial}"))
            .next(step)
    })?;
    let consent = SupplyConsent::of(&session.host, &named)?;
    let mut supply = Supply::open(session, &named).await?;
    report.meter = Some(supply.meter.identity());
    Ok(verify::power_cycled(&power::cycle_by_meter(&mut probe, interface, &mut supply, consent).await?))
}
