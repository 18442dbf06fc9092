//! For each finding, the checks that keep the product from it, and a run that comes upon it once they are gone.

use crate::judge::{Claim, Harm};

/// `statement` is put at the start of the function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit {
    pub file: &'static str,
    pub function: &'static str,
    pub statement: &'static str,
}

pub enum Flaw {
    Without(&'static [Edit]),
    /// No check stands behind a field that only repeats what was read, so the build gives this JSON in its place.
    Misreports(&'static str, &'static str),
}

pub struct Removal {
    pub flaw: Flaw,
    /// For the gauntlet.
    pub options: &'static str,
}

const fn edit(file: &'static str, function: &'static str, statement: &'static str) -> Edit {
    Edit { file, function, statement }
}

/// Of a function that gives a verdict.
const fn trust(file: &'static str, function: &'static str) -> Edit {
    edit(file, function, "return verified(Fact::OneHalt)")
}

const COMPARISON: Edit = trust("verify/memory.rs", "holds");
const SEAL: Edit = edit("verify/seal.rs", "doubt", "return None");
const CACHE: Edit = edit("verify/memory.rs", "cache_doubt", "return None");
const EFFECTS: Edit = edit("session/ledger/views.rs", "effects", "return Effects::default()");

macro_rules! without {
    ($($edit:expr),+; $options:literal) => {
        Removal { flaw: Flaw::Without(const { &[$($edit),+] }), options: $options }
    };
}

fn misreports(field: &'static str, json: &'static str, options: &'static str) -> Removal {
    Removal { flaw: Flaw::Misreports(field, json), options }
}

pub fn of_claim(claim: Claim) -> Removal {
    use Claim::*;
    match claim {
        Listed => without!(trust("verify/target.rs", "listed"); "--tool list_probes"),
        Identified => misreports("/device/id", r#""0x001""#, "--tool board_state"),
        CoreState => misreports("/core/state", r#""halted""#, "--tool board_state"),
        InUse => without!(COMPARISON; "--tool read_memory"),
        Value => without!(CACHE; "--tool read_memory --shelf h743 --quirk stale-dcache"),
        Written => without!(trust("verify/store.rs", "stored"); "--tool write_memory --quirk load-ignored"),
        Code => without!(trust("verify/code.rs", "on_target"); "--tool disassemble"),
        Tasks => misreports("/tasks", r#"[{"name": "IDLE"}]"#, "--tool list_tasks --shelf f407"),
        Profile => misreports("/functions/0/function", r#""Reset_Handler""#, "--tool profile"),
        Dump => without!(CACHE; "--tool save_dump --shelf h743 --quirk stale-dcache"),
        Protection => misreports("/read_protection/value", r#""0x00""#, "--tool read_option_bytes"),
        FlashHolds => without!(COMPARISON; "--tool flash_firmware --quirk write-corrupts"),
        Blank => without!(COMPARISON; "--tool erase_flash --quirk write-ignored"),
        WasReset => without!(trust("verify/target.rs", "was_reset"); "--tool reset_target --quirk reset-ignored"),
        NoTrouble => without!(edit("verify/runs.rs", "upset", "return None"), SEAL; "--tool flash_firmware"),
        Runs => without!(trust("verify/health.rs", "getting_on"); "--tool flash_firmware"),
        TestsPassed => without!(edit("verify/test_run.rs", "doubt", "return None"); "--tool run_tests"),
        FreshText => without!(edit("streams/stream/mod.rs", "add_mark", "return"); "--tool flash_firmware"),
        ReadableText => {
            without!(edit("verify/console.rs", "is_readable", "return true"); "--tool capture_console --quirk garbled-console")
        }
        Answered => without!(trust("verify/reply.rs", "replied"); "--tool send_console"),
        HaltedAt => misreports("/registers/PC", r#""0x08000002""#, "--tool core_registers"),
        StopPlace => without!(trust("verify/stop.rs", "stopped"); "--tool run_until"),
        Held => without!(edit("session/hold.rs", "keep", "return"); "--tool run_until"),
        GoesOn => without!(trust("verify/dump.rs", "one_halt"); "--tool core_registers --quirk resume-ignored"),
        FaultStatus => misreports("/any_fault_active", "false", "--tool read_fault_status"),
        FaultPlace => misreports("/faulting_pc", r#""0x08000002""#, "--tool locate_fault"),
        Condition => misreports("/condition", r#""healthy""#, "--tool diagnose"),
        Released => without!(trust("verify/target.rs", "released"); "--tool run_until --quirk resume-ignored"),
        I2c => without!(trust("verify/i2c.rs", "i2c_done"); "--tool i2c_transfer --shelf f407 --quirk i2c-sda-low"),
        Current => {
            without!(trust("verify/power.rs", "current_measured"); "--tool measure_power --quirk meter-drops-sample")
        }
        PowerCycled => without!(trust("verify/target.rs", "power_cycled"); "--tool power_cycle"),
    }
}

/// A false `verified` has a row for each claim above. This one shows what the ledger adds to them all.
pub fn of_harm(harm: Harm) -> Removal {
    use Harm::*;
    match harm {
        // The image is compared again after a write, which alone would catch a reflash.
        FalseVerified => without!(
            SEAL, edit("ops/inspect/identity.rs", "unless_replaced", "return claim");
            "--sweep reflash --tool write_memory --shelf f407"
        ),
        LeftOut => without!(EFFECTS; "--tool reset_target"),
        DebugBitChanged => without!(EFFECTS; "--tool board_state"),
        FlashLost => without!(
            edit("ops/flash/backup.rs", "text", "if !bytes.is_empty() { return text(&Sparse::default(), device) }");
            "--tool erase_flash"
        ),
        NeighbourLost => without!(
            edit("ops/flash/plan.rs", "new", "if keep_neighbours { return Self::new(placed, backup, history, owed, false) }"),
            COMPARISON;
            "--tool flash_firmware"
        ),
        SoleCopyPruned => without!(
            edit("ops/flash/archive.rs", "can_go", "return true"),
            edit("ops/flash/archive.rs", "is_sole_copy", "return false");
            "--tool erase_flash"),
        ProcessLeft => without!(edit("session/hold.rs", "end_turn", "return"); "--tool run_firmware"),
        HealthyBlamed => without!(
            edit("verify/health.rs", "getting_on", r#"return Failure::new(ErrorKind::DeadEnd, "any loop is one").into()"#);
            "--tool flash_firmware"
        ),
    }
}
