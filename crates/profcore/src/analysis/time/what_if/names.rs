//! The names by which a user can make something faster: tasks, lines, functions and `own_code`.

use std::collections::BTreeSet;

use crate::Profile;
use crate::analysis::time::functions::function_name;
use crate::analysis::time::replay::{Account, Doing};
use crate::link::terms;
use crate::model::{StackIndex, named};
use crate::table::{Built, Table};

/// The name of all the code that the top-level task runs itself.
pub const OWN_CODE: &str = "own_code";

named! {
    NameKind {
        Task = "task",
        Line = "line",
        Function = "function",
        OwnCode = "own_code",
    }
}

pub type Name = (NameKind, String);

/// The lines and functions of a stack, the innermost first.
fn of_stack(profile: &Profile, stack: StackIndex) -> impl Iterator<Item = Name> + '_ {
    let places = profile.run.places();
    places.outwards(stack).flat_map(move |stack| {
        let frame = &places.stacks[stack];
        let line = (NameKind::Line, profile.run.strings[frame.source].to_owned());
        let function = function_name(profile, frame).filter(|&name| name != "<module>");
        [line].into_iter().chain(function.map(|name| (NameKind::Function, name.to_owned())))
    })
}

/// Every name that covers an account, the narrowest first.
pub fn of_account(profile: &Profile, account: &Account) -> Vec<Name> {
    let own = match account.doing {
        Doing::Task(task, variant) => {
            (NameKind::Task, profile.run.task_name(task, Some(variant)).into_owned())
        }
        Doing::OwnCode => (NameKind::OwnCode, OWN_CODE.to_owned()),
        _ => return Vec::new(),
    };
    account.stack.into_iter().flat_map(|stack| of_stack(profile, stack)).chain([own]).collect()
}

/// What an account is called in a sentence.
pub fn describe(profile: &Profile, account: &Account) -> String {
    match (account.doing, of_account(profile, account).into_iter().next()) {
        (Doing::Mapper, _) => terms::mapper(&profile.run).into(),
        (Doing::Copy, _) => terms::copying(&profile.run).into(),
        (Doing::Launching, _) => "the program's launching".into(),
        (_, Some((NameKind::OwnCode, _))) => terms::own_code(&profile.run).into(),
        (_, Some((_, name))) => name,
        (_, None) => terms::overhead(&profile.run).into(),
    }
}

/// The `name` and the `kind` of all that can be made faster.
pub fn what_if_names(profile: &Profile) -> Built {
    let stacks = profile.run.places().stacks.entries().filter(|(_, frame)| !frame.is_library);
    let mut names: BTreeSet<_> = stacks.flat_map(|(at, _)| of_stack(profile, at).take(2)).collect();
    // Legate logs each call of cuPyNumeric under a name that has the form of a provenance.
    names.retain(|name| !name.1.starts_with("cupynumeric."));
    names.extend(profile.task_totals.iter().map(|task| (NameKind::Task, task.name.clone())));
    names.insert((NameKind::OwnCode, OWN_CODE.into()));
    Table::<Name>::new()
        .column("name", "As `--faster` takes it", |name| name.1.clone())
        .column("kind", "`task`, `line`, `function` or `own_code`", |name| name.0.name())
        .build(names)
}
