//! What results say beside their verdict: typed structs, from which the JSON and the manual are made.
//!
//! A report is only ever written to. No decision rests on one.

mod chart;
mod common;
mod core;
mod fault;
mod field;
pub mod files;
mod flash;
mod memory;
mod start;
mod text;

pub use chart::Chart;
pub use common::{Common, InterruptedWrite};
pub use core::{CoreReport, DumpOrigin, IN_FLASH_LOADER, LiveReport, fpu_registers, registers};
pub use fault::{FaultPlace, FaultReport, HaltReport, StackReport, brief_place};
pub use field::{Aside, Described, Field, Hex, Nested, Picture, Sheet, field_name};
pub use flash::{FlashChange, LostNeighbours, Placement, ranges};
pub use memory::{RegisterOrigin, RegisterValue, VariableOrigin};
pub use start::StartReport;
pub use text::{MatchReport, TextReport};

/// Declares a report. Each field's doc comment goes into the manual.
///
/// - A field is left out while it is `None`, or else false, zero or empty. So `Option` is for a value that says
///   something even then.
/// - A field that is itself a report adds its fields beside the others, unless it is [`Nested`].
/// - `own` takes the name of the field that holds the report, and `own_x` that name with `_x`.
/// - The fields after `unless verified` only help to find a fault, and are left out of a verified result.
macro_rules! report {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident { $($(#[doc = $about:literal])* $field:ident: $type:ty,)* }
        $(unless verified { $($(#[doc = $why:literal])* $clue:ident: $clue_type:ty,)* })?
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Default)]
        $vis struct $name {
            $($(#[doc = $about])* pub $field: $type,)*
            $($($(#[doc = $why])* pub $clue: $clue_type,)*)?
        }

        impl $crate::reports::Field for $name {
            fn write(&self, own: &str, sheet: &mut $crate::reports::Sheet) {
                use $crate::reports::{Field, field_name};
                $(Field::write(&self.$field, &field_name(own, stringify!($field)), sheet);)*
                $(if !sheet.is_verified {
                    $(Field::write(&self.$clue, &field_name(own, stringify!($clue)), sheet);)*
                })?
            }

            fn describe(own: &str, _: &str) -> Vec<$crate::reports::Described> {
                use $crate::reports::{Field, field_name};
                let mut all = Vec::new();
                $(all.extend(<$type as Field>::describe(&field_name(own, stringify!($field)), concat!($($about),*)));)*
                $($(
                    let clues = <$clue_type as Field>::describe(&field_name(own, stringify!($clue)), concat!($($why),*));
                    all.extend(clues.into_iter().map($crate::reports::Described::unless_verified));
                )*)?
                all
            }
        }
    };
}
pub(crate) use report;
