//! Turns the nodes' sums by cause and place into findings.
//!
//! One cause is one finding, however many lines it is on. Every node runs the whole program, so the
//! finding is that of the node on which the cause cost most.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Rule;
use super::attribution::{CauseCost, PlaceCost, SummedFault};
use super::edits::{Answer, Answers, Edit};
use crate::Profile;
use crate::finding::Finding;
use crate::link::{Origin, Run};
use crate::model::{Nanos, Percent, Sym, parameters, words};

parameters! {
    /// An edit of more characters than this would bury the advice, and is not shown.
    max_edit_length: usize = 200,
    /// A message names at most this many lines beside the costliest.
    max_other_lines: usize = 6,
    /// A second way to fix a cause is advised if it has this much of the cost.
    min_second_advice: Percent = Percent(20),
    /// A finding says that the profiler distorts it if this much of its time is the profiler's.
    min_distortion: Percent = Percent(25),
}

/// Every line for which a fault has an edit.
pub fn wanted_edits(causes: &[CauseCost]) -> BTreeSet<(Edit, Sym)> {
    let of_fault = |fault: &SummedFault| {
        let lines = fault.places.iter().filter_map(|place| place.line);
        Vec::from_iter(lines.filter_map(|line| Some((fault.edit?, line.provenance))))
    };
    causes.iter().flat_map(|cause| &cause.faults).flat_map(of_fault).collect()
}

fn answer<'a>(answers: &'a Answers, edit: Option<Edit>, place: &PlaceCost) -> Option<&'a Answer> {
    answers.get(&(edit?, place.line?.provenance))
}

fn saving(fault: &SummedFault) -> Nanos {
    fault.places.iter().map(|place| place.saving).sum()
}

/// A cause without the lines that their source clears, and with the costliest first.
fn confirmed(cause: &CauseCost, answers: &Answers) -> CauseCost {
    let mut cause = cause.clone();
    for SummedFault { places, edit, .. } in &mut cause.faults {
        places.retain(|place| edit.is_none_or(|it| it.confirms(answer(answers, *edit, place))));
        places.sort_by_key(|place| Reverse(place.saving));
    }
    cause.faults.retain(|fault| !fault.places.is_empty());
    cause.faults.sort_by_key(|fault| Reverse(saving(fault)));
    cause
}

/// The subject of a message: "heat.py:9, with lines 11 and 14,". A summary has its own `line_name`.
fn subject(run: &Run, places: &[PlaceCost], line_name: Option<&str>) -> Option<String> {
    let (first, others) = places.split_first()?;
    let frame = |origin: Origin| run.frame_name(&run.places().stacks[origin.stack]);
    let name = first
        .line
        .map(|line| line_name.map_or_else(|| frame(line), String::from))
        .or_else(|| Some(format!("The launch of {}", first.name.as_ref()?)))?;
    let others: Vec<_> = others.iter().filter_map(|place| place.name.clone()).collect();
    Some(match (first.through, &others[..]) {
        (None, []) => name,
        (Some(helper), []) => format!("{name}, through {},", frame(helper)),
        _ => format!("{name}, with {},", listed(first.name.as_deref()?, &others)),
    })
}

/// The first of the `others`, by their numbers alone if they are all in the file of `first`.
fn listed(first: &str, others: &[String]) -> String {
    let (shown, rest) = others.split_at(others.len().min(PARAMETERS.max_other_lines));
    let number = |name: &String| {
        let (file, number) = name.rsplit_once(':')?;
        number.parse::<u32>().ok().filter(|_| first.rsplit_once(':').is_some_and(|it| it.0 == file))
    };
    let numbers: Option<BTreeSet<_>> = shown.iter().map(number).collect();
    let (start, mut names) = match numbers.filter(|numbers| numbers.len() > 1) {
        Some(numbers) => ("lines ", numbers.iter().map(u32::to_string).collect()),
        None => ("", shown.to_vec()),
    };
    let last = match rest.len() {
        0 => names.pop().unwrap_or_default(),
        more => format!(
            "{} cheaper {}",
            words::number(more as u64),
            if more == 1 { "one" } else { "ones" }
        ),
    };
    if names.is_empty() { last } else { format!("{start}{} and {last}", names.join(", ")) }
}

/// A fault's advice, with the edit of its costliest line that has one.
fn advice(fault: &SummedFault, answers: &Answers) -> String {
    let edit = fault.places.iter().find_map(|place| match answer(answers, fault.edit, place)? {
        Answer::Rewritten(text) if text.len() <= PARAMETERS.max_edit_length => {
            Some(format!(" Write {} as `{text}`.", place.name.as_ref()?))
        }
        _ => None,
    });
    format!("{}{}", fault.advice, edit.unwrap_or_default())
}

/// What fixing a cause would save in the run, then that as the end of a title, and as sentences.
///
/// The first steps are not judged if they are warm-up, but the fix saves as much in them.
fn cost(profile: &Profile, cause: &CauseCost) -> (Nanos, String, String) {
    let time: Nanos = cause.faults.iter().flat_map(|it| &it.places).map(|place| place.time).sum();
    let (saving, whole) = (cause.saving(), cause.span.len().max(time));
    let judged = profile.work_span.and_then(|work| work.steps).filter(|_| !cause.is_set_up);
    let steps = judged.zip(profile.steps.as_ref());
    let cost = steps.map_or(saving, |(judged, all)| {
        Nanos((saving.as_f64() * all.in_window.len() as f64 / judged.count.max(1) as f64) as i64)
    });
    let cost = cost + cause.faults.iter().map(|fault| fault.first_time).sum();
    let share = words::whole_percent(time.share_of(whole));
    let (of, once) = match steps {
        _ if cause.is_set_up => ("this run", "is paid once, and "),
        Some(_) => ("the steps' time", ""),
        None => ("the work", ""),
    };
    let takes = format!("takes {share} of {of}");
    let (saves, sentence) = match time - saving >= PARAMETERS.min_distortion.of(time) {
        true => {
            let rough = words::duration(words::rough(cost.as_f64()));
            let sentence = format!(
                "That {once}{takes}. Launches are slower under the profiler, so expect to save only roughly {rough}."
            );
            (format!("roughly {rough}"), sentence)
        }
        false => (
            format!("about {cost}"),
            format!("That {once}{takes}, and a fix would save about {cost}."),
        ),
    };
    let once = if cause.is_set_up { ", once" } else { "" };
    (cost, format!("{takes}{once}; a fix saves {saves}"), sentence)
}

/// A cause and the others of its scope on its node.
fn of_its_scope<'a>(
    cause: &CauseCost,
    all: &'a [CauseCost],
) -> impl Iterator<Item = &'a CauseCost> {
    all.iter().filter(|it| it.node == cause.node && it.is_set_up == cause.is_set_up)
}

/// Whether the causes of a scope save enough together to be reported.
fn is_scope_costly(cause: &CauseCost, all: &[CauseCost], answers: &Answers) -> bool {
    let savings = of_its_scope(cause, all).map(|it| confirmed(it, answers).saving());
    savings.sum::<Nanos>() >= cause.min_together
}

/// The advice to use NumPy goes with the costliest cause, unless `too_small` gives it.
fn numpy_advice(cause: &CauseCost, all: &[CauseCost], answers: &Answers) -> Option<String> {
    let advice = cause.numpy_advice.as_ref()?;
    let mut others = of_its_scope(cause, all);
    if cause.code == "too_small" {
        return others
            .nth(1)
            .map(|_| " NumPy would also save most of what the other findings cost.".into());
    }
    let is_said =
        |it: &CauseCost| it.code == "too_small" || confirmed(it, answers).saving() > cause.saving();
    (!others.any(is_said)).then(|| format!(" {advice}"))
}

fn finding(
    profile: &Profile,
    name: &str,
    cause: &CauseCost,
    all: &[CauseCost],
    answers: &Answers,
) -> Option<Finding> {
    let (run, (main, others)) = (&profile.run, cause.faults.split_first()?);
    let what = |line_name| match subject(run, &main.places, line_name) {
        Some(subject) => format!("{subject} {}.", main.message),
        None => main.message.clone(),
    };
    let min_second = PARAMETERS.min_second_advice.of(cause.saving());
    let second = others.first().filter(|&fault| saving(fault) >= min_second).and_then(|fault| {
        let subject = subject(run, &fault.places, None)?;
        Some(format!(" Also, {subject} {}. {}", fault.message, advice(fault, answers)))
    });
    let numpy = numpy_advice(cause, all, answers).unwrap_or_default();
    // The costliest fault's lines come first, so that `source` is the line that the advice is for.
    let lines = cause.faults.iter().flat_map(|fault| &fault.places).filter_map(|place| place.line);
    let mut seen = BTreeSet::new();
    let lines = lines.filter(|line| seen.insert(line.source));
    let (place, (cost, takes, cost_sentence)) = (main.places.first()?, cost(profile, cause));
    Some(Finding {
        source: place.line.map(|line| run.strings[line.source].into()),
        sources: lines.map(|line| run.strings[line.source].into()).collect(),
        stack: place.line.map(|line| run.stack_names(line.stack)).unwrap_or_default(),
        task: place.task.clone(),
        node: Some(cause.node),
        count: cause.faults.iter().map(|fault| fault.count as u64).sum(),
        cost: Some(cost),
        span: Some(cause.span),
        title: format!("{name} {takes}"),
        summary: Some(what(Some("This line"))),
        message: format!("{} {cost_sentence}", what(None)),
        advice: Some(advice(main, answers) + &second.unwrap_or_default() + &numpy),
        ..Finding::default()
    })
}

/// The findings of one rule: at most one for the work, and one for the set-up.
pub fn findings(
    profile: &Profile,
    rule: &Rule,
    name: &str,
    all: &[CauseCost],
    answers: &Answers,
) -> Vec<Finding> {
    let of_scope = |is_set_up: bool| {
        let causes = all.iter().filter(|it| it.code == rule.code && it.is_set_up == is_set_up);
        let causes = causes.rev().map(|cause| confirmed(cause, answers));
        let worst =
            causes.filter(|it| it.saving() >= it.min_saving).max_by_key(CauseCost::saving)?;
        is_scope_costly(&worst, all, answers)
            .then(|| finding(profile, name, &worst, all, answers))?
    };
    [false, true].into_iter().filter_map(of_scope).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{NodeId, Span};

    #[test]
    fn the_causes_in_set_up_count_together() {
        let cause = |is_set_up| {
            let (time, saving) = (Nanos(15), Nanos(15));
            let place =
                PlaceCost { name: None, line: None, through: None, task: None, time, saving };
            let fault = SummedFault {
                count: 1,
                message: String::new(),
                advice: String::new(),
                edit: None,
                first_time: Nanos::ZERO,
                places: vec![place],
            };
            CauseCost {
                code: String::new(),
                node: NodeId(0),
                is_set_up,
                span: Span::default(),
                numpy_advice: None,
                min_saving: Nanos(5),
                min_together: Nanos(20),
                faults: vec![fault],
            }
        };
        let is_costly = |all: [CauseCost; 2]| is_scope_costly(&all[0], &all, &Answers::new());
        assert!(is_costly([cause(true), cause(true)]));
        assert!(!is_costly([cause(true), cause(false)]));
    }

    #[test]
    fn the_other_lines_of_a_finding_are_named() {
        let list =
            |names: &str| listed("a.py:5", &Vec::from_iter(names.split(' ').map(String::from)));
        assert_eq!(list("a.py:9"), "a.py:9");
        assert_eq!(list("a.py:20 a.py:9 a.py:11"), "lines 9, 11 and 20");
        assert_eq!(list("a.py:9 b.py:2"), "a.py:9 and b.py:2");
        assert_eq!(list("a b c d e f g h"), "a, b, c, d, e, f and 2 cheaper ones");
    }
}
