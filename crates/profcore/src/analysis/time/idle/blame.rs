//! What an idle moment is blamed on: a cause, a place, and what more is known of the cause.

use serde::{Deserialize, Serialize};

use super::privileges::FieldName;
use crate::link::LinkedNode;
use crate::model::{OpId, StackIndex, named};

named! {
    /// Why a processor was idle. docs/plain-legion.md describes each.
    Cause {
        OwnCode = "own_code",
        Wait = "wait",
        Analysis = "dependence_analysis",
        Mapper = "mapper",
        Runtime = "runtime",
        Copy = "copy",
        Network = "network",
        Imbalance = "imbalance",
        Serialized = "serialized",
        Task = "task",
        NoWork = "no_work",
        Unknown = "unknown",
    }
}

impl Cause {
    /// Whether a free runtime and free copies would remove it.
    pub fn is_transfer(self) -> bool {
        matches!(self, Self::Analysis | Self::Mapper | Self::Runtime | Self::Copy | Self::Network)
    }
}

named! {
    /// What the runtime was doing, as it reads in a sentence.
    RuntimeWork {
        Analysis = "dependence analysis",
        Mapping = "mapping",
        MapperCalls = "mapper calls",
        Replay = "recording or replaying traces",
        Finishing = "completing operations",
        Messages = "handling messages",
        Launching = "the program's launch calls",
        Starting = "waking threads and starting tasks",
        Other = "other work",
    }
}

impl RuntimeWork {
    /// What a meta task of this name does. Legion has renamed them several times.
    pub fn of_meta_task(name: &str) -> Self {
        const WORDS: [(&[&str], RuntimeWork); 4] = [
            (&["Trace", "Tracing", "Replay"], RuntimeWork::Replay),
            (&["Dependence", "Prepipeline"], RuntimeWork::Analysis),
            (&["Complet", "Commit", "Post-Task", "Future"], RuntimeWork::Finishing),
            (&["Map", "Scheduler", "Ready", "Trigger", "Launch", "Physical"], RuntimeWork::Mapping),
        ];
        let found = WORDS.iter().find(|(words, _)| words.iter().any(|word| name.contains(word)));
        found.map_or(Self::Other, |&(_, work)| work)
    }
}

/// A task or a line of the program, or both.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Place {
    pub task: Option<u32>,
    pub line: Option<StackIndex>,
}

impl Place {
    pub fn of(node: &LinkedNode, op: Option<OpId>) -> Self {
        node.operations.get(op).map_or_else(Self::default, |operation| Self {
            task: operation.task,
            line: operation.origin.map(|origin| origin.stack),
        })
    }
}

/// What more is known of a cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Detail {
    None,
    Runtime(RuntimeWork),
    /// A kind of mapper call that is often slow for this task.
    SlowCall(u32),
    /// The copy was to or from an instance that the mapper made for this task in the loop.
    NewInstance,
    /// The program had waited, for a region if `is_mapping` and else for a future or a fence. The
    /// moment went to its own code afterwards, or else to the runtime.
    AfterWait {
        is_mapping: bool,
        is_own_code: bool,
    },
    /// The place's task takes turns with the task `other`, which may be itself. `waiter` is the later
    /// of the two.
    Turns {
        other: u32,
        waiter: u32,
        reason: Reason,
    },
}

/// Why tasks take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reason {
    /// One asks to write this field.
    Write(FieldName),
    /// Legion locks an instance for each, as it does if they reduce to it with exclusive coherence.
    Lock,
    /// The log has no privileges.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Blame {
    pub cause: Cause,
    pub place: Place,
    pub detail: Detail,
}

impl Blame {
    pub fn new(cause: Cause, place: Place) -> Self {
        Self { cause, place, detail: Detail::None }
    }

    pub fn runtime(work: RuntimeWork, place: Place) -> Self {
        let cause = match work {
            RuntimeWork::Analysis => Cause::Analysis,
            RuntimeWork::MapperCalls => Cause::Mapper,
            _ => Cause::Runtime,
        };
        Self { cause, place, detail: Detail::Runtime(work) }
    }
}
