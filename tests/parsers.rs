//! The properties of the fuzz targets, on their seeds and on seeded damage to those.

// The seeds include symbolic links.
#![cfg(unix)]

#[path = "../fuzz/src/lib.rs"]
mod checks;

use std::path::Path;

use stlink_witness::internals::base::files;

fn damaged(seed: &[u8], below: &mut impl FnMut(usize) -> usize) -> Vec<u8> {
    let mut input = seed.to_vec();
    for _ in 0..=below(4) {
        let (at, from) = (below(input.len()), below(seed.len()));
        match below(8) {
            0 => input.truncate(at + 1),
            1 => input.insert(at, seed[from]),
            2 => input[at] = seed[from],
            3 => input[at] = 0xFF,
            _ => input[at] ^= 1 << below(8),
        }
    }
    input
}

fn holds(target: &str, check: fn(&[u8]) -> bool, rounds: usize) {
    let mut state = 9_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let mut outcomes = [0, 0];
    for path in files::entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target)) {
        let seed = std::fs::read(&path).expect("read the seed");
        // An input that once failed is kept under the name that libFuzzer gave it.
        assert!(check(&seed) || files::name_of(&path).starts_with("crash-"), "nothing was found in {}", path.display());
        (0..rounds).for_each(|_| outcomes[usize::from(check(&damaged(&seed, &mut below)))] += 1);
    }
    assert!(outcomes.iter().all(|&count| count > 0), "the damage should matter only sometimes: {outcomes:?}");
}

macro_rules! properties {
    ($($target:ident: $rounds:literal,)*) => {$(
        #[test]
        fn $target() {
            holds(stringify!($target), checks::$target, $rounds);
        }
    )*};
}

properties! {
    programmer_text: 60,
    server_log: 200,
    gdb_mi: 200,
    remote_protocol: 500,
    image: 60,
    dwarf_values: 20,
    rtt: 300,
    power_stream: 500,
    test_output: 100,
    dump: 150,
    condition: 200,
    openocd_replies: 200,
    openocd_log: 100,
    itm: 200,
    semihosting: 200,
    s_records: 100,
    packed_sections: 50,
    rtt_terminals: 200,
    twister_report: 100,
    test_damage: 60,
}
