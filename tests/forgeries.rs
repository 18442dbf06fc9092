//! Ways in which a tool might get `verified` without a check, or read past the read-effect gate.
//! None may compile.

#[test]
fn forgeries_do_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/forgeries/*.rs");
}
