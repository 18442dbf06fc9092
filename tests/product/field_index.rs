//! That docs/field-cases.md stays true to the tests.

use std::path::Path;

use regex::Regex;

#[test]
fn every_field_case_has_a_report_and_names_tests_that_exist() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("docs/field-cases.md")).unwrap();
    let (row, test) = (Regex::new(r"(?m)^\| (\d+) \|.*").unwrap(), Regex::new(r"`([\w/]+)::(\w+)`").unwrap());
    let mut numbers = Vec::new();
    for case in row.captures_iter(&page) {
        numbers.push(case[1].parse::<u32>().unwrap());
        assert!(case[0].contains("](https://") && test.is_match(&case[0]), "{}", &case[0]);
        for named in test.captures_iter(&case[0]) {
            let folder = if named[1].contains('/') { "tests" } else { "tests/product" };
            let source = std::fs::read_to_string(root.join(folder).join(&named[1]).with_extension("rs"));
            let header = format!("#[test]\nfn {}()", &named[2]);
            assert!(source.is_ok_and(|source| source.contains(&header)), "case {}: no test {}", &case[1], &named[0]);
        }
    }
    assert_eq!(numbers, (1..=30).collect::<Vec<_>>());
}
