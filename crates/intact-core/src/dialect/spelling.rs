//! Takes a type's spelling apart, for any dialect.

/// `TIMESTAMP (3) With Time Zone` has the words `timestamp with time zone` and the argument `3`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Spelling {
    /// Lower-case letters, digits and underscores, joined by single blanks.
    pub words: String,
    /// Each a number or a word, unless it is `quoted`.
    pub args: Vec<String>,
    pub quoted: bool,
}

impl Spelling {
    pub fn parse(text: &str) -> Option<Self> {
        let mut spelling = Self::default();
        let (before, after) = match text.split_once('(') {
            Some((before, rest)) => (before, spelling.read_args(rest)?),
            None => (text, ""),
        };
        let words: Vec<&str> = before.split_whitespace().chain(after.split_whitespace()).collect();
        spelling.words = words.join(" ").to_ascii_lowercase();
        (!words.is_empty() && words.iter().all(|word| is_word(word))).then_some(spelling)
    }

    /// Returns what follows the closing bracket.
    fn read_args<'a>(&mut self, mut text: &'a str) -> Option<&'a str> {
        self.quoted = text.trim_start().starts_with('\'');
        loop {
            let (arg, rest) = if self.quoted {
                read_string(text.trim_start().strip_prefix('\'')?)?
            } else {
                let (arg, rest) = text.split_at(text.find([',', ')'])?);
                let arg = arg.trim();
                (is_word(arg.strip_prefix('-').unwrap_or(arg)).then(|| arg.to_owned())?, rest)
            };
            self.args.push(arg);
            match rest.trim_start().split_at_checked(1)? {
                (",", rest) => text = rest,
                (")", rest) => return Some(rest),
                _ => return None,
            }
        }
    }

    /// The arguments, if all are numbers.
    pub fn numbers(&self) -> Option<Vec<i32>> {
        self.args.iter().map(|arg| arg.parse().ok().filter(|_| !self.quoted)).collect()
    }

    /// The arguments in brackets, or nothing. Not for quoted ones.
    pub fn brackets(&self) -> String {
        if self.args.is_empty() { String::new() } else { format!("({})", self.args.join(",")) }
    }
}

pub(super) fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Reads a string up to its closing quote, with the escapes that MySQL's catalog uses.
fn read_string(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        value.push(match chars.next()? {
            '\'' if chars.as_str().starts_with('\'') => chars.next()?,
            '\'' => return Some((value, chars.as_str())),
            '\\' => match chars.next()? {
                '0' => '\0',
                'n' => '\n',
                'r' => '\r',
                other => other,
            },
            other => other,
        });
    }
}

/// A size from `least` to `most`.
pub(super) fn sized(size: i32, least: u32, most: u32) -> Option<u32> {
    u32::try_from(size).ok().filter(|size| (least..=most).contains(size))
}

/// A spelling with brackets anywhere: `Interval Day (3) To Second` has the pattern `interval day(#) to second`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Shape {
    pub pattern: String,
    /// The number in the place of each `#`.
    pub sizes: Vec<i32>,
}

impl Shape {
    pub fn parse(text: &str) -> Option<Self> {
        let mut shape = Self::default();
        let spaced = text.replace('(', " ( ").replace(')', " ) ").replace(',', " , ").replace("- ", "-");
        for token in spaced.split_whitespace() {
            let size = token.parse::<i32>().ok();
            let is_mark = ["(", ")", ",", "*"].contains(&token);
            if !is_mark && size.is_none() && !is_word(token) {
                return None;
            }
            if !is_mark && !shape.pattern.is_empty() && !shape.pattern.ends_with(['(', ',']) {
                shape.pattern.push(' ');
            }
            shape.pattern += &size.map_or_else(|| token.to_ascii_lowercase(), |_| "#".to_owned());
            shape.sizes.extend(size);
        }
        Some(shape)
    }

    /// The pattern with its numbers.
    pub fn spelled(&self) -> String {
        let sizes = self.sizes.iter().map(i32::to_string).chain([String::new()]);
        self.pattern.split('#').zip(sizes).map(|(part, size)| format!("{part}{size}")).collect()
    }

    /// Respells the start of the pattern by the first of `synonyms` that has it.
    #[must_use]
    pub fn standard(mut self, synonyms: &[(&str, &str)]) -> Self {
        let respelled = synonyms.iter().find_map(|(synonym, standard)| {
            let rest = self.pattern.strip_prefix(synonym)?;
            (rest.is_empty() || rest.starts_with(['(', ' '])).then(|| format!("{standard}{rest}"))
        });
        self.pattern = respelled.unwrap_or(self.pattern);
        self
    }

    /// The words before the first bracket, and the rest.
    pub fn split(&self) -> (&str, &str) {
        self.pattern.split_at(self.pattern.find('(').unwrap_or(self.pattern.len()))
    }
}
