use super::params::{ACCESS_PORT, ALLOW_RESET, IMAGE_ADDRESS, IMAGE_PATH, INTERFACE, PROBE};
use super::{Call, Effect, Tool};
use crate::base::Failure;
use crate::flash;
use crate::probe::Access;
use crate::verify::Verdict;

pub const TOOL: Tool = Tool {
    name: "verify_firmware",
    description: "Compare flash with an ELF, Intel HEX or .bin file, byte for byte, while the program runs. Writes nothing. \
                  External flash is read through a loader, which ends the program.",
    effect: Effect::Disturbs,
    params: &[IMAGE_PATH, IMAGE_ADDRESS, ALLOW_RESET, PROBE, INTERFACE, ACCESS_PORT],
    run: |call| Box::pin(async move { run(&call).await.map_err(|failure| call.offer_reset(failure)) }),
};

async fn run(call: &Call) -> Result<Verdict, Failure> {
    let (image, address) = call.flash_image().await?;
    let may_reset = call.args.flag("allow_reset").unwrap_or(false);
    let mut target = call.lease().await?.reach(call.reach(may_reset)).await?;
    let placed = flash::place(image, address, &target.identity, false, call.journal())?;
    let access = if may_reset || placed.region.is_external() { placed.region.write_access() } else { Access::Live };
    let expected = placed.image.constant_bytes();
    let comparison = flash::compare(&mut target, access, &placed.image, &expected);
    Ok(match call.errand.stage("comparing", 0.99, comparison).await? {
        Verdict::Failed(mismatch) => mismatch.next("Call flash_firmware to write this file.").into(),
        verdict => verdict,
    })
}
