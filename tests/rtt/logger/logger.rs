//! Logs one line of each kind through defmt and RTT, then counts. For the bench's f407.

#![no_std]
#![no_main]

use core::sync::atomic::{AtomicU32, Ordering};

#[derive(defmt::Format)]
struct Reading {
    sensor: &'static str,
    level: i16,
    state: State,
}

#[derive(defmt::Format)]
enum State {
    Idle,
    Heating(u8),
}

static LINES: AtomicU32 = AtomicU32::new(0);
defmt::timestamp!("{=u32:ms}", LINES.fetch_add(250, Ordering::Relaxed));

extern "C" fn main() -> ! {
    defmt::println!("logger starts");
    defmt::trace!("bits {0=0..4:#b} {0=8..16:#x}", 0xABC5u16);
    defmt::debug!("bytes {=[u8]:02x} {=[u8]:a}", [1, 0, 0xFE], *b"ok\n");
    defmt::info!("{}", Reading { sensor: "oven", level: -40, state: State::Heating(7) });
    defmt::warn!("{=f32} V, {=bool}, {=char}, {=u64}, {=i8:#x}", 3.25, true, 'é', u64::MAX, -2);
    defmt::error!("{} {} {=istr}", [State::Idle, State::Heating(1)], Some(5u32), defmt::intern!("interned"));
    defmt::info!("long {=str}", "0123456789012345678901234567890123456789012345678901234567890123456789\
        01234567890123456789012345678901234567890123456789012345678901234567890123456789");
    let mut count = 0u32;
    loop {
        count += 1;
        defmt::info!("count {=u32}", count);
        for turn in 0..4000 {
            core::hint::black_box(turn);
        }
    }
}

core::arch::global_asm!(
    ".section .text.reset, \"ax\"", ".global reset", ".thumb_func", "reset:",
    "ldr r0, =0xE000ED88", "mov r1, 0xF00000", "str r1, [r0]",
    "ldr r0, =data_start", "ldr r1, =data_image", "ldr r2, =data_end", "ldr r3, =bss_end",
    "1: movs r4, 0", "cmp r0, r2", "it lo", "ldrlo r4, [r1], 4", "str r4, [r0], 4", "cmp r0, r3", "blo 1b",
    "b {main}",
    main = sym main,
);

use defmt_rtt as _;

/// No interrupt is ever enabled.
struct Alone;
critical_section::set_impl!(Alone);

unsafe impl critical_section::Impl for Alone {
    unsafe fn acquire() {}
    unsafe fn release((): ()) {}
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
