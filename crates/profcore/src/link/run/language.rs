//! Tells which language a program is written in, so that advice can use its words.
//!
//! No log says. But its source lines have a file's extension, and Legion's bindings leave their own
//! names among the tasks and mappers.

use crate::link::RunMetadata;

/// A language in which Legion is programmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// Legion's own API, and so also C and Fortran, whose bindings have the same words.
    Cpp,
    /// Regent, which compiles to calls of that API.
    Regent,
    /// Pygion, Legion's own binding. Legate is not plain Legion.
    Python,
}

impl Language {
    /// The one of three texts that is in this language.
    pub fn choose<T>(self, cpp: T, regent: T, python: T) -> T {
        match self {
            Self::Cpp => cpp,
            Self::Regent => regent,
            Self::Python => python,
        }
    }

    fn of<'a>(files: &[&str], mut names: impl Iterator<Item = &'a str>) -> Self {
        let has_file = |end| files.iter().any(|file| file.ends_with(end));
        if has_file(".rg") {
            Self::Regent
        } else if has_file(".py")
            || names.any(|name| name.starts_with("legion_python") || name.starts_with("__main__."))
        {
            Self::Python
        } else {
            Self::Cpp
        }
    }
}

impl RunMetadata {
    /// The language of a program that uses Legion directly. It is none for Legate, and if there is no
    /// log from Legion to tell by.
    pub fn plain_language(&self) -> Option<Language> {
        // A log that was cut before Legate registered its tasks has only Legion's own names.
        let is_programs = |name: &&str| {
            !["Default Mapper", "External Thread"].iter().any(|own| name.starts_with(own))
        };
        let names = self.names.mappers_and_tasks().map(|name| &self.strings[name]);
        let has_work = self.machine.processors.iter().any(|it| it.loaded && !it.silent);
        let is_known = has_work || names.clone().any(|name| is_programs(&name));
        let files = Vec::from_iter(self.names.source_lines.values().map(|(file, _)| file.as_str()));
        (!self.is_legate && is_known).then(|| Language::of(&files, names))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_and_names_tell_the_language() {
        let of = |files, name| Language::of(files, [name].into_iter());
        assert_eq!(of(&["mapper.cc", "/app/circuit.rg"], "toplevel"), Language::Regent);
        assert_eq!(of(&[], "legion_python_main"), Language::Python);
        assert_eq!(of(&["stencil.cc"], "main"), Language::Cpp);
    }
}
