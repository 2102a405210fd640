//! Turns provenance strings into source lines.
//!
//! A program tags each operation with a string that says where it was issued. Its form depends on
//! the release: `cfd.py:130$OpCode,ADD`, or `["/home/me/cfd.py:130", {...}]`. Each has a part for
//! people. Its path is cut to the shortest end that no other file of the run has, so
//! `/src/a/util.py` beside `/src/b/util.py` becomes `a/util.py`.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::model::{Strings, Sym};

/// Where in the application something comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The part of the provenance that is meant for people, such as `/home/me/heat.py:9`.
    pub provenance: Sym,
    /// The same with as little of its path as tells it from the run's other files: `heat.py:9`.
    pub source: Sym,
}

/// The first format in which a `$` is a character like any other.
pub(crate) const JSON_FORMAT: u32 = 1007;

/// Through 24.06 a `$` ends the human part; later it is the first element of a JSON array.
fn human_part(text: &str, ends_at_dollar: bool) -> String {
    let human = match serde_json::from_str::<(String, serde_json::Value)>(text) {
        Ok((human, machine)) => with_accent(&human, &machine).unwrap_or(human),
        Err(_) if ends_at_dollar => text.split('$').next().unwrap_or(text).to_owned(),
        Err(_) => text.to_owned(),
    };
    // Legate spells one file in several ways.
    if path_of(&human).is_some() {
        human.replace("/./", "/").trim_start_matches("./").to_owned()
    } else {
        human
    }
}

/// Repairs the human part from the machine part. In an error message it loses its first backslash,
/// so that an escaped `é` reads `u00e9`.
fn with_accent(human: &str, machine: &serde_json::Value) -> Option<String> {
    let (file, line) = (machine["file"].as_str()?, machine["line"].as_u64()?);
    let accent = file.chars().find(|character| !character.is_ascii())?;
    let damaged = file.replacen(accent, &format!("u{:04x}", u32::from(accent)), 1);
    Some(format!("{}{file}:{line}", human.strip_suffix(&format!("{damaged}:{line}"))?))
}

/// The leading words, the path and the line number of a text such as "sum on /home/me/heat.py:9".
fn path_of(text: &str) -> Option<(&str, &str, &str)> {
    let (path, line) = text.rsplit_once(':')?;
    let start = path.find(" /").filter(|_| !path.starts_with('/')).map_or(0, |at| at + 1);
    (!line.is_empty() && line.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| (&path[..start], &path[start..], line))
}

/// The ends of a path that start after a slash, shortest first.
fn suffixes(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').take(16).map(|(at, _)| &path[at + 1..]).chain([path])
}

/// For each of some paths, how many bytes can go from its front before it reads like another.
fn prefix_lengths<'a>(paths: impl Iterator<Item = &'a str>) -> FxHashMap<&'a str, usize> {
    let mut paths: Vec<_> = paths.collect();
    paths.sort_unstable();
    paths.dedup();
    let mut counts = FxHashMap::<&str, u32>::default();
    for end in paths.iter().flat_map(|path| suffixes(path)) {
        *counts.entry(end).or_default() += 1;
    }
    let prefix = |path: &str| {
        suffixes(path).find(|end| counts[end] == 1).map_or(0, |end| path.len() - end.len())
    };
    paths.into_iter().map(|path| (path, prefix(path))).collect()
}

/// As little of each path as tells it from the others.
pub(crate) fn short_paths<'a>(paths: impl Iterator<Item = &'a str> + Clone) -> Vec<&'a str> {
    let prefix = prefix_lengths(paths.clone());
    paths.map(|path| &path[prefix[path]..]).collect()
}

/// The file and the line number of each [`Origin::source`] that names a line.
pub type SourceLines = FxHashMap<Sym, (String, u32)>;

/// The origin of each of a run's distinct provenance `texts`.
pub(crate) fn origins(
    texts: &[Sym],
    ends_at_dollar: bool,
    strings: &mut Strings,
) -> (FxHashMap<Sym, Origin>, SourceLines) {
    let human: Vec<_> =
        texts.iter().map(|&text| human_part(&strings[text], ends_at_dollar)).collect();
    let prefix = prefix_lengths(human.iter().filter_map(|text| Some(path_of(text)?.1)));
    let named = texts.iter().zip(&human).filter(|(_, human)| !human.is_empty());
    let mut lines = SourceLines::default();
    let origin = |(&text, human): (&Sym, &String)| {
        let source = match path_of(human) {
            Some((words, path, line)) => {
                let file = format!("{words}{}", &path[prefix[path]..]);
                let source = strings.intern(&format!("{file}:{line}"));
                let number = line.parse().ok().filter(|&number| number > 0 && !file.is_empty());
                lines.extend(number.map(|number| (source, (file, number))));
                source
            }
            None => strings.intern(human),
        };
        (text, Origin { provenance: strings.intern(human), source })
    };
    (named.map(origin).collect(), lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sources(texts: &[&str]) -> Vec<String> {
        let mut strings = Strings::default();
        let texts: Vec<_> = texts.iter().map(|text| strings.intern(text)).collect();
        let (origins, _) = origins(&texts, true, &mut strings);
        texts.iter().map(|text| strings[origins[text].source].to_owned()).collect()
    }

    #[test]
    fn every_spelling_gives_a_source_line() {
        let json = r#"["/home/me/heat.py:9", {"file": "/home/me/heat.py", "line": 9}]"#;
        assert_eq!(
            sources(&[json, "cfd.py:130$OpCode,ADD", "ring.cc: read/write", "[odd"]),
            ["heat.py:9", "cfd.py:130", "ring.cc: read/write", "[odd"]
        );
    }

    #[test]
    fn files_of_one_name_keep_enough_of_their_paths() {
        assert_eq!(
            sources(&["/src/a/util.py:1", "/src/b/util.py:1", "/src/a/util.py:2", "util.py:3"]),
            ["a/util.py:1", "b/util.py:1", "a/util.py:2", "util.py:3"]
        );
    }
}
