//! Paths into JSON: `$.a[0].b`, `$['a'][0]['b']`, and the same without `$` for an element of the array that is applied.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

const MAX_STEPS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Member(String),
    Index(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonPath {
    /// It starts at the record, and not at an element.
    pub is_rooted: bool,
    pub steps: Vec<Step>,
}

impl JsonPath {
    /// The path of an array, which people also write as that of all its elements.
    pub fn of_array(text: &str) -> Result<Self> {
        text.strip_suffix("[*]").unwrap_or(text).parse()
    }

    /// Its members' names, if it has no index.
    pub fn members(&self) -> Option<Vec<String>> {
        self.steps.iter().map(|step| if let Step::Member(name) = step { Some(name.clone()) } else { None }).collect()
    }
}

/// The step in the brackets that have just opened, and what follows them.
fn bracketed(text: &str) -> Result<(Step, &str), &'static str> {
    const UNCLOSED: &str = "a bracket or a quote is never closed";
    let Some(quote) = text.chars().next().filter(|quote| ['\'', '"'].contains(quote)) else {
        let (index, rest) = text.split_once(']').ok_or(UNCLOSED)?;
        return Ok((
            Step::Index(index.trim().parse().map_err(|_| "brackets hold a number from 0, or a name in quotes")?),
            rest,
        ));
    };
    let (mut name, mut letters) = (String::new(), text[1..].chars());
    loop {
        match letters.next().ok_or(UNCLOSED)? {
            '\\' => name.push(letters.next().ok_or(UNCLOSED)?),
            end if end == quote && letters.as_str().starts_with(']') => {
                return Ok((Step::Member(name), &letters.as_str()[1..]));
            }
            other => name.push(other),
        }
    }
}

fn steps(mut rest: &str, is_rooted: bool) -> Result<Vec<Step>, &'static str> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let dotted = rest.strip_prefix('.');
        let step;
        (step, rest) = match dotted.unwrap_or(rest) {
            _ if steps.len() == MAX_STEPS => return Err("it has more than 64 steps"),
            text if let Some(inside) = text.strip_prefix('[') => bracketed(inside)?,
            _ if dotted.is_none() && (is_rooted || !steps.is_empty()) => {
                return Err("a dot or a bracket must come before a name");
            }
            text => match text.split_at(text.find(['.', '[']).unwrap_or(text.len())) {
                ("" | "*", _) => return Err("it must name each member, with no wildcard"),
                (name, rest) => (Step::Member(name.to_owned()), rest),
            },
        };
        steps.push(step);
    }
    Ok(steps)
}

impl FromStr for JsonPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // A member may be called `$id`.
        let rooted = text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        let steps = steps(rooted.unwrap_or(text), rooted.is_some()).map_err(|why| {
            Error::usage(format!("`{text}` is not a JSON path: {why}"))
                .with_help("write it as $.order.lines[0].sku or $['a b']")
        })?;
        Ok(Self { is_rooted: rooted.is_some(), steps })
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_rooted { "$" } else { "" })?;
        self.steps.iter().try_for_each(|step| match step {
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Member(name) => write!(f, "['{}']", name.replace('\\', "\\\\").replace('\'', "\\'")),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn both_spellings_are_one_path() {
        for (text, full) in [
            ("$.a[0].b", "$['a'][0]['b']"),
            ("$[\"a.b\"].['it's']", "$['a.b']['it\\'s']"),
            ("location.type", "['location']['type']"),
            ("$id", "['$id']"),
            ("$", "$"),
        ] {
            assert_eq!(text.parse::<JsonPath>().unwrap().to_string(), full);
        }
        for bad in ["$..a", "$.a[*]", "$.*", "$['a'", "$[0]a", "a.", "$[-1]", &"[0]".repeat(65)] {
            assert!(bad.parse::<JsonPath>().is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_is_turned_down_or_reads_back_from_its_full_form(text in r#"\$?(\['|'\]|\[1\]|[.\[\]'"\\$*a é語0]){0,12}"#) {
            if let Ok(path) = text.parse::<JsonPath>() {
                prop_assert_eq!(path.to_string().parse::<JsonPath>().unwrap(), path);
            }
        }
    }
}
