//! Times and dates as tools, `date` and spreadsheets write them.

use chrono::NaiveDate;

use super::lines::pattern;
use crate::model::{Nanos, valid_time};

const SECOND: Nanos = 1_000_000_000;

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
    pub const DAY: Nanos = 86_400 * SECOND;

    /// The clock with this number.
    pub fn numbered(number: u32) -> Self {
        *[Self::None, Self::TimeOfDay, Self::Local, Self::Utc]
            .get(number as usize)
            .unwrap_or(&Self::None)
    }

    /// The time of day `time` on the day that puts it nearest to `near`.
    pub fn nearest_day(time: Nanos, near: Nanos) -> Nanos {
        time + (near - time + Self::DAY / 2).div_euclid(Self::DAY) * Self::DAY
    }

    /// The time of day `time` after `previous`. Only a large step back is a midnight.
    pub fn after(time: Nanos, previous: Option<Nanos>) -> Nanos {
        previous.map_or(time, |previous| {
            Self::nearest_day(time, (previous + Self::DAY / 2 - 2 * 3600 * SECOND).min(1 << 60))
        })
    }
}

/// A moment on some clock.
pub type Stamp = (Clock, Nanos);

/// `H:MM:SS`, with any fraction after a dot, a comma or (in old RMM logs) a colon.
pub fn time_of_day(text: &str) -> Option<Nanos> {
    let number = |digits: &[u8]| {
        digits.iter().try_fold(0, |sum, digit| {
            digit.is_ascii_digit().then(|| sum * 10 + Nanos::from(digit - b'0'))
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
        .then(|| (hours * 3600 + minutes * 60 + seconds) * SECOND + fraction)
}

pattern!(
    TIME = r"^(.*?)[T_ ]?(\d\d?:\d\d:\d\d(?:[.,:]\d{1,9})?) ?([AaPp][Mm])? ?(Z\b|UTC|GMT|[+-]\d\d(?::?\d\d)?|[A-Z]{2,5}\b)?(.*)$"
);
pattern!(EPOCH = r"^(1\d{9})(?:\.(\d{1,9}))?$");
pattern!(DAY_ORDER_UNKNOWN = r"^\d\d?[/-]\d\d?[/-]\d{2,4}$");
pattern!(FOREIGN_DATE = r"^(?:\S+ ){2,3}(?:19|20)\d\d$");

/// The day that `text` names. A weekday in front is ignored.
fn day(text: &str) -> Option<NaiveDate> {
    const FORMATS: [&str; 8] = [
        "%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%b %d %Y", "%d %b %Y", "%B %d %Y", "%d %B %Y",
        "%Y%m%d",
    ];
    let parse =
        |text: &str| FORMATS.iter().find_map(|format| NaiveDate::parse_from_str(text, format).ok());
    parse(text).or_else(|| parse(text.split_once(' ')?.1))
}

/// The moment that a whole cell or line names. Of a date that could be read in two ways, only the
/// time of day is used.
pub fn stamp(text: &str) -> Option<Stamp> {
    if let Some(time) = time_of_day(text) {
        return Some((Clock::TimeOfDay, time));
    } else if text.len() > 64 {
        return None;
    } else if !text.contains(':') {
        let [seconds, fraction] = EPOCH.groups(text)?;
        return Some((Clock::Utc, format!("{seconds}{fraction:0<9}").parse().ok()?));
    }
    let quick = text
        .split_once(' ')
        .and_then(|(date, time)| Some([date, time_of_day(time).map(|_| time)?, "", "", ""]));
    let [before, time, half, zone, after] = quick.or_else(|| TIME.groups(text))?;
    let time = match (time_of_day(time)?, half.bytes().next()) {
        (time, None) => time,
        (time, Some(half)) => {
            time % (Clock::DAY / 2) + Clock::DAY / 2 * Nanos::from(half | 0x20 == b'p')
        }
    };
    let date = format!("{before} {after}")
        .replace(',', " ")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let Some(day) = day(&date) else {
        let is_date = date.is_empty()
            || DAY_ORDER_UNKNOWN.groups::<0>(&date).or(FOREIGN_DATE.groups(&date)).is_some();
        return is_date.then_some((Clock::TimeOfDay, time));
    };
    let local = valid_time(day.and_hms_opt(0, 0, 0)?.and_utc().timestamp_nanos_opt()?)? + time;
    let offset = match zone {
        "Z" | "UTC" | "GMT" => Some(0),
        _ => format!("{:0<5}", zone.replace(':', ""))
            .parse::<Nanos>()
            .ok()
            .filter(|_| !zone.is_empty()),
    };
    Some(offset.map_or((Clock::Local, local), |hhmm| {
        (Clock::Utc, local - (hhmm / 100 * 60 + hhmm % 100) * 60 * SECOND)
    }))
}

/// The moment that a line names, if it holds nothing else but decoration or a label.
pub fn date_line(line: &str) -> Option<Stamp> {
    let text = line.trim_matches(|c: char| c.is_whitespace() || "=-#*[]\",;".contains(c));
    let label = text
        .split_once(": ")
        .filter(|(label, _)| label.bytes().all(|byte| byte.is_ascii_alphabetic()));
    stamp(label.map_or(text, |(_, rest)| rest.trim()))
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
            assert_eq!(date_line(text), Some((Clock::Utc, noon)), "{text}");
        }
        for text in
            ["Fri Dec 25 12:00:00 CET 2026", "2026/12/25 12:00:00.000", "25.12.2026 12:00:00"]
        {
            assert_eq!(date_line(text), Some((Clock::Local, noon)), "{text}");
        }
        for text in ["12:00:00", "01/02/2026 12:00:00", "Fr 25. Dez 12:00:00 CET 2026"] {
            assert_eq!(date_line(text), Some((Clock::TimeOfDay, Clock::DAY / 2)), "{text}");
        }
        assert_eq!(date_line("[12:00:00] step 3 done"), None);
    }
}
