//! The paths of source files, whichever system they were written on.

/// With `/` between its parts, and no `.` or `..`. A relative `path` is taken from `folder`.
pub(super) fn resolved(folder: &str, path: &str) -> String {
    let whole = if is_absolute(path) || folder.is_empty() { path.to_owned() } else { format!("{folder}/{path}") };
    let mut names = Vec::new();
    for name in whole.split(['/', '\\']) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    format!("{}{}", if whole.starts_with(['/', '\\']) { "/" } else { "" }, names.join("/"))
}

fn has_drive(path: &str) -> bool {
    path.get(1..2) == Some(":")
}

fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '\\']) || has_drive(path)
}

fn names(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|name| !name.is_empty())
}

/// How many names at their ends two resolved paths share. Windows takes no notice of case.
fn shared(a: &str, b: &str) -> usize {
    let is_same =
        |(x, y): &(&str, &str)| x == y || (has_drive(a) || has_drive(b)) && x.to_lowercase() == y.to_lowercase();
    names(a).rev().zip(names(b).rev()).take_while(is_same).count()
}

/// The indices of the `paths` that end in `given`. A build can also have made its paths relative, with
/// `-ffile-prefix-map`, and then the longest that `given` ends in is meant.
pub(super) fn named(paths: &[String], given: &str) -> Vec<usize> {
    let given = resolved("", given);
    let fit = |path: &String| {
        let count = shared(path, &given);
        let is_remapped = is_absolute(&given) && !is_absolute(path) && count == names(path).count();
        (count > 0 && (count == names(&given).count() || is_remapped)).then_some(count)
    };
    let best = paths.iter().filter_map(fit).max();
    (0..paths.len()).filter(|&index| best.is_some() && fit(&paths[index]) == best).collect()
}

/// The path that ends most like `given`, if any has its file name.
pub(super) fn nearest<'a>(paths: &'a [String], given: &str) -> Option<&'a String> {
    let given = resolved("", given).to_lowercase();
    let alike = paths.iter().map(|path| (shared(&path.to_lowercase(), &given), path));
    alike.filter(|(count, _)| *count > 0).max().map(|(_, path)| path)
}
