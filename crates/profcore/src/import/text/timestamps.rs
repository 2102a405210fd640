//! Times and dates as tools, `date` and spreadsheets write them.

use jiff::civil::Date;
use jiff::tz::Offset;

use super::lines::pattern;
use crate::model::Nanos;

pub const SECOND: Nanos = Nanos::seconds(1);

/// What a text log's times count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clock {
    /// Nothing known.
    None,
    /// Local midnight of the log's first day.
    TimeOfDay,
    /// The start of 1970 in local time.
    Local,
    /// The start of 1970 in UTC.
    Utc,
}

impl Clock {
    /// The nanoseconds in a day.
    pub const DAY: Nanos = Nanos::seconds(86_400);

    /// The clock with this number.
    pub fn numbered(number: u32) -> Self {
        let all = [Self::None, Self::TimeOfDay, Self::Local, Self::Utc];
        all.get(number as usize).copied().unwrap_or(Self::None)
    }

    /// The moment `time` on this clock.
    pub(super) fn at(self, time: Nanos) -> Timestamp {
        Timestamp { clock: self, time }
    }

    /// The time of day `time` on the day that puts it nearest to `near`.
    pub fn nearest_day(time: Nanos, near: Nanos) -> Nanos {
        time + (near - time + Self::DAY / 2).0.div_euclid(Self::DAY.0) * Self::DAY
    }

    /// The time of day of a moment.
    pub fn within_day(time: Nanos) -> Nanos {
        Nanos(time.0.rem_euclid(Self::DAY.0))
    }

    /// The moment with the time of day `time` that follows `previous`. A step back of over 2 hours
    /// is taken to have crossed midnight.
    pub fn after(time: Nanos, previous: Option<Nanos>) -> Nanos {
        let Some(previous) = previous else { return time };
        Self::nearest_day(time, (previous + Self::DAY / 2 - 2 * 3600 * SECOND).min(Nanos(1 << 60)))
    }
}

/// A moment on some clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timestamp {
    pub clock: Clock,
    pub time: Nanos,
}

/// `H:MM:SS`, with any fraction after a dot, a comma or (in old RMM logs) a colon.
///
/// Every row of an RMM log has one. It takes 190 instructions here, and 1,020 with `jiff`.
pub fn time_of_day(text: &str) -> Option<Nanos> {
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |sum, digit| {
            digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0'))
        })
    };
    let (hours, rest) = text
        .as_bytes()
        .split_at_checked(if text.as_bytes().get(1) == Some(&b':') { 1 } else { 2 })?;
    let [b':', m1, m2, b':', s1, s2, ref rest @ ..] = *rest else { return None };
    let fraction = match rest {
        [] => 0,
        [b'.' | b',' | b':', digits @ ..] if digits.len() <= 9 => {
            number(digits)? * 10i64.pow(9 - digits.len() as u32)
        }
        _ => return None,
    };
    let (hours, minutes, seconds) = (number(hours)?, number(&[m1, m2])?, number(&[s1, s2])?);
    (hours < 24 && minutes < 60 && seconds <= 60)
        .then(|| (hours * 3600 + minutes * 60 + seconds) * SECOND + Nanos(fraction))
}

pattern!(
    TIME = r"^(.*?)[T_ ]?(\d\d?:\d\d:\d\d(?:[.,:]\d{1,9})?) ?([AaPp][Mm])? ?(Z\b|UTC|GMT|[+-]\d\d(?::?\d\d)?|[A-Z]{2,5}\b)?(.*)$"
);
pattern!(EPOCH = r"^(1\d{9})(?:\.(\d{1,9}))?$");
pattern!(DAY_ORDER_UNKNOWN = r"^\d\d?[/-]\d\d?[/-]\d{2,4}$");
pattern!(FOREIGN_DATE = r"^(?:\S+ ){2,3}(?:19|20)\d\d$");

/// The day that `text` names. A weekday in front is ignored.
fn day(text: &str) -> Option<Date> {
    const FORMATS: [&str; 8] = [
        "%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%b %d %Y", "%d %b %Y", "%B %d %Y", "%d %B %Y",
        "%Y%m%d",
    ];
    let parse = |text: &str| FORMATS.iter().find_map(|format| Date::strptime(format, text).ok());
    parse(text).or_else(|| parse(text.split_once(' ')?.1))
}

/// The moment that a whole cell or line names. Of a date that could be read in two ways, only the
/// time of day is used.
pub fn timestamp(text: &str) -> Option<Timestamp> {
    if let Some(time) = time_of_day(text) {
        Some(Clock::TimeOfDay.at(time))
    } else if text.len() > 64 {
        None
    } else if memchr::memchr(b':', text.as_bytes()).is_none() {
        unix_time(text)
    } else {
        date_and_time(text)
    }
}

/// Seconds since 1970, as `date +%s.%N` prints them.
fn unix_time(text: &str) -> Option<Timestamp> {
    text.get(..10).filter(|start| start.bytes().all(|byte| byte.is_ascii_digit()))?;
    let [seconds, fraction] = EPOCH.groups(text)?;
    Some(Clock::Utc.at(Nanos(format!("{seconds}{fraction:0<9}").parse().ok()?)))
}

/// The text before the time of day, that time, its AM or PM, its zone, and the text after those.
fn split_at_time(text: &str) -> Option<[&str; 5]> {
    let at =
        text.as_bytes().windows(4).position(|part| matches!(part, [b':', b'0'..=b'9', _, b':']))?;
    // A date has words after its time only if it ends with a year. This test keeps the job's own
    // lines that start with a time away from the slow regular expression.
    let is_word = |byte: u8| byte.is_ascii_lowercase() && !b"apm".contains(&byte);
    let ends_with_year = text.bytes().rev().take_while(u8::is_ascii_digit).count() == 4;
    if text[at..].bytes().any(is_word) && !ends_with_year {
        return None;
    }
    match text.split_once(' ').filter(|(_, time)| time_of_day(time).is_some()) {
        Some((date, time)) => Some([date, time, "", "", ""]),
        None => TIME.groups(text),
    }
}

fn date_and_time(text: &str) -> Option<Timestamp> {
    let [before, time, am_or_pm, zone, after] = split_at_time(text)?;
    let mut time = time_of_day(time)?;
    if !am_or_pm.is_empty() {
        let noon = Clock::DAY / 2;
        time = Nanos(time.0 % noon.0) + noon * i64::from(am_or_pm.eq_ignore_ascii_case("pm"));
    }
    let date = format!("{before} {after}").replace(',', " ");
    let date = date.split_whitespace().collect::<Vec<_>>().join(" ");
    let Some(day) = day(&date) else {
        let is_date = date.is_empty()
            || DAY_ORDER_UNKNOWN.groups::<0>(&date).or(FOREIGN_DATE.groups(&date)).is_some();
        return is_date.then_some(Clock::TimeOfDay.at(time));
    };
    let midnight = Offset::UTC.to_timestamp(day.into()).ok()?.as_nanosecond();
    let local = Nanos::logged(midnight.try_into().ok()?)? + time;
    Some(utc_offset(zone).map_or(Clock::Local.at(local), |offset| Clock::Utc.at(local - offset)))
}

/// How far `zone` is ahead of UTC. A name such as `CST` gives nothing, since several zones have it.
fn utc_offset(zone: &str) -> Option<Nanos> {
    let hhmm: i64 = match zone {
        "" => return None,
        "Z" | "UTC" | "GMT" => 0,
        _ => format!("{:0<5}", zone.replace(':', "")).parse().ok()?,
    };
    Some((hhmm / 100 * 60 + hhmm % 100) * 60 * SECOND)
}

/// The moment that a line names, if it holds nothing else but decoration or a label.
pub fn date_line(line: &str) -> Option<Timestamp> {
    let text = line.trim_matches(|c: char| c.is_whitespace() || "=-#*[]\",;".contains(c));
    let labelled = text.trim_start_matches(|c: char| c.is_ascii_alphabetic()).strip_prefix(": ");
    timestamp(labelled.map_or(text, str::trim))
}

/// What follows `label` in `line`, if nothing but a moment comes before it, and that moment.
pub fn labelled<'a>(line: &'a str, label: &str) -> Option<(Option<Timestamp>, &'a str)> {
    let (before, rest) = super::lines::around(line, label)?;
    match before.trim_matches(|c: char| c.is_whitespace() || ":,;|\"".contains(c)) {
        "" => Some((None, rest)),
        date => Some((Some(date_line(date)?), rest)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn date_is_read_in_its_usual_forms() {
        let noon = 1_798_200_000 * SECOND;
        for text in [
            "Fri Dec 25 12:00:00 UTC 2026",
            "Fri 25 Dec 2026 12:00:00 PM UTC",
            "Fri, 25 Dec 2026 13:30:00 +0130",
            "2026-12-25T07:00:00-05:00",
            "=== 1798200000 ===",
            "date: 2026-12-25 12:00:00Z",
        ] {
            assert_eq!(date_line(text), Some(Clock::Utc.at(noon)), "{text}");
        }
        for text in
            ["Fri Dec 25 12:00:00 CET 2026", "2026/12/25 12:00:00.000", "25.12.2026 12:00:00"]
        {
            assert_eq!(date_line(text), Some(Clock::Local.at(noon)), "{text}");
        }
        for text in ["12:00:00", "01/02/2026 12:00:00", "Fr 25. Dez 12:00:00 CET 2026"] {
            assert_eq!(date_line(text), Some(Clock::TimeOfDay.at(Clock::DAY / 2)), "{text}");
        }
        assert_eq!(date_line("[12:00:00] step 3 done"), None);
    }

    #[test]
    fn fraction_follows_a_dot_a_comma_or_a_colon() {
        for text in ["0:00:01.25", "00:00:01,250", "00:00:01:250000"] {
            assert_eq!(time_of_day(text), Some(SECOND + SECOND / 4), "{text}");
        }
    }

    #[test]
    fn impossible_time_or_day_is_refused() {
        assert_eq!(["24:00:00", "10:60:00", "10:00"].map(time_of_day), [None; 3]);
        assert_eq!(["2026-02-30 10:00:00", "9999-01-01 10:00:00"].map(timestamp), [None; 2]);
    }

    #[test]
    fn twelve_am_is_midnight() {
        assert_eq!(timestamp("12:00:01 AM"), Some(Clock::TimeOfDay.at(SECOND)));
    }

    #[test]
    fn only_a_large_step_back_is_a_midnight() {
        assert_eq!(Clock::after(SECOND, Some(Clock::DAY - SECOND)), Clock::DAY + SECOND);
        assert_eq!(Clock::after(SECOND, Some(60 * SECOND)), SECOND);
    }
}
