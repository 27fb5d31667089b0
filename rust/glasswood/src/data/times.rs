//! Dates and times, as people read them.

use chrono::{DateTime, NaiveTime, TimeDelta};

use super::column::{Category, Quantity};

pub(crate) const DAY: f64 = 86_400.0;

/// Whole seconds and the fraction convert apart, so one instant gives one float in any unit.
#[inline]
pub(crate) fn seconds_of<const PER_SECOND: i64>(ticks: i64) -> f64 {
    (ticks / PER_SECOND) as f64 + (ticks % PER_SECOND) as f64 / PER_SECOND as f64
}

impl Quantity {
    /// A threshold as text that divides the values as it does.
    ///
    /// ```
    /// use glasswood::Quantity;
    ///
    /// assert_eq!(Quantity::Date.format_threshold(43_200.0), "1970-01-02");
    /// assert_eq!(Quantity::Datetime.format_threshold(-0.5), "1969-12-31T23:59:59.500Z");
    /// assert_eq!(Quantity::Duration.format_threshold(180_000.0), "2 days 02:00:00");
    /// ```
    pub fn format_threshold(self, threshold: f64) -> String {
        self.format_time(threshold).unwrap_or_else(|| format!("{threshold:?}"))
    }

    /// A value as a category. A time is named by its text, and a midnight by its day.
    pub(super) fn category(self, value: f64) -> Option<Category> {
        match self {
            _ if value.is_nan() => None,
            Quantity::Number => Category::from_number(value),
            Quantity::Datetime if value % DAY == 0.0 => Quantity::Date.category(value),
            Quantity::Date => {
                Some(Category::Text(self.format_threshold((value / DAY).floor() * DAY)))
            }
            _ => Some(Category::Text(self.format_threshold(value))),
        }
    }

    /// `None` for a plain number, and past the calendar's ends.
    fn format_time(self, seconds: f64) -> Option<String> {
        let seconds = if self == Quantity::Date { (seconds / DAY).ceil() * DAY } else { seconds };
        let whole = seconds.floor();
        let rounded = [1e3, 1e6].map(|unit| ((seconds - whole) * unit).round() / unit);
        let nanoseconds = match rounded.into_iter().find(|fraction| whole + fraction == seconds) {
            Some(fraction) => (fraction * 1e9).round(),
            None => ((seconds - whole) * 1e9).ceil(),
        };
        let instant = DateTime::from_timestamp(whole as i64, 0)?
            .checked_add_signed(TimeDelta::nanoseconds(nanoseconds as i64))?;
        let (days, clock): (_, NaiveTime) =
            (instant.timestamp().div_euclid(DAY as i64), instant.time());
        match self {
            Quantity::Number => None,
            Quantity::Date => Some(instant.date_naive().to_string()),
            Quantity::Datetime => Some(format!("{instant:?}")),
            Quantity::Duration => {
                Some(format!("{days} days {}{clock}", if days < 0 { "+" } else { "" }))
            }
            Quantity::Time => (days == 0).then(|| clock.to_string()),
        }
    }
}
