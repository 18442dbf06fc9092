//! Where a chip has its 96-bit unique ID, from ST's device headers. It differs even within a series.

use crate::base::{DeviceId, Span};

const LEN: u32 = 12;
/// The third word of an L0 or L1 lies apart from the other two.
const SPREAD_LEN: u32 = 0x18;

/// `None` for a part whose header was not read: the wrong place could be the same on every chip.
pub fn place(id: DeviceId) -> Option<Span> {
    let start = match id.0 {
        0x410 => 0x1FFF_F7E8,                                     // F103
        0x411 | 0x413 | 0x419 => 0x1FFF_7A10,                     // F207, F407, F429
        0x415 | 0x460 | 0x469 | 0x495 | 0x497 => 0x1FFF_7590,     // L476, G071, G474, WB55, WL55
        0x422 | 0x448 => 0x1FFF_F7AC,                             // F303, F072
        0x450 => 0x1FF1_E800,                                     // H743
        0x451 => 0x1FF0_F420,                                     // F767
        0x452 => 0x1FF0_7A10,                                     // F722
        0x453 => 0x1FFF_7550,                                     // C031
        0x454 | 0x482 => 0x0BFA_0700,                             // U385, U585
        0x472 => 0x0BFA_0590,                                     // L552
        0x480 | 0x484 | 0x485 => 0x08FF_F800,                     // H7A3, H563, H7S3
        0x489 => 0x1FFF_6E50,                                     // U083
        0x492 => 0x0BF9_0700,                                     // WBA55
        0x437 => return Some(Span::new(0x1FF8_00D0, SPREAD_LEN)), // L152xE
        0x447 => return Some(Span::new(0x1FF8_0050, SPREAD_LEN)), // L073
        _ => return None,
    };
    Some(Span::new(start, LEN))
}
