use crate::analysis::time::costs::Line;
use crate::analysis::time::costs::charges::{Charge, Charges, Claim};
use crate::analysis::time::exact_lines;
use crate::analysis::time::idle::{self, Cause, Detail, Place};
use crate::analysis::time::thread::{self, OwnCode};
use crate::finding::Finding;
use crate::link::{LaunchIndex, Role};
use crate::model::{Nanos, Percent, Span, parameters, words};
use crate::rules::edits::Edit;
use crate::rules::{
    Blame, Check, Fault, Highlight, IdleTime, Loss, Scope, Severity, cause_parameters,
    idle_parameters, rule,
};

rule! {
    /// The program runs code of its own, such as Python or NumPy, while the machine stands idle.
    ///
    /// ## Why it matters
    /// That code runs on one core of each node, and every other processor waits for it. The cost is
    /// that idle time, and the copies that bring the code its data and take the result back.
    ///
    /// ## Example
    /// ```python
    /// for _ in range(6):
    ///     field = cn.sin(field) * 1.5
    ///     field = cn.array([min(value, 0.9) for value in field.tolist()])
    /// ```
    ///
    /// ## Fix
    /// ```python
    ///     field = cn.minimum(field, 0.9)
    /// ```
    ///
    /// ## Limits
    /// A profile has no line for code that launches nothing. The finding then names the launches
    /// before and after it, and the code to change is between them or in a function that is called
    /// there. Under `profview record`, it names the lines on which the samples fell. Only those
    /// can tell the program's own set-up before its first launch from its imports.
    ///
    /// On a busy host, a pause may be the operating system's. So data must pass to or from Python,
    /// or else Legate's own calls, which are logged from 26.01, must be nearly free of such pauses.
    code: "host_work",
    title: "Host work",
    severity: Severity::Performance,
    parameters: &[parameters, thread::parameters, exact_lines::parameters, cause_parameters, idle_parameters],
    highlight: Highlight::ALL,
    check: Check::Both("Serial code", claim, judge),
}

parameters! {
    /// In plain Legion, own code must take this much of the work. A busy host can pause it for less.
    min_own_code: Percent = Percent(10),
    /// One or two pauses may be a late import or the exit.
    min_pauses: usize = 3,
    /// A pause counts towards that number only if it is this much of the longest.
    min_of_longest: Percent = Percent(5),
    /// The pauses other than the longest must make up this much of the cost, or it is one event.
    min_of_others: Percent = Percent(20),
    /// A busy host can take the core away for this long. So shorter pauses must follow at least
    /// half of the line's visits.
    max_time_slice: Nanos = Nanos::millis(30),
    /// A single pause counts if it is this much of the work, and too long for an import.
    min_single_pause: Percent = Percent(20),
    /// A busy host pauses the program inside API calls too. Pauses between the calls are the
    /// program's own if they take this many times as long as those.
    min_ratio_to_calls: i64 = 4,
    /// A line is named if it has this share of the samples.
    min_of_samples: Percent = Percent(15),
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    let (code, advice) = wording(scope);
    let mut sampled = Fault {
        message: format!("runs {code} while the machine stands idle"),
        advice: advice.into(),
        edit: Some(Edit::Import),
        blame: Blame::Sampled,
        ..Fault::default()
    };
    if scope.is_set_up {
        sampled.claims = before_first_launch(scope);
        sampled.count = usize::from(!sampled.claims.is_empty());
    }
    let mut unsampled = Fault { advice: advice.into(), ..Fault::default() };
    let in_calls = pauses_in_calls(scope);
    let mut longest: Option<&OwnCode> = None;
    for launches in scope
        .by_line(|launch| !scope.line(launch).own_code.is_empty() && scope.origin(launch).is_some())
    {
        let line = scope.line(launches[0]);
        let Some((pauses, count)) = own_pauses(scope, line, &launches, in_calls) else { continue };
        let claims: Vec<_> = pauses.iter().flat_map(|pause| take(scope, charges, pause)).collect();
        let mut shares = exact_lines::of_own_code(scope.node, line);
        shares.retain(|&(_, share)| share >= PARAMETERS.min_of_samples.fraction());
        let named: f64 = shares.iter().map(|&(_, share)| share).sum();
        for &(origin, share) in &shares {
            let part = |claim: &Claim| claim.scaled(share / named).blaming(Some(origin));
            sampled.claims.extend(claims.iter().map(part));
        }
        if shares.is_empty() {
            unsampled.claims.extend(claims);
            longest = longest.into_iter().chain(pauses).max_by_key(|pause| pause.idle);
        }
        (if shares.is_empty() { &mut unsampled } else { &mut sampled }).count += count;
    }
    if let Some(longest) = longest {
        unsampled.message = format!(
            "runs {code}, or is followed by code that does, {} while the machine stands idle{}",
            words::count(unsampled.count as u64, "time", "times"),
            next_launch(scope, longest),
        );
    }
    vec![sampled, unsampled]
}

/// What the code is called, and the advice.
fn wording(scope: &Scope) -> (&'static str, &'static str) {
    let advice = match (scope.is_numpy, scope.is_set_up) {
        (true, false) => {
            "Do that work with array operations, so that the data stays in Legate, or move it out \
             of the loop."
        }
        (true, true) => "Do that work with array operations, or save its result and load that.",
        (false, false) => "Do that work in tasks, or move it out of the loop.",
        (false, true) => "Do that work in tasks, or save its result and load that.",
    };
    (if scope.is_numpy { "Python or NumPy" } else { "code of the program's own" }, advice)
}

/// The lines that ran between the start of the runtime and the first launch.
fn before_first_launch(scope: &Scope) -> Vec<Claim> {
    let (node, span) = (scope.node, Span::new(scope.span.start, scope.costs.span.start));
    // The runtime starts inside an import, or inside the first call of the array library.
    let visits = node.line_samples.of(node.local.id).touching(span);
    let starter = visits.first().map(|visit| visit.origin.source).filter(|_| !node.window.trimmed);
    let first = scope.program().next().and_then(|launch| scope.origin(launch));
    let lines = node.line_samples.during(node.local.id, [span].into_iter()).into_iter();
    let own = lines.filter(|&(origin, time)| {
        ![starter, first.map(|first| first.source)].contains(&Some(origin.source))
            && time >= PARAMETERS.min_of_samples.of(span.len())
    });
    own.map(|(origin, time)| Claim {
        launch: LaunchIndex(0),
        blamed: Some(origin),
        time,
        saving: time,
    })
    .collect()
}

/// Whether a launch brings data to the program's thread, or takes some from it, at its own wish.
fn moves_data(scope: &Scope, launch: LaunchIndex) -> bool {
    matches!(scope.role(launch), Some(Role::InlineMapping | Role::Attach))
        && !scope.is_remapping(launch)
}

/// How long the program's thread was held up inside API calls, which shows how busy the host is.
fn pauses_in_calls(scope: &Scope) -> Nanos {
    let all = scope.costs.lines.iter().flat_map(|line| &line.own_code);
    let in_calls = all.filter(|code| code.in_call && !moves_data(scope, code.launch));
    in_calls.filter(|code| scope.contains(code.launch)).map(|code| code.span.len()).sum()
}

/// The pauses next to a line, if they are the program's own doing, and how many of them are long.
fn own_pauses<'a>(
    scope: &Scope,
    line: &'a Line,
    launches: &[LaunchIndex],
    in_calls: Nanos,
) -> Option<(Vec<&'a OwnCode>, usize)> {
    let costs = scope.costs;
    let all = line.own_code.iter().filter(|code| !code.is_library && scope.contains(code.launch));
    let between_calls: Nanos = all
        .clone()
        .filter(|pause| !moves_data(scope, pause.launch))
        .map(|pause| pause.span.len())
        .sum();
    // A log without API calls cannot tell them from a busy host's.
    let are_own =
        !costs.thread.calls.is_empty() && between_calls > PARAMETERS.min_ratio_to_calls * in_calls;
    let pauses: Vec<_> = all.filter(|pause| are_own || moves_data(scope, pause.launch)).collect();
    let cost: Nanos = pauses.iter().map(|pause| pause.idle).sum();
    let longest = pauses.iter().map(|pause| pause.idle).max()?;
    let is_long = |pause: &&OwnCode| pause.idle >= PARAMETERS.min_of_longest.of(longest);
    let count =
        pauses.chunk_by(|a, b| a.launch == b.launch).filter(|all| all.iter().any(is_long)).count();

    let visits = launches.chunk_by(|a, b| a.next() == *b).count();
    let is_repeated = count >= PARAMETERS.min_pauses
        && cost - longest >= PARAMETERS.min_of_others.of(cost)
        && (2 * count >= visits || cost / count as i64 > PARAMETERS.max_time_slice);
    let is_long = longest >= costs.longest_import
        && longest >= PARAMETERS.min_single_pause.of(scope.span.len());
    (is_repeated || is_long).then_some((pauses, count))
}

/// Claims a pause, and what it took to bring its data to the program's thread and back.
fn take(scope: &Scope, charges: &mut Charges, pause: &OwnCode) -> Vec<Claim> {
    let mut claims = vec![charges.take_work(pause.launch, Charge::OwnCode, pause.idle)];
    let mut launch = pause.launch;
    while moves_data(scope, launch) {
        claims.push(charges.take(launch, Charge::OF_LAUNCH));
        launch = launch.next();
    }
    if launch > pause.launch && scope.role(launch) == Some(Role::Task) {
        claims.push(charges.take(launch, &[Charge::Copies]));
        claims.extend(scope.remappings(launch).map(|it| charges.take(it, Charge::OF_LAUNCH)));
    }
    let line = scope.origin(pause.launch);
    claims.into_iter().map(|claim| claim.blaming(line)).collect()
}

/// Where the code ends, if there are no samples and only the launches around it are known.
fn next_launch(scope: &Scope, pause: &OwnCode) -> String {
    let next = scope.line(pause.next);
    let is_other = next.origin.is_some() && !scope.is_same_line(pause.launch, pause.next);
    match is_other && pause.next > pause.launch {
        true => format!(", before the next operation at {}", next.name),
        false => String::new(),
    }
}

/// Own code in a plain Legion program. After a wait, as much of it as could run beside the tasks is
/// the wait's fault.
fn judge(idle: &mut IdleTime) -> Option<Finding> {
    idle.language?;
    let is_after_wait =
        |it: &idle::Blame| matches!(it.detail, Detail::AfterWait { is_own_code: true, .. });
    let is_own = |it: &idle::Blame| it.cause == Cause::OwnCode;
    let surplus = (idle.left(is_after_wait) - idle.busy()).max(Nanos::ZERO);
    if !idle.is_share(idle.left(is_own) + surplus, PARAMETERS.min_own_code) {
        return before_the_tasks(idle);
    }
    let (main, _) =
        *idle.left_by(|it| (is_own(it) || is_after_wait(it)).then_some(it.place)).first()?;
    let saving = idle.claim(Nanos::MAX, is_own) + idle.claim(surplus, is_after_wait);
    let after = match main.place {
        place if place == Place::default() => String::new(),
        place if place.task.is_none() || main.cause == Cause::Wait && place.line.is_some() => {
            format!(" after {}", idle.source(place)?)
        }
        place => format!(" after it launches {}", idle.name(place)),
    };
    idle.finding(vec![Loss {
        place: Place { task: idle.facts.top_level_task, ..main.place },
        saving,
        count: idle.in_run(idle.sample.steps.unwrap_or(1) as f64) as u64,
        message: format!(
            "The top-level task runs code of its own{after}, and the processors stand idle for {}.",
            idle.in_each_step(saving.as_f64(), words::duration)
        ),
        advice: "Do that work in tasks, or move it out of the loop.".into(),
    }])
}

/// The own code of most steps, where it ran before the first step's tasks could finish.
fn before_the_tasks(idle: &IdleTime) -> Option<Finding> {
    let ((cost, steps), work) = (idle.facts.early_own_code, idle.sample.work);
    let is_of_loop = steps >= PARAMETERS.min_pauses && 2 * steps >= work.steps?.count;
    (is_of_loop && cost >= PARAMETERS.min_own_code.of(work.span.len())).then(|| Finding {
        task: idle.facts.top_level_task.map(|task| idle.task_name(task).into()),
        count: steps as u64,
        cost: Some(cost),
        span: Some(Span::new(work.whole.start, work.span.start)),
        title: format!("{} holds up the tasks; a fix saves about {cost}", idle.cause),
        message: format!(
            "The top-level task runs code of its own for {} in each step. It holds its processor \
             meanwhile, so the tasks wait until it has issued them all. A fix would save about {cost}.",
            cost / steps as i64,
        ),
        advice: Some(
            "Do that work in tasks, or move it out of the loop. Or have the mapper leave the \
             top-level task a processor of its own, so that its code runs beside the tasks."
                .into(),
        ),
        ..Finding::default()
    })
}
