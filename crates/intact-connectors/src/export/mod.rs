//! A table's rows from an exported file, typed by the script that declares the table.

mod dates;
mod folder;
#[cfg(test)]
mod tests;
mod values;

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use intact_core::batch::Vector;
use intact_core::dialect::Engine;
use intact_core::domain::{Domain, TextDomain};
use intact_core::schema::{Column, Role, Table, TableName};
use intact_core::value::{self, Cell};
use intact_core::{Error, Result, nearest};

use crate::files::{Contents, Place};
use crate::source::{Outlet, Part, Reader};
use crate::text::{Field, Format, Records};
pub(crate) use folder::Folder;
use values::Parser;

const CHECK_FORMAT: &str = "check --delimiter, --row-terminator, --no-header and --encoding against the file;\n\
    no value of a bcp file may hold its delimiter or its row terminator";

#[derive(Clone)]
pub(crate) struct Export {
    pub path: Place,
    format: Format,
    /// With the columns that the run skips, which the file still has.
    declared: Table,
    engine: Engine,
}

/// Where a file has the columns that are read.
struct Layout {
    width: usize,
    /// For each column, its field; `None` for one whose values are in other columns.
    fields: Vec<Option<usize>>,
}

fn wrong_width(count: usize, width: usize) -> String {
    format!("the row has {count} field{}, and should have {width}", if count == 1 { "" } else { "s" })
}

fn is_stored(column: &Column) -> bool {
    !matches!(column.traits.role, Role::Object | Role::ColumnSet)
}

fn shown(bytes: &[u8]) -> String {
    value::show(&Domain::Text(TextDomain::varying(0)), Some(Cell::Bytes(bytes)))
}

impl Export {
    pub fn identity(&self) -> String {
        crate::files::spelled(self.path.stamp()) + &self.format.spelled()
    }

    /// For the plan, so that no file is read in a way that the user has not seen.
    pub fn describe(&self) -> String {
        let Format { quotes, header, delimiter, row_terminator, .. } = &self.format;
        let kind = match (quotes, header) {
            (true, true) => "CSV with a header".to_owned(),
            (true, false) => "CSV without a header".to_owned(),
            _ => format!("a bcp export with {row_terminator:?} after each row"),
        };
        format!("its file is read as {kind}, and {delimiter:?} between fields")
    }

    fn failed(&self, line: u64, message: impl std::fmt::Display) -> Error {
        Error::failed(format!("{}, line {line}: {message}", self.path.display()))
    }

    fn open(&self) -> Result<Records<Box<dyn Contents>>> {
        let file = self.path.open().map_err(|error| Error::failed(error).context(self.path.display()))?;
        Ok(Records::new(file, &self.format))
    }

    /// Finds what is wrong with the header before anything is created.
    pub fn check(&self, table: &Table) -> Result<()> {
        self.layout(&mut self.open()?, table).map(drop)
    }

    fn layout(&self, records: &mut Records<impl Read>, table: &Table) -> Result<Layout> {
        let stored = || self.declared.columns.iter().filter(|column| is_stored(column));
        let mut names: Vec<&str> = stored().map(|column| column.name.as_str()).collect();
        let has_set = self.declared.columns.iter().any(|column| column.traits.role == Role::ColumnSet);
        if has_set && !self.format.header && stored().filter(|column| column.traits.sparse).count() == 1 {
            let unclear = "without a header, its column set cannot be told from its one sparse column";
            return Err(Error::usage(self.failed(1, unclear))
                .with_help("export the sparse column by name, as CSV with a header"));
        }
        if self.format.header {
            names = self
                .header(records)
                .map_err(|error| Error::usage(&error).with_help(error.help().unwrap_or(CHECK_FORMAT)))?;
        }
        let positions: HashMap<&str, usize> = names.iter().enumerate().map(|(field, name)| (*name, field)).collect();
        let field = |column: &Column| match positions.get(column.name.as_str()) {
            None if is_stored(column) => {
                Err(Error::usage(self.failed(1, format!("the header has no column {}", column.name)))
                    .with_help("export it too, or leave it out with --skip-column"))
            }
            field => Ok(field.copied().filter(|_| is_stored(column))),
        };
        Ok(Layout { width: names.len(), fields: table.columns.iter().map(field).collect::<Result<_>>()? })
    }

    /// The declared name of the column in each field.
    fn header(&self, records: &mut Records<impl Read>) -> Result<Vec<&str>> {
        if !records.next(0).map_err(|message| self.failed(records.line, message))? {
            return Err(self.failed(1, "the file is empty, without even a header").with_help("export the table again"));
        }
        let declared = || self.declared.columns.iter().map(|column| column.name.as_str());
        let mut unused: HashMap<String, &str> = declared().map(|name| (name.to_lowercase(), name)).collect();
        unused.extend(declared().map(|name| (name.to_owned(), name)));
        let mut seen = std::collections::HashSet::new();
        let column = |field| {
            let written = String::from_utf8_lossy(records.bytes(field));
            let found = [&*written, written.trim(), &written.trim().to_lowercase()]
                .into_iter()
                .find_map(|name| unused.get(name).copied());
            let fault = |what| self.failed(records.line, format!("the header {what}"));
            match found {
                Some(name) if seen.insert(name) => Ok(name),
                Some(name) => Err(fault(format!("has the column {name} twice")).with_help("export each column once")),
                None => {
                    let error = fault(format!(
                        "has {}, which is no column of {}",
                        shown(written.as_bytes()),
                        self.declared.name
                    ));
                    let other = [";", "\t", "|", ","]
                        .into_iter()
                        .find(|mark| records.fields.len() == 1 && written.contains(mark));
                    let help = other.map(|mark| {
                        format!("if that is what stands between fields, add --delimiter '{}'", mark.escape_default())
                    });
                    let help =
                        help.or_else(|| nearest(&written, declared()).map(|near| format!("did you mean `{near}`?")));
                    Err(error.with_help(
                        help.as_deref().unwrap_or("the first row must name the table's columns, and no others"),
                    ))
                }
            }
        };
        records.fields.iter().map(column).collect()
    }

    fn read(&self, records: &mut Records<impl Read>, table: &Table, out: &mut Outlet<'_>) -> Result<()> {
        let layout = self.layout(records, table)?;
        let conversion = |column: &Column| {
            values::conversion(&column.ty.domain)
                .ok_or_else(|| Error::failed(format!("{} cannot be read from text", column.ty.name)))
        };
        let conversions = table.columns.iter().map(conversion).collect::<Result<Vec<_>>>()?;
        let mut parsers: Vec<Parser<'_>> = table
            .columns
            .iter()
            .zip(&conversions)
            .map(|(column, conversion)| Parser::new(&column.ty, self.engine, conversion))
            .collect();
        let mut is_first = true;
        while records
            .next(layout.width)
            .map_err(|message| self.failed(records.line, message).with_help(CHECK_FORMAT))?
        {
            if records.fields.len() != layout.width {
                return Err(self
                    .failed(records.line, wrong_width(records.fields.len(), layout.width))
                    .with_help(CHECK_FORMAT));
            }
            self.check_guess(records, std::mem::take(&mut is_first))?;
            let mut bytes = 0;
            for (index, (parser, values)) in parsers.iter_mut().zip(&mut out.batch.columns).enumerate() {
                let Some(field) = layout.fields[index].map(|field| &records.fields[field]) else {
                    values.push_null();
                    continue;
                };
                bytes += records.bytes(field).len();
                self.push(records, field, &table.columns[index], parser, values)
                    .map_err(|(reason, help)| self.misfit(records, &layout, table, index, &reason).with_help(help))?;
            }
            out.added(1, bytes)?;
        }
        Ok(())
    }

    /// Stops at a row that is no data, or that shows the file to be of the other kind.
    fn check_guess(&self, records: &Records<impl Read>, is_first: bool) -> Result<()> {
        let mut fields = records.fields.iter().map(|field| records.bytes(field));
        let is_name = |field: &[u8]| {
            self.declared.columns.iter().any(|column| field.eq_ignore_ascii_case(column.name.as_bytes()))
        };
        let is_rule = |field: &[u8]| !field.is_empty() && field.iter().all(|byte| *byte == b'-');
        let (message, help) = if self.format.may_be_csv && fields.clone().any(|field| matches!(field, [b'"', ..])) {
            (
                "a field starts with a quote",
                "choose --data-format csv to take quotes off, or --data-format bcp to keep them",
            )
        } else if is_first && !self.format.header && self.format.may_have_header && fields.clone().all(is_name) {
            (
                "the first row holds the columns' names",
                "choose --data-format csv, or to keep the row --data-format bcp --no-header",
            )
        } else if is_first
            && self.format.header
            && records.fields.iter().all(|field| !field.quoted)
            && fields.all(is_rule)
        {
            ("the row is the line that a client draws under its header", "remove it, or put its fields in quotes")
        } else {
            return Ok(());
        };
        Err(self.failed(records.line, message).with_help(help))
    }

    /// Adds one field's value, or says what is wrong with it and what to do.
    fn push(
        &self,
        records: &Records<impl Read>,
        field: &Field,
        column: &Column,
        parser: &mut Parser<'_>,
        out: &mut Vector,
    ) -> Result<(), (String, &'static str)> {
        const MEND: &str = "mend the value in the file, or the column's type in the script";
        let mut bytes = records.bytes(field);
        let marked = self.format.null.as_ref().map_or(bytes.is_empty(), |null| bytes == null.as_bytes());
        let mut is_null = (marked && !field.quoted) || (bytes.is_empty() && !parser.has_empty());
        // bcp writes an empty value as one NUL, to tell it from NULL.
        if !self.format.quotes && bytes == b"\0" {
            (bytes, is_null) = (b"", false);
        }
        match simdutf8::basic::from_utf8(bytes) {
            _ if is_null && column.nullable => out.push_null(),
            _ if is_null => return Err(("it stands for NULL, and the column is NOT NULL".to_owned(), MEND)),
            Ok(text) => {
                let help =
                    if ["NULL", "\\N"].contains(&text) { "if that stands for NULL, say so with --null" } else { MEND };
                parser.push(text, out).map_err(|reason| (reason, help))?;
            }
            // Such a column can hold half of a surrogate pair, which the plan deals with.
            Err(_)
                if records.input.decoder.is_utf16()
                    && matches!(&column.ty.domain, Domain::Text(text) if text.ill_formed) =>
            {
                parser
                    .push(&String::from_utf8_lossy(bytes), &mut Vector::new(out.layout()))
                    .map_err(|reason| (reason, MEND))?;
                out.push_text(bytes);
            }
            Err(_) => {
                return Err((
                    format!("it is not {} text", records.input.decoder.name()),
                    "name the file's encoding, as in --encoding windows-1252",
                ));
            }
        }
        Ok(())
    }

    fn misfit(
        &self,
        records: &Records<impl Read>,
        layout: &Layout,
        table: &Table,
        index: usize,
        reason: &str,
    ) -> Error {
        let value = |index: usize| {
            let text =
                layout.fields[index].map(|field| shown(records.bytes(&records.fields[field]))).unwrap_or_default();
            let is_text = matches!(table.columns[index].ty.domain, Domain::Text(_));
            text.strip_prefix('\'')
                .and_then(|text| text.strip_suffix('\''))
                .filter(|_| !is_text)
                .unwrap_or(&text)
                .to_owned()
        };
        let in_key = table.columns.iter().enumerate().filter(|(_, column)| table.key.contains(&column.name));
        let key: Vec<String> = in_key.map(|(index, column)| format!("{} = {}", column.name, value(index))).collect();
        let key = if key.is_empty() { String::new() } else { format!("\n  key:    {}", key.join(", ")) };
        let (column, value) = (&table.columns[index].name, value(index));
        self.failed(
            records.line,
            format!("{reason}\n  table:  {}\n  column: {column}{key}\n  value:  {value}", table.name),
        )
    }
}

pub(crate) struct ExportReader(pub Arc<HashMap<TableName, Export>>);

impl Reader for ExportReader {
    fn read(&mut self, table: &Table, _part: Part<'_>, out: &mut Outlet<'_>) -> Result<()> {
        let export = self.0.get(&table.name).ok_or_else(|| Error::failed("it has no file"))?;
        out.start_file(&crate::files::file_name(&export.path))?;
        export.read(&mut export.open()?, table, out)
    }
}
