use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::analysis::time::costs::charges::{Charge, Charges, Claim};
use crate::analysis::time::evidence::selections::{Index, Selection};
use crate::legate::names::{FunctionKind, TaskKind};
use crate::link::{LaunchIndex, Role};
use crate::model::{Bytes, Nanos, Percent, parameters, words};
use crate::rules::edits::Edit;
use crate::rules::{Check, Fault, Highlight, Scope, Severity, cause_parameters, rule};

rule! {
    /// A line uses advanced indexing where something much cheaper would do.
    ///
    /// ## Why it matters
    /// Indexing with an array or a mask builds an index, waits for its size, and then moves the
    /// elements one by one. What is cheaper depends on the index, so the advice does too:
    ///
    /// - for an index that is an array of one value, `int(i)`, unless the loop goes over single elements;
    /// - for an assignment through a mask, `where`;
    /// - for a mask beside a slice, the mask alone on each slice;
    /// - for the sum of a selection, `sum(where=mask)`, or `bincount` for a loop over groups;
    /// - for an index that was computed from `arange`, slices or `roll`;
    /// - for any other index array on several processors, `take`.
    ///
    /// The cost is the time of the indexing, less that of its replacement. `where` computes on all
    /// elements, so it is not advised where that would take longer.
    ///
    /// ## Example
    /// ```python
    /// dry = depth < 0.0
    /// depth[dry] = floor[dry]
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// depth[...] = cn.where(depth < 0.0, floor, depth)
    /// ```
    ///
    /// ## Limits
    /// A selection that has no cheaper equal is the program's work, and is no finding. Before
    /// Legate 26.01 the log says less of the index, and the advice is general.
    code: "indirect_copies",
    title: "Indirect copies",
    severity: Severity::Performance,
    parameters: &[parameters, cause_parameters],
    highlight: Highlight { rows: Some("channels"), ..Highlight::ALL },
    check: Check::Cause("Indirect indexing", claim),
}

parameters! {
    /// One or two selections are seldom worth rewriting.
    min_selections: usize = 3,
    /// A replacement is advised only if it would save this much of the indexing's time.
    min_gain: Percent = Percent(25),
    /// A loop that takes less than this of one array with each mask is a loop over groups.
    max_group_size: Percent = Percent(25),
    /// A function such as `sin` takes as long as this many multiplications.
    transcendental_passes: i64 = 8,
    /// A mask beside a slice can be applied to each of the slices if they are no more than this many.
    max_slices: u64 = 16,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Remedy {
    IntIndex,
    Where,
    /// `where`, for a statement that takes more to rewrite.
    WhereWithChanges,
    MaskAlone,
    SumWhere,
    Product,
    Bincount,
    Slices,
    Take,
    Any,
}

impl Remedy {
    /// What the line does, the advice, and the edit.
    fn wording(self, is_numpy: bool) -> (&'static str, &'static str, Option<Edit>) {
        match self {
            Self::IntIndex => (
                "uses an array of one value as an index, which is far slower than a Python number",
                "Put `int()` around each such index on the line that computes it, as in \
                 `i = int(a.argmax())`, or loop over a `range`.",
                Some(Edit::IntIndex),
            ),
            Self::Where => (
                "assigns through a mask",
                "Compute the new values for the whole array, and choose with \
                 `a[...] = where(mask, new, a)`.",
                Some(Edit::Where),
            ),
            Self::WhereWithChanges => (
                "assigns through a mask, or the positions in one",
                "Compute the new values for the whole array, and choose with \
                 `a[...] = where(mask, new, a)`. That takes the mask itself, without `nonzero`, and \
                 `mask[..., None]` if it marks rows.",
                None,
            ),
            Self::MaskAlone => (
                "assigns through a mask that stands beside a slice, as in `a[:, mask] = 0`",
                "Assign to each slice with the mask alone, as in `a[k][mask] = 0`.",
                None,
            ),
            Self::SumWhere => (
                "selects by a mask only to add up the selection",
                "Use `a.sum(where=mask)`, and divide that by `mask.sum()` for a mean.",
                None,
            ),
            Self::Product => (
                "selects rows by a mask only to add them up",
                "Use `mask.astype(a.dtype) @ a`, and divide that by `mask.sum()` for a mean.",
                None,
            ),
            Self::Bincount => (
                "passes over all of one array for each group that it adds up",
                "Compute each element's group number once, and replace the loop with \
                 `bincount(groups, weights=a)`. Divide that by `bincount(groups)` for means.",
                None,
            ),
            Self::Slices => (
                "gathers or scatters through an index that was computed from `arange`",
                "Write that pattern with slices, or with `roll` if it wraps around.",
                None,
            ),
            Self::Take => (
                "gathers through an index array",
                "Use `a.take(index, axis=0)` for `a[index]`, or slices if the index is regular.",
                None,
            ),
            Self::Any if is_numpy => (
                "gathers or scatters through a mask or an index array",
                "Use slices where the pattern is regular, and `where` for an assignment through a \
                 mask that selects much.",
                None,
            ),
            Self::Any => (
                "gathers or scatters through a field of pointers",
                "Where the pattern is regular, use a partition and a direct copy.",
                None,
            ),
        }
    }

    fn is_where(self) -> bool {
        matches!(self, Self::Where | Self::WhereWithChanges)
    }

    /// How much of the indexing's time it saved in `benches/operations.py`, at the least.
    fn gain(self) -> Percent {
        match self {
            Self::IntIndex | Self::Bincount | Self::Where | Self::WhereWithChanges => Percent(90),
            Self::MaskAlone | Self::Product => Percent(75),
            Self::SumWhere | Self::Slices => Percent(65),
            Self::Any => Percent(50),
            Self::Take => Percent(33),
        }
    }
}

/// How the masks that one line makes are used.
#[derive(Clone, Copy, Default)]
struct MaskUses {
    is_read: bool,
    is_assigned: bool,
}

/// `a[a < 0] = b[a < 0]` makes two masks, so they are known by their line and not one by one.
fn mask_line(scope: &Scope, selection: &Selection) -> Option<usize> {
    let Index::Mask { writer, .. } = selection.index else { return None };
    Some(scope.costs.line_position(writer))
}

fn mask_uses(scope: &Scope, selections: &[&Selection]) -> FxHashMap<usize, MaskUses> {
    let mut all = FxHashMap::<_, MaskUses>::default();
    for selection in selections {
        let Some(uses) = mask_line(scope, selection).map(|at| all.entry(at).or_default()) else {
            continue;
        };
        uses.is_assigned |= selection.is_assignment;
        uses.is_read |= !selection.is_assignment;
    }
    all
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    let selections = scope.selections().iter().filter(|it| scope.contains(it.launches[0]));
    let selections: Vec<_> = selections.collect();
    let uses = mask_uses(scope, &selections);
    // What is read and assigned through one mask, on however many lines, is rewritten together.
    let mut groups = BTreeMap::<_, Vec<&Selection>>::new();
    for selection in selections {
        let mask = mask_line(scope, selection);
        let Some(remedy) = remedy(scope, selection, mask.map(|line| uses[&line])) else { continue };
        let line = scope.costs.line_position(selection.launches[0]);
        groups
            .entry((remedy, mask.filter(|_| remedy.is_where()).unwrap_or(line)))
            .or_default()
            .push(selection);
    }
    let (mut faults, mut has_power) = (BTreeMap::<Remedy, Fault>::new(), false);
    for ((remedy, _), group) in
        groups.into_iter().filter(|it| it.1.len() >= PARAMETERS.min_selections)
    {
        let remedy = match remedy {
            Remedy::SumWhere if is_loop_over_groups(scope, &group) => Remedy::Bincount,
            Remedy::Where if !is_one_statement(scope, &group) => Remedy::WhereWithChanges,
            _ => remedy,
        };
        let claims = take(scope, charges, remedy, &group);
        if !claims.is_empty() {
            let mut users = group.iter().flat_map(|selection| &selection.users);
            has_power |= remedy.is_where() && users.any(|&user| scope.is_whole_power(user));
            let fault = faults.entry(remedy).or_default();
            fault.count += group.len();
            fault.claims.extend(claims);
        }
    }
    let with_words = |(remedy, fault): (Remedy, Fault)| {
        let (what, advice, edit) = remedy.wording(scope.is_numpy);
        let power = " Write `x * x` for `x**2` there, or the power of the whole array costs more than you save.";
        Fault {
            message: format!("{what} ({} times)", words::number(fault.count as u64)),
            advice: format!("{advice}{}", if has_power && remedy.is_where() { power } else { "" }),
            edit,
            ..fault
        }
    };
    faults.into_iter().map(with_words).collect()
}

fn remedy(scope: &Scope, selection: &Selection, uses: Option<MaskUses>) -> Option<Remedy> {
    let first = selection.launches[0];
    let sum = selection.users.iter().find(|&&user| scope.function(user) == Some(FunctionKind::Sum));
    let is_copied = selection.launches.iter().any(|&it| scope.role(it) == Some(Role::Copy));
    match (selection.index, uses) {
        _ if scope.call(first).is_none() || !scope.is_numpy => {
            scope.origin(first).and(Some(Remedy::Any))
        }
        // `int()` would add a wait and a partition to each turn. That loop should not exist at all.
        (Index::Scalar, _) if scope.piece_loop(first).is_some() && scope.is_tiny(first) => None,
        (Index::Scalar, _) => Some(Remedy::IntIndex),
        (_, Some(MaskUses { is_read: true, is_assigned: true })) => Some(Remedy::Where),
        (Index::Mask { elements, .. }, _) if selection.is_assignment => {
            // New values that do not come from an array of the same shape cannot be chosen from.
            let array = scope.flow.arrays[selection.array?.array];
            let slices =
                (array.size.0 as u64).checked_div(array.element_size?.saturating_mul(elements))?;
            (selection.has_slices && (2..=PARAMETERS.max_slices).contains(&slices))
                .then_some(Remedy::MaskAlone)
        }
        (Index::Mask { .. }, _) => match scope.task(*sum?)? {
            TaskKind::Scalar => Some(Remedy::SumWhere),
            TaskKind::AxisReduction if selection.users.first() == sum => Some(Remedy::Product),
            _ => None,
        },
        (Index::Pattern, _) => Some(Remedy::Slices),
        (Index::Positions, _) => (is_copied && !selection.is_assignment).then_some(Remedy::Take),
        (Index::Unknown, _) => Some(Remedy::Any),
    }
}

/// Whether each assignment has its reads on its own line, through a mask of the array's own shape.
fn is_one_statement(scope: &Scope, group: &[&Selection]) -> bool {
    let line = |selection: &&Selection| scope.costs.line_position(selection.launches[0]);
    let lines = |assigns| {
        BTreeSet::from_iter(group.iter().filter(|it| it.is_assignment == assigns).map(line))
    };
    let is_plain = |selection: &&Selection| {
        matches!(selection.index, Index::Mask { is_positions: false, .. })
            && (selection.is_assignment || scope.has_full_mask(selection))
    };
    lines(true) == lines(false) && group.iter().all(is_plain)
}

/// Whether a line's selections each take another small part of an array that stays the same.
fn is_loop_over_groups(scope: &Scope, group: &[&Selection]) -> bool {
    let is_next_group = |pair: &&[&Selection]| {
        let [before, now] =
            [pair[0], pair[1]].map(|it| it.array.map(|array| (array.array, array.writer)));
        let limit =
            pair[1].array.map(|it| PARAMETERS.max_group_size.of(scope.flow.arrays[it.array].size));
        before == now && pair[0].index != pair[1].index && Some(pair[1].selected) <= limit
    };
    2 * group.windows(2).filter(is_next_group).count() > group.len()
}

/// What `where` would add: its own pass and that of the assignment, and the work on the elements
/// that were not selected.
fn cost_of_where(scope: &Scope, selection: &Selection) -> Nanos {
    let first = selection.launches[0];
    let size = selection.array.map(|it| scope.flow.arrays[it.array].size).unwrap_or_default();
    let pass = scope.plain_time(first, size) / scope.processors_like(first).max(1) as i64;
    let passes = |&user: &LaunchIndex| match scope.function(user) {
        Some(FunctionKind::Power) if scope.is_whole_power(user) => 2,
        Some(FunctionKind::Transcendental | FunctionKind::Power) => {
            PARAMETERS.transcendental_passes
        }
        _ => i64::from(scope.flow.written(user) > Bytes::ZERO),
    };
    let on_the_rest = (pass * selection.users.iter().map(passes).sum::<i64>()).as_f64();
    let on_the_rest = on_the_rest * (1.0 - selection.selected.share_of(size)).max(0.0);
    Nanos(on_the_rest as i64) + pass * 2 * i64::from(selection.is_assignment)
}

/// The launches that made a selection's index, and that the remedy removes with it.
fn index_launches(scope: &Scope, remedy: Remedy, selection: &Selection) -> Vec<LaunchIndex> {
    let writers = |launch| scope.flow.inputs(launch).filter_map(|input| input.writer);
    let writes_mask = |launch: &LaunchIndex| {
        scope.flow.outputs(*launch).any(|output| scope.flow.element_size(output) == Some(1))
    };
    let direct = writers(selection.launches[0]);
    match remedy {
        _ if remedy.is_where() => {
            direct.filter(|&it| scope.task(it) == Some(TaskKind::Nonzero)).collect()
        }
        Remedy::Bincount => {
            let masks = direct.filter(writes_mask);
            let parts = masks.clone().flat_map(writers).filter(writes_mask);
            masks.chain(parts).chain(selection.users.iter().copied()).collect()
        }
        _ => Vec::new(),
    }
}

/// Claims what a remedy would save on some selections, unless that is too little of their time.
fn take(scope: &Scope, charges: &mut Charges, remedy: Remedy, group: &[&Selection]) -> Vec<Claim> {
    let mut launches = BTreeMap::new();
    for selection in group {
        let line = scope.origin(selection.launches[0]);
        let all =
            index_launches(scope, remedy, selection).into_iter().chain(selection.launches.clone());
        launches.extend(all.filter(|&launch| scope.contains(launch)).map(|launch| (launch, line)));
    }
    let time: Nanos = launches.keys().map(|&it| charges.left(it, Charge::OF_LAUNCH)).sum();
    let replacement = group.iter().filter(|_| remedy.is_where()).map(|it| cost_of_where(scope, it));
    let gain = remedy.gain().fraction().min(1.0 - replacement.sum::<Nanos>().share_of(time));
    if gain < PARAMETERS.min_gain.fraction() {
        return Vec::new();
    }
    let take = |(launch, line)| charges.take(launch, Charge::OF_LAUNCH).scaled(gain).blaming(line);
    launches.into_iter().map(take).collect()
}
