//! How a text file is written: what the user says, what a script says, and what follows from those.

use std::path::{Path, PathBuf};

use intact_core::notation::Notation;
use intact_core::script::ExportFormat;
use intact_core::selector::Selector;
use intact_core::{Error, Result};
use serde::Deserialize;

use crate::encoding::Encoding;

/// The two kinds of exported file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DataFormat {
    /// Fields may be in double quotes, and a header names them.
    Csv,
    /// `bcp`'s character format: no quotes and no header, and the fields in the table's order.
    Bcp,
}

/// What a row of a CSV file is that has nothing in any field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EmptyRows {
    /// No row.
    Skip,
    /// A row of NULLs.
    Keep,
}

/// How the files that are written to a folder are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Compression {
    /// Into `.gz` files.
    Gzip,
    /// Into `.zst` files.
    Zstd,
}

intact_core::parse_by_name!(DataFormat, EmptyRows, Compression);

/// How text files are written. What is not set follows from the script, or from the file's extension.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TextFormat {
    /// For one table: its file, within the folder.
    pub file: Option<String>,
    /// The kind of file.
    pub format: Option<DataFormat>,
    /// A name such as `utf-16le`, or a code page's number.
    pub encoding: Option<String>,
    /// What stands between two fields. `\t`, `\n`, `\r`, `\0` and `0x09` are read as `bcp` reads them.
    pub delimiter: Option<String>,
    /// What ends a row, written as the delimiter is.
    pub row_terminator: Option<String>,
    /// The text that stands for NULL, in place of an empty field.
    pub null: Option<String>,
    /// Whether the first row names the columns.
    pub header: Option<bool>,
    /// The lines that are left out before the first row or the header.
    pub skip_lines: Option<u64>,
    /// The character that may stand before a quote, or before itself, within quotes.
    pub escape: Option<char>,
    /// What a row with nothing in it is.
    pub empty_rows: Option<EmptyRows>,
    /// How numbers and dates are written, as in `de-DE`.
    pub culture: Option<String>,
    /// .NET formats for dates and timestamps, each tried in turn.
    pub date_formats: Vec<String>,
    /// For a target folder: how its files are compressed.
    pub compression: Option<Compression>,
    /// For a CSV target: whether text that a spreadsheet would run gets a `'` before it.
    pub spreadsheet: Option<bool>,
}

/// The folder of a script's exported files, and how they are written.
#[derive(Clone, Debug, Default)]
pub struct Exports {
    pub folder: PathBuf,
    pub format: TextFormat,
    /// Each wins over `format`, and over those before it.
    pub tables: Vec<(Selector, TextFormat)>,
}

impl TextFormat {
    /// Lays `other` over these settings.
    pub fn merge(&mut self, other: Self) {
        self.file = other.file.or(self.file.take());
        self.format = other.format.or(self.format);
        self.encoding = other.encoding.or(self.encoding.take());
        self.delimiter = other.delimiter.or(self.delimiter.take());
        self.row_terminator = other.row_terminator.or(self.row_terminator.take());
        self.null = other.null.or(self.null.take());
        self.header = other.header.or(self.header);
        self.skip_lines = other.skip_lines.or(self.skip_lines);
        self.escape = other.escape.or(self.escape);
        self.empty_rows = other.empty_rows.or(self.empty_rows);
        self.culture = other.culture.or(self.culture.take());
        self.compression = other.compression.or(self.compression);
        self.spreadsheet = other.spreadsheet.or(self.spreadsheet);
        if !other.date_formats.is_empty() {
            self.date_formats = other.date_formats;
        }
    }

    #[doc(hidden)]
    pub fn notation(&self) -> Result<Notation> {
        let culture = self.culture.as_deref().map(str::parse).transpose()?;
        Ok(Notation { culture, dates: self.date_formats.clone(), ..Notation::default() })
    }

    /// How to read the files that were written with these settings. Formatted values stay the text that they are.
    #[doc(hidden)]
    #[must_use]
    pub fn as_written(&self) -> Self {
        Self { culture: None, date_formats: Vec::new(), empty_rows: Some(EmptyRows::Keep), ..self.clone() }
    }

    /// For a CSV or JSON file that no script describes.
    pub(super) fn for_file(&self, path: &Path) -> Result<Format> {
        if self.format == Some(DataFormat::Bcp) || self.file.is_some() {
            return Err(Error::usage("`bcp` files, and a table's `file`, are for a source that is a script")
                .with_help("give the script as the source, with its --dialect"));
        }
        Self { format: Some(DataFormat::Csv), ..self.clone() }.settle(path)
    }

    /// The option that cannot be followed, if there is one.
    pub(crate) fn of_bulk_insert(statement: &ExportFormat) -> Result<Self, String> {
        let option = |name: &str| statement.options.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone());
        let is = |name, value: &str| option(name).is_some_and(|own| own.eq_ignore_ascii_case(value));
        let code_page = option("codepage").filter(|page| page.parse::<u16>().is_ok());
        let unfollowed = |(name, value): &&(String, String)| match name.as_str() {
            "firstrow" => !["1", "2"].contains(&value.as_str()),
            "fieldquote" => value != "\"",
            "datafiletype" => value.to_lowercase().contains("native"),
            other => other == "formatfile",
        };
        if let Some((name, _)) = statement.options.iter().find(unfollowed) {
            return Err(name.to_uppercase());
        }
        Ok(Self {
            format: Some(if is("format", "csv") { DataFormat::Csv } else { DataFormat::Bcp }),
            encoding: is("datafiletype", "widechar").then(|| "utf-16le".to_owned()).or(code_page),
            delimiter: option("fieldterminator").or((!is("format", "csv")).then(|| "\t".to_owned())),
            // A checkout may have changed the file's line ends since the script was written.
            row_terminator: option("rowterminator")
                .map(|end| if end.eq_ignore_ascii_case("0x0a") { "\\n".to_owned() } else { end }),
            header: Some(is("firstrow", "2")),
            ..Self::default()
        })
    }

    pub(crate) fn settle(&self, path: &Path) -> Result<Format> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let end = self.row_terminator.as_deref().unwrap_or("\n");
        let ends_line = ["\n", "\r\n"].contains(&unescape(end)?.as_str());
        let is_csv = self.header.unwrap_or(["csv", "tsv"].contains(&extension.as_str()));
        let kind = self.format.unwrap_or(if is_csv && ends_line { DataFormat::Csv } else { DataFormat::Bcp });
        let usual = if extension == "csv" || (kind == DataFormat::Csv && extension != "tsv") { "," } else { "\t" };
        let delimiter = unescape(self.delimiter.as_deref().unwrap_or(usual))?;
        let format = Format {
            quotes: kind == DataFormat::Csv,
            header: self.header.unwrap_or(kind == DataFormat::Csv),
            encoding: self.encoding.as_deref().map(str::parse).transpose()?.unwrap_or_default(),
            may_be_csv: self.format.is_none()
                && kind == DataFormat::Bcp
                && ends_line
                && extension != "bcp"
                && [",", ";"].contains(&delimiter.as_str()),
            may_have_header: self.format.is_none() || self.header.is_none(),
            delimiter,
            is_delimiter_given: self.delimiter.is_some(),
            skip_lines: self.skip_lines.unwrap_or(0),
            escape: u8::try_from(self.escape.unwrap_or('"'))
                .ok()
                .filter(u8::is_ascii_punctuation)
                .ok_or_else(|| Error::usage("the escape is a mark such as \\"))?,
            empty_rows: self.empty_rows,
            row_terminator: unescape(end)?,
            any_line_end: !end.starts_with("0x"),
            null: self.null.clone().filter(|null| !null.is_empty()),
        };
        if format.quotes && (format.delimiter.contains(['"', '\n', '\r']) || !ends_line) {
            return Err(Error::usage("in CSV a row ends with its line, and the delimiter has no quote or line end")
                .with_help("for other terminators, choose --data-format bcp"));
        }
        Ok(format)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Format {
    pub quotes: bool,
    pub header: bool,
    /// What is not so may only have been left unsaid, so signs of it stop the run.
    pub may_be_csv: bool,
    pub may_have_header: bool,
    pub encoding: Encoding,
    pub delimiter: String,
    pub is_delimiter_given: bool,
    pub skip_lines: u64,
    pub escape: u8,
    pub empty_rows: Option<EmptyRows>,
    pub row_terminator: String,
    /// A line feed in the row terminator also stands for CR LF, as it does for `bcp` on Windows.
    pub any_line_end: bool,
    pub null: Option<String>,
}

impl Format {
    /// What decides how a file is read, as the same text in every release.
    pub fn spelled(&self) -> String {
        let Self {
            quotes,
            header,
            encoding,
            delimiter,
            skip_lines,
            escape,
            empty_rows,
            row_terminator,
            null: for_null,
            ..
        } = self;
        let encoding = match encoding {
            Encoding::Web(encoding) => encoding.name().to_owned(),
            Encoding::Oem(page) => page.to_string(),
        };
        let keeps_empty = empty_rows.map(|rows| rows == EmptyRows::Keep);
        serde_json::json!([
            quotes,
            header,
            encoding,
            delimiter,
            skip_lines,
            escape,
            keeps_empty,
            row_terminator,
            for_null
        ])
        .to_string()
    }
}

fn unescape(text: &str) -> Result<String> {
    let from_hex = text.strip_prefix("0x").and_then(|digits| String::from_utf8(hex::decode(digits).ok()?).ok());
    let escapes = [("\\t", "\t"), ("\\n", "\n"), ("\\r", "\r"), ("\\0", "\0")];
    let plain = |part: &str| escapes.iter().fold(part.to_owned(), |part, (escape, meant)| part.replace(escape, meant));
    let meant = match from_hex {
        Some(meant) => meant,
        None if text == "tab" => "\t".to_owned(),
        None => text.split("\\\\").map(plain).collect::<Vec<_>>().join("\\"),
    };
    if meant.is_empty() { Err(Error::usage("a delimiter or a row terminator cannot be empty")) } else { Ok(meant) }
}
