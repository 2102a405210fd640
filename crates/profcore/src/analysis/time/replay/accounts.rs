//! What the time of a piece is spent on. A change makes some accounts faster, and leaves the rest.

use rustc_hash::FxHashMap;

use crate::model::StackIndex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Doing {
    /// A task that the program launched, with its id and its variant.
    Task(u32, u32),
    /// The program's own code in its top-level task.
    OwnCode,
    /// The top-level task's calls of Legion or of the array library.
    Launching,
    /// Meta tasks and messages.
    Runtime,
    Mapper,
    Copy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Account {
    pub doing: Doing,
    /// The program's frames that launched the task, or that ran the code.
    pub stack: Option<StackIndex>,
    /// For a task, whether its launch has a point for each processor. For the runtime and the
    /// mapper, whether they work on one point of a launch.
    pub is_per_processor: bool,
}

impl From<Doing> for Account {
    fn from(doing: Doing) -> Self {
        Self { doing, stack: None, is_per_processor: false }
    }
}

/// Numbers the accounts in the order in which they are first seen.
#[derive(Default)]
pub struct Accounts {
    pub all: Vec<Account>,
    numbers: FxHashMap<Account, u32>,
}

impl Accounts {
    pub fn number(&mut self, account: Account) -> u32 {
        *self.numbers.entry(account).or_insert_with(|| {
            self.all.push(account);
            self.all.len() as u32 - 1
        })
    }
}
