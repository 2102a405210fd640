use crate::analysis::time::costs::charges::{Charge, Charges, Claim};
use crate::analysis::time::evidence::mappings::MappedArray;
use crate::analysis::time::exact_lines;
use crate::analysis::time::idle::{self, Cause, Detail, Place};
use crate::finding::Finding;
use crate::link::{LaunchIndex, Origin, Role};
use crate::model::{Bytes, Nanos, Percent, parameters, words};
use crate::rules::edits::Edit;
use crate::rules::{
    Check, Fault, Highlight, IdleTime, Loss, Scope, Severity, cause_parameters, idle_parameters,
    rule,
};

rule! {
    /// The same data crosses between memories again and again.
    ///
    /// ## Why it matters
    /// An array that `asarray` made from a NumPy array, or that NumPy has read, stays mapped into
    /// Python. The program then waits for every operation on it, and on a GPU each one copies the
    /// array to the GPU and back. That can make a loop 50 times slower. A NumPy array that is an
    /// operand in each step is copied each time too. The cost is the time of those copies and waits.
    ///
    /// The finding names the line that brought that about, which may be far before the loop. In plain
    /// Legion it names the task for which the mapper makes new instances in each step, or for which it
    /// moves whole pieces between memories.
    ///
    /// ## Example
    /// ```python
    /// level = cn.asarray(start)
    /// for step in range(80):
    ///     level *= 0.999
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// level = cn.asarray(start).copy()
    /// ```
    ///
    /// ## Limits
    /// `numpy.asarray(a)` leaves no line in a profile, so the finding names the launch before it.
    /// Under `profview record` it names the line itself.
    code: "data_movement",
    title: "Data movement",
    severity: Severity::Performance,
    parameters: &[parameters, exact_lines::parameters, cause_parameters, idle_parameters],
    highlight: Highlight { rows: Some("channels"), effect: Some("copies"), ..Highlight::ALL },
    check: Check::Both("Moving data", claim, judge),
}

parameters! {
    /// In plain Legion, a step that copies this much of all data moves whole pieces, and not ghost cells.
    min_moved: Percent = Percent(10),
    /// An array that crosses less often is being loaded or saved, and is not crossing in a loop.
    min_crossings: usize = 5,
    /// A smaller array costs no more to take from NumPy than any launch does.
    min_array_size: Bytes = Bytes::kib(64),
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    if !scope.is_numpy {
        return Vec::new();
    }
    let is_often = |array: &MappedArray| {
        array.uses.iter().filter(|&&launch| scope.contains(launch)).count()
            >= PARAMETERS.min_crossings
    };
    let arrays = scope.mapped_arrays().into_iter().filter(is_often);
    let (attached, read): (Vec<_>, Vec<_>) = arrays
        .partition(|array| array.cause.and_then(|cause| scope.role(cause)) == Some(Role::Attach));
    let attached = Fault {
        advice: "Work on a copy of that array, which Legate owns alone.".into(),
        edit: Some(Edit::CopyAttached),
        ..stays_mapped(scope, charges, &attached, "makes an array that shares its data with NumPy")
    };
    let is_exact = read.iter().all(|array| array.cause.and_then(|it| reader(scope, it)).is_some());
    let what = match is_exact {
        true => "reads an array into Python, and it stays shared with Python",
        false => {
            "reads an array into Python, or is followed by code that does, and it stays shared with Python"
        }
    };
    let read = Fault {
        advice:
            "Let Python read a copy of that array, as in `numpy.asarray(a.copy())`, or compute \
                 what it needs with cuPyNumeric."
                .into(),
        edit: Some(Edit::CopyRead),
        ..stays_mapped(scope, charges, &read, what)
    };
    vec![attached, read, attached_again(scope, charges)]
}

/// The line that made a mapping or an attachment, if the log or the samples name it.
fn reader(scope: &Scope, cause: LaunchIndex) -> Option<Origin> {
    let own = scope.node.origin(scope.launch(cause).op);
    own.or_else(|| exact_lines::of_wait(scope.node, scope.costs, cause))
}

/// Claims the copies that a task needed, and the mappings that it caused.
fn take_use(scope: &Scope, charges: &mut Charges, launch: LaunchIndex) -> Vec<Claim> {
    let mut claims = vec![charges.take(launch, &[Charge::Copies])];
    let mut next = launch.next();
    for mapping in scope.remappings(launch) {
        claims.push(charges.take(mapping, Charge::OF_LAUNCH));
        next = mapping.next();
    }
    // The program has waited, so the runtime could not prepare the next launch in time.
    if next > launch.next() && scope.contains(next) {
        claims.push(charges.take(next, &[Charge::Overhead]));
    }
    claims
}

fn copied(scope: &Scope, claims: &[Claim]) -> Bytes {
    let mut launches: Vec<_> = claims.iter().map(|claim| claim.launch).collect();
    launches.dedup();
    launches.into_iter().map(|launch| scope.launch(launch).copy_bytes).sum()
}

fn stays_mapped(scope: &Scope, charges: &mut Charges, arrays: &[MappedArray], what: &str) -> Fault {
    let (mut claims, mut count) = (Vec::new(), 0);
    for array in arrays {
        let cause = array.cause.and_then(|cause| reader(scope, cause).or(scope.origin(cause)));
        for &launch in array.uses.iter().filter(|&&launch| scope.contains(launch)) {
            claims.extend(take_use(scope, charges, launch).iter().map(|it| it.blaming(cause)));
            count += 1;
        }
    }
    let copies = match copied(scope, &claims) {
        Bytes::ZERO => String::new(),
        bytes => format!(", and {bytes} are copied for them"),
    };
    let uses = words::number(count as u64);
    let message =
        format!("{what}. So the program waits for each of {uses} operations on it{copies}");
    Fault { claims, count, message, ..Fault::default() }
}

/// Lines that take a large array from NumPy again and again.
fn attached_again(scope: &Scope, charges: &mut Charges) -> Fault {
    let (flow, mut claims, mut count) = (&scope.flow, Vec::new(), 0);
    let is_large_attachment = |launch| {
        scope.role(launch) == Some(Role::Attach)
            && flow.written(launch) >= PARAMETERS.min_array_size
    };
    let lines = scope.by_line(is_large_attachment).into_iter();
    for launch in lines.filter(|all| all.len() >= PARAMETERS.min_crossings).flatten() {
        let is_operand = |task: &LaunchIndex| {
            flow.operands(*task).iter().any(|operand| operand.writer == Some(launch))
        };
        let last_use = flow.outputs(launch).map(|output| flow.arrays[output.array].last_use).max();
        let mut later = (launch.0..=last_use.unwrap_or(launch).0).map(LaunchIndex);
        let mut taken = vec![charges.take(launch, &Charge::ALL)];
        taken.extend(later.find(is_operand).into_iter().flat_map(|task| {
            let mut taken = take_use(scope, charges, task);
            // Legate waits for the task before it gives the array back to NumPy.
            taken.push(charges.take(task, &[Charge::Stall]));
            taken
        }));
        claims.extend(taken.iter().map(|claim| claim.blaming(scope.origin(launch))));
        count += 1;
    }
    Fault {
        message: format!(
            "takes an array from NumPy {} times, which copies {}",
            words::number(count as u64),
            copied(scope, &claims)
        ),
        advice: "Make it a cuPyNumeric array once, before the loop, with \
                 `cupynumeric.asarray(a).copy()`. If it changes, compute it with cuPyNumeric."
            .into(),
        claims,
        count,
        ..Fault::default()
    }
}

/// Copies that a plain Legion program's mapper brings about.
fn judge(idle: &mut IdleTime) -> Option<Finding> {
    idle.language?;
    let mut losses = Vec::new();
    for (blame, _) in idle.left_by(|it| (it.detail == Detail::NewInstance).then_some(it.place.task))
    {
        losses.extend(new_instances(idle, blame.place));
    }
    if losses.is_empty() {
        losses.extend(between_memories(idle));
    }
    idle.finding(losses)
}

/// A task that gets a new instance again and again. Making those is what slows its mapper calls.
fn new_instances(idle: &mut IdleTime, place: Place) -> Option<Loss> {
    let &(count, bytes) = idle.facts.new_instances.get(&place.task)?;
    let steps = idle.sample.work.steps.map_or(0, |steps| steps.count);
    if (count as usize) < PARAMETERS.min_crossings.max(steps / 2) {
        return None;
    }
    let is_its = |it: &idle::Blame| {
        it.place.task == place.task
            && matches!(it.detail, Detail::NewInstance | Detail::SlowCall(_))
    };
    let count = idle.on_all_nodes(count as f64) as u64;
    Some(Loss {
        place,
        saving: idle.claim(Nanos::MAX, is_its),
        count,
        message: format!(
            "The mapper makes new instances for {} again and again: {}, of {} in all. The processors wait while the data is copied into them and out again.",
            idle.name(place),
            words::number(count),
            words::size(idle.on_all_nodes(bytes.as_f64())),
        ),
        advice: "Have the mapper reuse the instance that holds the data, with `find_or_create_physical_instance`, and keep it with a high collection priority.".into(),
    })
}

/// Much of the program's data is copied for its tasks in every step, and not only ghost cells.
fn between_memories(idle: &mut IdleTime) -> Option<Loss> {
    let for_tasks = idle.facts.copied.iter().filter(|(task, _)| task.is_some());
    let copied = idle.on_all_nodes(for_tasks.clone().map(|(_, bytes)| bytes.as_f64()).sum());
    let (&task, _) = for_tasks.max_by_key(|&(_, bytes)| bytes)?;
    let held: Bytes = idle
        .profile
        .run
        .machine
        .legion_memories()
        .zip(idle.profile.occupancy.iter())
        .map(|(_, it)| it.live.peak)
        .sum();
    let each_step = Bytes((copied / idle.sample.steps?.max(1) as f64) as i64);
    let is_copy = |it: &idle::Blame| it.cause == Cause::Copy && it.place.task.is_some();
    if each_step < PARAMETERS.min_moved.of(held).max(PARAMETERS.min_array_size)
        || idle.left(is_copy) == Nanos::ZERO
    {
        return None;
    }
    let place = idle.loads.tasks.get(&task?)?.place;
    Some(Loss {
        place,
        saving: idle.claim(Nanos::MAX, |it| is_copy(it) || it.cause == Cause::Network),
        count: idle.in_run(idle.sample.steps? as f64) as u64,
        message: format!(
            "The processors wait for copies of {each_step} in each step, most for {}. That is {} of all the data that the memories hold.",
            idle.name(place),
            words::whole_percent(each_step.share_of(held)),
        ),
        advice: "Map the tasks that use one piece to the same memory, with the same sharding and slicing, and let each ask only for the part that it needs.".into(),
    })
}
