use crate::analysis::time::costs::{self, Line, NodeCosts};
use crate::analysis::time::thread::{self, OwnCode};
use crate::analysis::time::{exact_lines, work_span};
use crate::link::Role;
use crate::model::{Nanos, Percent, parameters, words};
use crate::rules::{Check, Highlight, LineContext, Severity, Violation, rule};

rule! {
    /// The program runs Python or NumPy next to a line while the machine stands idle.
    ///
    /// ## Why it matters
    /// Python runs on one core of each node, and every other processor waits for it. The cost is
    /// that idle time.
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
    /// there. Under `profview record`, it names the line on which most samples fell, if the
    /// pauses hold about 3 samples or more.
    ///
    /// On a busy host, a pause may be the operating system's. So data must pass to or from Python,
    /// or else Legate's own calls, which are logged from 26.01, must be nearly free of such pauses.
    code: "host_work",
    title: "Host work",
    severity: Severity::Performance,
    parameters: &[
        parameters,
        thread::parameters,
        costs::parameters,
        exact_lines::parameters,
        work_span::parameters,
    ],
    highlight: Highlight::ALL,
    check: Check::Line { check, unless: &[] },
}

parameters! {
    /// A shorter pause between two calls is the interpreter's usual overhead.
    min_pause: Nanos = Nanos(300_000),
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
    /// The message also names other lines that have this share of the samples.
    min_of_samples: Percent = Percent(15),
}

fn check(context: LineContext) -> Option<Violation> {
    let LineContext { costs, line, work_span, .. } = context;
    let are_own = pauses_are_own(context);
    let pauses = line.own_code.iter().filter(|pause| {
        pause.span.len() >= PARAMETERS.min_pause
            && (are_own && !pause.in_call || moves_data(costs, pause))
    });
    let cost: Nanos = pauses.clone().map(|pause| pause.idle).sum();
    let longest = pauses.clone().max_by_key(|pause| pause.idle)?;
    let count =
        pauses.filter(|pause| pause.idle >= PARAMETERS.min_of_longest.of(longest.idle)).count();

    let visits = line.launches.chunk_by(|a, b| a + 1 == *b).count();
    let is_repeated = count >= PARAMETERS.min_pauses
        && cost - longest.idle >= PARAMETERS.min_of_others.of(cost)
        && (2 * count >= visits || cost / count as i64 > PARAMETERS.max_time_slice);
    let is_long = longest.idle >= costs.longest_import()
        && longest.idle >= PARAMETERS.min_single_pause.of(work_span.span.len());
    if !is_repeated && !is_long {
        return None;
    }
    let (exact_line, message) = sampled_line(context).unzip();
    Some(Violation {
        cost,
        count,
        message: message.unwrap_or_else(|| between_launches(context, longest, count)),
        advice: "Do that work with array operations, so that the data stays in Legate, or move it \
                 out of the loop."
            .into(),
        exact_line,
    })
}

/// Whether data went to Python before a pause, or came from it afterwards.
fn moves_data(costs: &NodeCosts, pause: &OwnCode) -> bool {
    matches!(costs.launches[pause.launch.0 as usize].role, Some(Role::InlineMapping | Role::Attach))
}

/// Whether the pauses between a line's API calls are the program's own doing, and not a busy
/// host's. A log without those calls cannot tell.
fn pauses_are_own(LineContext { costs, line, .. }: LineContext) -> bool {
    let total = |line: &Line, in_call: bool| {
        let pauses = line.own_code.iter();
        let pauses = pauses.filter(|pause| pause.in_call == in_call && !moves_data(costs, pause));
        pauses.map(|pause| pause.span.len()).filter(|&time| time >= PARAMETERS.min_pause).sum()
    };
    let in_calls: Nanos = costs.lines.iter().map(|line| total(line, true)).sum();
    let between_calls: Nanos = total(line, false);
    !costs.thread.calls.is_empty() && between_calls > PARAMETERS.min_ratio_to_calls * in_calls
}

/// The line on which most samples of the pauses fell, and the message for it.
fn sampled_line(LineContext { node, line, .. }: LineContext) -> Option<(String, String)> {
    let shares = exact_lines::of_own_code(node, line);
    let (&(origin, _), others) = shares.split_first()?;
    let others = others.iter().filter(|&&(_, share)| share >= PARAMETERS.min_of_samples.fraction());
    let others: Vec<_> = others.map(|(origin, _)| &node.strings[origin.source]).collect();
    let with = match others.join(" and ") {
        names if names.is_empty() => names,
        names => format!(", together with {names},"),
    };
    let message = format!("runs Python or NumPy{with} while the machine stands idle");
    Some((node.strings[origin.source].into(), message))
}

/// The message where there are no samples, and only the launches around the code are known.
fn between_launches(context: LineContext, longest: &OwnCode, count: usize) -> String {
    let next = context.costs.line(longest.next.0);
    let is_other = next.origin.is_some() && next.name != context.line.name;
    let until = match is_other && longest.next > longest.launch {
        true => format!(", before the next launch at {}", next.name),
        false => String::new(),
    };
    format!(
        "runs Python or NumPy, or is followed by code that does, {} while the machine stands \
         idle{until}",
        words::count(count as u64, "time", "times"),
    )
}
