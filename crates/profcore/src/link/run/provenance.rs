//! Turns provenance strings into source lines and call stacks.
//!
//! A program tags each operation with a string that says where it was issued. Its form depends on
//! the release: `cfd.py:130$OpCode,ADD`, or `["/home/me/cfd.py:130", {...}]`. Each has a part for
//! people. Its path is cut to the shortest end that no other file of the run has, so
//! `/src/a/util.py` beside `/src/b/util.py` becomes `a/util.py`. The recorder adds the call stack to
//! the part for machines, as docs/reference/formats.md describes.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::places::{Frame, Level, Origin, Places, RecordedCall};
use crate::model::library::{self, Owner};
use crate::model::{CallIndex, LevelIndex, StackIndex, Strings, Sym};

/// The first format in which a `$` is a character like any other.
pub(crate) const JSON_FORMAT: u32 = 1007;

/// What the recorder adds to the part for machines.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Recorded {
    /// The file, line and function of each of the program's frames, the outermost first.
    stack: Vec<(String, u32, String)>,
    call: Option<String>,
    scope: Option<String>,
    changed: Option<bool>,
    scalar_index: bool,
    /// The fields of each [`Level`], the outermost first.
    position: Vec<Vec<u32>>,
    odd: bool,
    odd_loops: String,
}

/// One provenance string, taken apart.
struct Parsed {
    /// The text and the function of each frame, the outermost first.
    frames: Vec<(String, Option<String>)>,
    recorded: Recorded,
}

/// Legate spells one file in several ways.
fn normalized(line: String) -> String {
    match path_of(&line) {
        Some(_) => line.replace("/./", "/").trim_start_matches("./").to_owned(),
        None => line,
    }
}

impl Parsed {
    /// Through 24.06 a `$` ends the human part; later it is the first element of a JSON array.
    fn new(text: &str, ends_at_dollar: bool) -> Self {
        let (human, mut recorded) = match serde_json::from_str::<(String, serde_json::Value)>(text)
        {
            Ok((human, machine)) => (
                with_accent(&human, &machine).unwrap_or(human),
                Recorded::deserialize(machine).unwrap_or_default(),
            ),
            Err(_) if ends_at_dollar => {
                (text.split('$').next().unwrap_or(text).to_owned(), Recorded::default())
            }
            Err(_) => (text.to_owned(), Recorded::default()),
        };
        let frame = |(file, line, function)| (normalized(format!("{file}:{line}")), Some(function));
        let mut frames: Vec<_> = recorded.stack.drain(..).map(frame).collect();
        if frames.is_empty() && !human.is_empty() {
            frames.push((normalized(human), None));
        }
        Self { frames, recorded }
    }

    fn paths(&self) -> impl Iterator<Item = &str> {
        self.frames.iter().filter_map(|(text, _)| Some(path_of(text)?.1))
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

/// The distinct provenance strings of a run.
pub(crate) struct Quoted<'a> {
    /// Those in Legion's logs.
    pub launched: &'a [Sym],
    /// Those in samples and error messages.
    pub others: &'a [Sym],
}

/// What the strings say.
#[derive(Default)]
pub(crate) struct Origins {
    pub origins: FxHashMap<Sym, Origin>,
    pub source_lines: SourceLines,
    pub places: Places,
}

/// What the run as a whole adds to [`library::owner`].
struct Libraries<'a> {
    /// Whether only installed packages launched work, so that the program must be one of them.
    is_program_installed: bool,
    /// The folders that have a known library, and no file of the program's that launched work.
    /// `pip install --target` has put the library's dependencies there too.
    install_folders: Vec<&'a str>,
}

impl<'a> Libraries<'a> {
    fn new(launched: &'a [Parsed], others: &'a [Parsed]) -> Self {
        let distinct = |texts: &'a [Parsed]| {
            let mut paths: Vec<_> = texts.iter().flat_map(Parsed::paths).collect();
            paths.sort_unstable();
            paths.dedup();
            paths
        };
        let (launched, others) = (distinct(launched), distinct(others));
        let own: Vec<_> = launched.iter().filter(|path| !library::is_library(path)).collect();
        let all = launched.iter().chain(&others);
        let mut install_folders: Vec<_> =
            all.filter_map(|it| library::install_folder(it)).collect();
        install_folders.sort_unstable();
        install_folders.dedup();
        install_folders.retain(|folder| {
            !own.is_empty() && !own.iter().any(|it| it.starts_with(folder) || !it.starts_with('/'))
        });
        let is_package = |path: &&str| library::owner(path) == Owner::InstalledPackage;
        let is_program_installed = own.is_empty() && launched.iter().any(is_package);
        Self { is_program_installed, install_folders }
    }

    fn contain(&self, path: &str) -> bool {
        match library::owner(path) {
            Owner::KnownLibrary => true,
            Owner::InstalledPackage => !self.is_program_installed,
            Owner::Program => self.install_folders.iter().any(|folder| path.starts_with(folder)),
        }
    }
}

/// Builds [`Origins`], with each stack and each call stored once.
struct Builder<'a> {
    found: Origins,
    strings: &'a mut Strings,
    libraries: Libraries<'a>,
    prefix_lengths: FxHashMap<&'a str, usize>,
    stacks: FxHashMap<Frame, StackIndex>,
    calls: FxHashMap<RecordedCall, CallIndex>,
    levels: FxHashMap<Level, LevelIndex>,
}

impl Builder<'_> {
    fn stack(
        &mut self,
        caller: Option<StackIndex>,
        text: &str,
        function: Option<&str>,
    ) -> StackIndex {
        let (source, is_library) = match path_of(text) {
            Some((words, path, line)) => {
                let file = format!("{words}{}", &path[self.prefix_lengths[path]..]);
                let source = self.strings.intern(&format!("{file}:{line}"));
                // The recorder could look at the files, so the frames that it kept are the program's.
                let is_library = function.is_none() && self.libraries.contain(path);
                let number =
                    line.parse().ok().filter(|&it| it > 0 && !file.is_empty() && !is_library);
                self.found.source_lines.extend(number.map(|number| (source, (file, number))));
                (source, is_library)
            }
            None => (self.strings.intern(text), false),
        };
        let provenance = self.strings.intern(text);
        let function = function.map(|function| self.strings.intern(function));
        let frame = Frame { provenance, source, function, caller, is_library };
        *self.stacks.entry(frame).or_insert_with(|| self.found.places.stacks.push(frame))
    }

    fn position(&mut self, levels: &[Vec<u32>]) -> Option<LevelIndex> {
        // A position ends with a call.
        levels.last().filter(|numbers| numbers.get(2) == Some(&0))?;
        levels.iter().fold(None, |outer, numbers| {
            let number = |at: usize| numbers.get(at).copied().unwrap_or(0);
            let range =
                |at| Some((number(at), number(at + 1))).filter(|(start, stop)| start < stop);
            let level = Level {
                outer,
                function: number(0),
                offset: number(1),
                is_loop: number(2) != 0,
                branch: range(3),
                other_branch: range(5),
            };
            Some(*self.levels.entry(level).or_insert_with(|| self.found.places.levels.push(level)))
        })
    }

    fn call(&mut self, recorded: &Recorded) -> Option<CallIndex> {
        let position = self.position(&recorded.position);
        let mut intern = |text: &Option<String>| Some(self.strings.intern(text.as_ref()?));
        let call = RecordedCall {
            function: intern(&recorded.call),
            scope: intern(&recorded.scope),
            has_changed_arguments: recorded.changed,
            has_scalar_array_index: recorded.scalar_index,
            position,
            is_odd: recorded.odd,
            odd_loops: std::array::from_fn(|at| match recorded.odd_loops.as_bytes().get(at) {
                Some(b'0') => Some(false),
                Some(b'1') => Some(true),
                _ => None,
            }),
        };
        (call != RecordedCall::default())
            .then(|| *self.calls.entry(call).or_insert_with(|| self.found.places.calls.push(call)))
    }

    fn add(&mut self, text: Sym, Parsed { frames, recorded }: &Parsed) {
        let push = |caller, (text, function): &(String, Option<String>)| {
            Some(self.stack(caller, text, function.as_deref()))
        };
        if let Some(stack) = frames.iter().fold(None, push) {
            let origin = Origin { call: self.call(recorded), ..self.found.places.origin(stack) };
            self.found.origins.insert(text, origin);
        }
    }
}

/// The origin of each of a run's provenance strings.
pub(crate) fn origins(quoted: &Quoted, ends_at_dollar: bool, strings: &mut Strings) -> Origins {
    let [launched, others] = [quoted.launched, quoted.others].map(|texts| {
        texts.iter().map(|&text| Parsed::new(&strings[text], ends_at_dollar)).collect::<Vec<_>>()
    });
    let all = || launched.iter().chain(&others);
    let mut builder = Builder {
        found: Origins::default(),
        strings,
        libraries: Libraries::new(&launched, &others),
        prefix_lengths: prefix_lengths(all().flat_map(Parsed::paths)),
        stacks: FxHashMap::default(),
        calls: FxHashMap::default(),
        levels: FxHashMap::default(),
    };
    let texts = quoted.launched.iter().chain(quoted.others);
    texts.zip(all()).for_each(|(&text, parsed)| builder.add(text, parsed));
    builder.found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sources(texts: &[&str]) -> Vec<String> {
        let mut strings = Strings::default();
        let texts: Vec<_> = texts.iter().map(|text| strings.intern(text)).collect();
        let origins =
            origins(&Quoted { launched: &texts, others: &[] }, true, &mut strings).origins;
        texts.iter().map(|text| strings[origins[text].source].to_owned()).collect()
    }

    /// Which of the lines that launched work, and then of the sampled ones, are a library's.
    fn libraries(launched: &[&str], sampled: &[&str]) -> Vec<bool> {
        let mut strings = Strings::default();
        let [launched, others] = [launched, sampled]
            .map(|texts| texts.iter().map(|text| strings.intern(text)).collect::<Vec<_>>());
        let found = origins(&Quoted { launched: &launched, others: &others }, false, &mut strings);
        launched
            .iter()
            .chain(&others)
            .map(|it| found.places.is_library(found.origins[it]))
            .collect()
    }

    #[test]
    fn what_is_installed_beside_a_known_library_is_a_library_unless_the_program_is_there_too() {
        let sampled = ["/site/cupynumeric/runtime.py:3", "/site/cffi/api.py:4"];
        assert_eq!(libraries(&["/app/main.py:1"], &sampled), [false, true, true]);
        assert_eq!(libraries(&["/site/main.py:1"], &sampled), [false, true, false]);
    }

    #[test]
    fn an_installed_package_is_the_program_if_nothing_else_is() {
        let (solver, random) = ("/env/site-packages/swe/fvm.py:2", "/lib/python3.11/random.py:3");
        assert_eq!(libraries(&[solver, random], &[]), [false, true]);
        assert_eq!(libraries(&[solver, "/app/main.py:1"], &[]), [true, false]);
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
