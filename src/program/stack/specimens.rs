//! A fault whose place is known, for the tests of `verify` to spoil.

use super::{CallStack, End, ExcReturn, ExceptionFrame, Fault, Frame, Place, Registers};

impl Fault {
    pub fn specimen() -> Self {
        let in_function = |name: &str| {
            let (place, registers) = (Place { function: Some(name.into()), ..Place::default() }, Registers::default());
            vec![Frame { place, inlined: false, registers, interrupted: None, cfa: None, scope: None }]
        };
        let exc_return = ExcReturn(0xFFFF_FFF9);
        let frame = ExceptionFrame { exception: None, exc_return, address: 0x2001_FFE0, stacked: None };
        let stack =
            CallStack { frames: in_function("main"), exceptions: vec![frame], end: End::Outermost, is_searched: false };
        Self { frame, stack, handler: in_function("HardFault_Handler"), doubt: None, notes: Vec::new() }
    }
}
