use super::params::{INTERFACE, PROBE};
use super::{Call, Effect, Tool};
use crate::base::{ErrorKind, Failure};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "power_cycle",
    description: "Run the command that the board's owner configured to cut and restore its power. \
                  Verified by seeing the target go and come back.",
    effect: Effect::Destructive,
    params: &[PROBE, INTERFACE],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let mut lease = call.lease().await?;
    let serial = lease.serial();
    let argv = call.station.board_file.power_cycle.get(serial).ok_or_else(|| {
        Failure::new(ErrorKind::NotAllowed, format!("no power-cycle command is configured for probe {serial}")).next(format!(
            "The board's owner can add [[power_cycle]] with probe_serial = \"{serial}\" and argv = [...] to the board file."
        ))
    })?;
    call.note("command", argv.clone());
    let watch = lease.power_cycle(call.interface(), argv).await?;
    call.journal().note_some("command_output", Some(watch.command_output.as_str()).filter(|output| !output.is_empty()));
    Ok(verify::power_cycled(&watch))
}
