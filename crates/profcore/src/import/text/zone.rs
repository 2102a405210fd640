//! The time zone in which a text log's local times were written.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use super::lines::pattern;
use super::timestamps::SECOND;
use crate::model::Nanos;

pattern!(OFFSET = r"(?i)^(?:(?:UTC|GMT)?(?:([+-])([01]?\d)(?::?([0-5]\d))?)?|Z)$");

/// A time zone from the system's database, or a fixed offset from UTC.
///
/// Its methods take a moment as the time since 1970. A log that gives none, or none after 1970,
/// is taken to be from now.
#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

impl Zone {
    /// This machine's zone.
    pub fn system() -> Self {
        Self(TimeZone::system())
    }

    /// The zone called "Europe/Berlin", "UTC" or "+02:00".
    pub fn named(name: &str) -> Option<Self> {
        let Some([sign, hours, minutes]) = OFFSET.groups(name) else {
            return TimeZone::get(name)
                .ok()
                .filter(|zone| zone.iana_name() == Some(name))
                .map(Self);
        };
        let [hours, minutes] = [hours, minutes].map(|digits| digits.parse::<i32>().unwrap_or(0));
        let offset = Offset::from_seconds(hours * 3600 + minutes * 60).ok()?;
        Some(Self(TimeZone::fixed(if sign == "-" { -offset } else { offset })))
    }

    /// How far the zone was ahead of UTC at a moment.
    pub fn offset(&self, at: Option<Nanos>) -> Nanos {
        i64::from(self.seconds_ahead(at)) * SECOND
    }

    /// [`Self::offset`] as [`Self::named`] takes it.
    pub fn offset_name(&self, at: Option<Nanos>) -> String {
        let minutes = self.seconds_ahead(at) / 60;
        let sign = if minutes < 0 { '-' } else { '+' };
        format!("{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60)
    }

    fn seconds_ahead(&self, at: Option<Nanos>) -> i32 {
        let at = at
            .filter(|&at| at > Nanos::ZERO)
            .and_then(|at| Timestamp::from_second(at.0 / SECOND.0).ok());
        self.0.to_offset(at.unwrap_or_else(Timestamp::now)).seconds()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offset_is_read_in_its_usual_forms() {
        for (name, offset) in [
            ("utc", "+00:00"),
            ("Z", "+00:00"),
            ("+2", "+02:00"),
            ("GMT+0530", "+05:30"),
            ("UTC-00:30", "-00:30"),
        ] {
            assert_eq!(Zone::named(name).unwrap().offset_name(None), offset, "{name}");
        }
    }

    #[test]
    fn named_zone_follows_summer_time() {
        let berlin = Zone::named("Europe/Berlin").unwrap();
        let (july, december) = (1_783_000_000 * SECOND, 1_798_200_000 * SECOND);
        assert_eq!(berlin.offset(Some(july)), 7200 * SECOND);
        assert_eq!(berlin.offset(Some(december)), 3600 * SECOND);
    }

    #[test]
    fn other_names_are_no_zone() {
        for name in ["Mars/Olympus", "Europe", "+25:00", "+02:60", "Etc/Unknown"] {
            assert!(Zone::named(name).is_none(), "{name}");
        }
    }
}
