//! A culture's separators and names, from the GNU C library's locale data.

use std::fmt;
use std::str::FromStr;

use pure_rust_locales::{Locale, locale_match};

use crate::{Error, Result};

/// How numbers and dates are written in one language and country, such as `de-DE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Culture(Locale);

impl Default for Culture {
    fn default() -> Self {
        Self(Locale::en_US)
    }
}

impl FromStr for Culture {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let parts: Vec<&str> = name.trim().split(['-', '_']).collect();
        // A script may stand in between, as in `zh-Hans-CN`. A language alone is that of the country of its name.
        let (language, country) =
            (parts.first().unwrap_or(&"").to_lowercase(), parts.last().unwrap_or(&"").to_uppercase());
        let known = if ["EN", "INVARIANT"].contains(&&*country) {
            Ok(Locale::en_US)
        } else {
            format!("{language}_{country}").parse()
        };
        known.map(Self).map_err(|_| {
            Error::usage(format!("`{name}` is not a culture that Intact knows"))
                .with_help("give a language and a country, as in de-DE")
        })
    }
}

impl fmt::Display for Culture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_string().replace('_', "-"))
    }
}

impl Culture {
    pub(super) fn decimal_mark(self) -> &'static str {
        locale_match!(self.0 => LC_NUMERIC::DECIMAL_POINT)
    }

    pub(super) fn group_mark(self) -> &'static str {
        locale_match!(self.0 => LC_NUMERIC::THOUSANDS_SEP)
    }

    /// As in India, where only the last group of digits has three.
    pub(super) fn has_pairs(self) -> bool {
        locale_match!(self.0 => LC_NUMERIC::GROUPING).contains(&2)
    }

    pub(super) fn months(self, full: bool) -> &'static [&'static str] {
        if full { locale_match!(self.0 => LC_TIME::MON) } else { locale_match!(self.0 => LC_TIME::ABMON) }
    }

    /// From Sunday on.
    pub(super) fn weekdays(self, full: bool) -> &'static [&'static str] {
        if full { locale_match!(self.0 => LC_TIME::DAY) } else { locale_match!(self.0 => LC_TIME::ABDAY) }
    }

    pub(super) fn halves(self) -> &'static [&'static str] {
        let own = locale_match!(self.0 => LC_TIME::AM_PM);
        if own.iter().any(|half| half.is_empty()) { &["AM", "PM"] } else { own }
    }

    fn short_date(self) -> &'static str {
        match locale_match!(self.0 => LC_TIME::D_FMT) {
            "%F" => "%Y-%m-%d",
            own => own,
        }
    }

    pub(super) fn date_mark(self) -> char {
        let after_first = self.short_date().split_once(|c: char| c.is_ascii_alphabetic()).unwrap_or_default().1;
        after_first.chars().next().filter(|mark| "./-".contains(*mark)).unwrap_or('/')
    }

    pub(super) fn time_mark(self) -> char {
        if locale_match!(self.0 => LC_TIME::T_FMT).starts_with("%H.") { '.' } else { ':' }
    }

    /// The day, month and year in their order, as a format.
    pub(super) fn date_format(self) -> String {
        let part = |letter| match letter {
            'd' | 'e' => Some("d"),
            'm' | 'b' | 'B' => Some("M"),
            'y' | 'Y' => Some("yyyy"),
            _ => None,
        };
        self.short_date().chars().filter_map(part).collect::<Vec<_>>().join("/")
    }
}
