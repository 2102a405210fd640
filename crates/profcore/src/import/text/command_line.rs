//! What a report may keep of a command line.
//!
//! Arguments hold tokens and passwords, and reports go to other people. No rule can tell a secret
//! argument from a harmless one, so none is kept. What remains is the program's file name and, for
//! an interpreter, that of its script: `KEY=1 /usr/bin/python3 -u src/app.py --token=x` becomes
//! `python3 app.py`. Where it is in doubt which word is the program, nothing remains.

/// What to call a process whose program is not known.
pub const UNKNOWN: &str = "process";

const MOST_CHARACTERS: usize = 40;

/// Each may have a version after it, as in `python3.12`.
const INTERPRETERS: &[&str] =
    &["python", "pypy", "ipython", "legate", "legion_python", "julia", "regent", "bash", "sh"];
const SCRIPT_SUFFIXES: &[&str] = &[".py", ".jl", ".rg", ".sh"];
/// An interpreter's flags that take no value, so that the script can be the next word.
const SWITCHES: &[&str] = &["-u", "-B", "-E", "-I", "-O", "-OO", "-s", "-S"];

/// What `ps f` and `top` draw before a child process.
const BRANCHES: &[&str] = &["\\_", "|", "`-"];
/// Folders whose files are programs.
const PROGRAM_FOLDERS: &[&str] = &["bin", "sbin", "libexec", "build"];

fn is_interpreter(name: &str) -> bool {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    INTERPRETERS.contains(&unversioned)
}

fn is_in_path(character: char) -> bool {
    character.is_alphanumeric() || "._-+~/\\:[]".contains(character)
}

/// Whether `word` sets a variable, to a value that surely ends with the word.
fn is_plain_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, value)| {
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !value.contains(['"', '\'', '`', '\\', '(', '{'])
    })
}

/// The file name in the first word of a command. A process that rewrites its title may leave no
/// space before its first argument.
fn file_name(word: &str) -> Option<&str> {
    let path = word.split("--").next()?;
    let (path, after) = path.split_at(path.find(|c| !is_in_path(c)).unwrap_or(path.len()));
    if path.starts_with('-') || path.contains("://") || after.starts_with(['=', '@']) {
        return None;
    }
    let (folder, name) = path.rsplit_once(['/', '\\']).unwrap_or(("", path));
    // `nvidia-smi` keeps only the end of a long command, which may be the end of an argument.
    let is_in_doubt = path.starts_with("...")
        && !is_interpreter(name)
        && !PROGRAM_FOLDERS.contains(&folder.rsplit(['/', '.']).next()?);
    let is_kernel_thread = path.starts_with('[') || path.starts_with("kworker/");
    let name = if is_kernel_thread { path } else { name.trim_end_matches(':') };
    (!is_in_doubt && name.contains(char::is_alphanumeric)).then_some(name)
}

/// The program that `command` runs, with its script if it is an interpreter.
pub fn program(command: &str) -> Option<String> {
    let mut words = (command.split(|c: char| c.is_whitespace() || c.is_control()))
        .filter(|word| !word.is_empty())
        .skip_while(|word| BRANCHES.contains(word) || is_plain_assignment(word));
    let name = file_name(words.next()?)?;
    let is_script = |word: &&str| {
        is_interpreter(name)
            && word.chars().all(is_in_path)
            && SCRIPT_SUFFIXES.iter().any(|suffix| word.ends_with(suffix))
    };
    let script = words.find(|word| !SWITCHES.contains(word)).filter(is_script).and_then(file_name);
    let kept = script.map_or(name.into(), |script| format!("{name} {script}"));
    Some(kept.chars().take(MOST_CHARACTERS).collect())
}

/// What to call the process that runs `command`.
pub fn process_name(command: &str) -> String {
    program(command).unwrap_or_else(|| UNKNOWN.into())
}

#[cfg(test)]
mod tests {
    use super::program;

    #[test]
    fn program_and_script_stay_and_no_argument_does() {
        for (command, kept) in [
            ("solver", "solver"),
            ("./solver hunter2", "solver"),
            ("/opt/bin/solver --key /run/secret.py", "solver"),
            ("solver secret.py", "solver"),
            ("/usr/bin/python3.12 -u src/app.py --token=x", "python3.12 app.py"),
            ("python -c key='x.py'", "python"),
            ("python -m tool secret.py", "python"),
            ("python --key=secret.py", "python"),
            ("python hunter2", "python"),
            ("KEY=a/b OTHER=1 python app.py", "python app.py"),
            ("|   \\_ bash job.sh x", "bash job.sh"),
            ("app\0--token\0x", "app"),
            ("app--key=/a/secret", "app"),
            ("app,secret", "app"),
            ("sshd: me@pts/0", "sshd"),
            ("ray::IDLE", "ray::IDLE"),
            ("[kworker/0:1-events]", "[kworker/0:1-events]"),
            ("...nvs/legate/bin/solver", "solver"),
            ("...3/envs/mine/python3", "python3"),
        ] {
            assert_eq!(program(command).as_deref(), Some(kept), "{command}");
        }
    }

    #[test]
    fn nothing_stays_where_the_program_is_in_doubt() {
        for command in [
            "",
            "KEY=\"two secret words\" app",
            "KEY=two\\ words app",
            "KEY=$(cat secret file) app",
            "\"$PYTHON\" secret",
            "( app secret )",
            "--token secret",
            "-psecret",
            "postgres://me:secret@host/db",
            "...secret",
            "...of/a/secret",
            "...ken=secret more",
            "...cret --shared-files",
        ] {
            assert_eq!(program(command), None, "{command}");
        }
    }
}
