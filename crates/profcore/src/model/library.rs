//! Tells a library's files from the program's own, by their paths alone.
//!
//! A library's line is never the line to change. A log is often read on another machine than the
//! one that wrote it, so the files cannot be looked at. And a library may be anywhere: under
//! `site-packages`, where `pip install --target` put it, or in its own source tree. A folder's name
//! does not settle it, since `/src/cupynumeric/examples/cg.py` and `/home/me/legate/heat.py` are
//! programs. So a known library is told by its folder together with what lies directly inside it.

/// The libraries that programs run on, each with the modules and folders directly inside it.
const KNOWN: [(&[&str], &str); 7] = [
    (
        &["cupynumeric", "cunumeric"],
        "__init__.py _array _array_api.py _dlpack _module _thunk _ufunc _utils array.py config.py \
         coverage.py deferred.py eager.py fft linalg ma module.py ndimage.py patch.py random \
         runtime.py settings.py sort.py thunk.py utils.py",
    ),
    (&["legate"], "__init__.py core dask driver io jupyter lgpatch.py settings.py timing util"),
    (&["numpy"], "__init__.py _core _utils core fft lib linalg ma polynomial random testing"),
    (
        &["scipy"],
        "__init__.py _lib fft integrate interpolate io linalg ndimage optimize signal sparse \
         spatial special stats",
    ),
    (&["cupy", "cupyx"], "__init__.py _core _creation _manipulation _math cuda fft linalg scipy"),
    (&["torch"], "__init__.py _dynamo _ops.py _tensor.py autograd cuda functional.py nn optim"),
    (&["_profview_hook"], "launch_stacks.py last_call.py signals.py start.py"),
];

/// Whose a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Python itself, or one of the libraries that programs run on.
    KnownLibrary,
    /// Some other installed package. That may be the program, if nothing else is.
    InstalledPackage,
    /// The program.
    Program,
}

/// Whether `folder` is Python's own, as `python3.11`, `python3.13t` and `python311.zip` are.
fn is_python_folder(folder: &str) -> bool {
    let version = folder.strip_prefix("python").map(|rest| rest.trim_end_matches(".zip"));
    let version = version.map(|version| version.trim_end_matches('t'));
    version.is_some_and(|it| !it.is_empty() && it.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

/// The folder that a known library is installed in, with its last slash, if `path` is in one.
pub fn install_folder(path: &str) -> Option<&str> {
    let parts: Vec<_> = path.split(['/', '\\']).collect();
    let is_inside = |pair: &[&str]| {
        let known = KNOWN.iter().find(|(names, _)| names.contains(&pair[0]));
        known.is_some_and(|(_, inside)| inside.split(' ').any(|name| name == pair[1]))
    };
    let at = parts.windows(2).position(is_inside)?;
    Some(&path[..parts[..at].iter().map(|part| part.len() + 1).sum()])
}

/// Whose the file at `path` is.
pub fn owner(path: &str) -> Owner {
    let lower = path.to_ascii_lowercase();
    let parts: Vec<_> = lower.split(['/', '\\']).collect();
    let has_packages = |folder: &&str| {
        matches!(*folder, "site-packages" | "dist-packages") || folder.ends_with(".egg")
    };
    let is_standard = |pair: &[&str]| {
        matches!(pair[0], "lib" | "lib64") && is_python_folder(pair[1])
            || pair[0].starts_with("python") && pair[1] == "lib" && path.contains('\\')
    };
    let is_compiled = [".pyx", ".pxd", ".pxi"].iter().any(|end| path.ends_with(end));
    let is_generated = path.starts_with("<frozen") || path == "<stringsource>";
    let packages = parts.iter().position(has_packages);
    let package = packages.and_then(|at| parts.get(at + 1));
    let is_known = package.is_some_and(|name| KNOWN.iter().any(|(names, _)| names.contains(name)));
    if is_known || is_compiled || is_generated || install_folder(path).is_some() {
        Owner::KnownLibrary
    } else if packages.is_some() {
        Owner::InstalledPackage
    } else if parts.windows(2).any(is_standard) {
        Owner::KnownLibrary
    } else {
        Owner::Program
    }
}

/// Whether the file at `path` is part of Python or of a library.
pub fn is_library(path: &str) -> bool {
    owner(path) != Owner::Program
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_is_known_wherever_it_is_installed() {
        for path in [
            "/opt/legate/site/cupynumeric/_thunk/deferred.py",
            "/venv/lib/python3.11/site-packages/cupynumeric/new_module.py",
            "/src/cupynumeric/cupynumeric/_array/array.py",
            "cunumeric/deferred.py",
            "/usr/lib/python3.11/random.py",
            "/opt/conda/lib64/python3.13t/copy.py",
            "C:\\Python311\\Lib\\random.py",
            "<frozen importlib._bootstrap>",
            "legate/core/_lib/runtime/runtime.pyx",
        ] {
            assert_eq!(owner(path), Owner::KnownLibrary, "{path}");
        }
        assert_eq!(owner("/usr/lib/python3/dist-packages/yaml/loader.py"), Owner::InstalledPackage);
        assert_eq!(install_folder("/app/deps/scipy/_lib/_util.py"), Some("/app/deps/"));
    }

    #[test]
    fn a_program_may_lie_in_a_folder_that_is_named_after_a_library() {
        for path in [
            "/src/cupynumeric/examples/cg.py",
            "/home/me/legate/heat.py",
            "/app/lib/tm.py",
            "/app/lib/python/solver.py",
            "/app/torchswe/kernels/cunumeric_flux.py",
            "<stdin>",
            "random.py",
        ] {
            assert!(!is_library(path), "{path}");
        }
    }
}
