//! What the rules ask of the program's source: how a line should read instead.
//!
//! The core never opens a source file. It lists the lines of its findings, each with the kind of
//! [`Edit`] that would fix it, and the Python package answers from the statement there. Some answers
//! also decide whether the line is at fault, since a log does not tell `x**2` from `x**gamma`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Sym, named};

named! {
    /// A way to rewrite a statement. `python/profview/edits.py` implements each.
    Edit {
        /// Products for a power whose exponent the log shows to be a whole number.
        WholePower = "whole_power",
        /// Products and roots for any other power.
        Power = "power",
        /// `where` for an assignment through a mask.
        Where = "masked_assignment",
        /// `int(i)` for an index that is an array of no dimensions.
        IntIndex = "int_index",
        /// `.copy()` of an array that comes from NumPy.
        CopyAttached = "copy_attached",
        /// `.copy()` of an array before NumPy reads it.
        CopyRead = "copy_read",
        /// No `.copy()`.
        DropCopy = "drop_copy",
        /// No edit. It only finds imports, which are not the program's own work.
        Import = "find_import",
    }
}

/// What the source says of one line. A line whose source is not at hand has no answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    /// The statement has nothing that the edit applies to.
    NoMatch,
    /// The statement as it should read.
    Rewritten(String),
}

/// The answers, by edit and by the line's whole path.
pub type Answers = BTreeMap<(Edit, Sym), Answer>;

impl Edit {
    /// Whether a line is at fault, given what its source says.
    pub fn confirms(self, answer: Option<&Answer>) -> bool {
        let is_match = matches!(answer, Some(Answer::Rewritten(_)));
        match self {
            Self::WholePower => is_match || answer.is_none(),
            Self::Power => is_match,
            Self::Import => !is_match,
            _ => true,
        }
    }
}
