//! From the driver's raw values to a batch. None of its text or number helpers is used, since those lose things.

use std::borrow::Cow;

use intact_core::batch::{Batch, Layout, Vector};
use intact_core::convert::Risk;
use intact_core::domain::Domain;
use intact_core::value::calendar::{DAY, MILLISECOND, MINUTE, Style};
use intact_core::value::{self, Cell, hierarchy, number, variant, zoned};
use mssql_tds::datatypes::column_values::{
    SqlDate, SqlDateTime, SqlDateTime2, SqlDateTimeOffset, SqlMoney, SqlSmallDateTime, SqlSmallMoney, SqlTime, SqlXml,
};
use mssql_tds::datatypes::decoder::DecimalParts;
use mssql_tds::datatypes::row_writer::RowWriter;
use mssql_tds::datatypes::sql_json::SqlJson;
use mssql_tds::datatypes::sql_string::EncodingType;
use mssql_tds::datatypes::sql_vector::SqlVector;
use mssql_tds::datatypes::sqldatatypes::TdsDataType;
use mssql_tds::token::tokens::SqlCollation;

use super::code_page;
use super::encode::{DAYS_FROM_1, DAYS_FROM_1900, Field};

pub(super) struct Decoder<'a> {
    pub batch: Batch,
    /// For each column of the result, its place in the batch and its domain; `None` if it is skipped.
    pub columns: Vec<Option<(usize, &'a Domain)>>,
    /// The variable-length bytes since this was last taken.
    pub bytes: usize,
    /// The first column of the result in which the server sent something that is not of its type.
    pub wrong: Option<usize>,
    /// The driver drops the collation of a variant's Unicode text, so that gets the database's.
    collation: SqlCollation,
    /// The base type of the variant that comes next.
    base: Option<TdsDataType>,
    scratch: Vec<u8>,
}

/// The driver's field is named for nanoseconds, and counts hundreds of them.
fn nanos(time: &SqlTime) -> i128 {
    i128::from(time.time_nanoseconds) * 100
}

fn moment(value: &SqlDateTime2) -> i128 {
    (i128::from(value.days) - DAYS_FROM_1) * DAY + nanos(&value.time)
}

/// Adds text, and marks it as flawed if it has bytes that stand for no character.
fn push_text(bytes: &[u8], encoding: &EncodingType, out: &mut Vector) -> Option<()> {
    match encoding {
        EncodingType::Utf16 => push_utf16(bytes, out),
        EncodingType::Utf8 => out.push_text(bytes),
        _ if bytes.is_ascii() => out.push_bytes(bytes),
        EncodingType::LcidBased(collation) => {
            let (text, malformed) = code_page::of(*collation)?.decode_without_bom_handling(bytes);
            out.push_bytes(text.as_bytes());
            if malformed {
                out.flag_last(Risk::IllFormed, value::hex_text(bytes));
            }
        }
        _ => return None,
    }
    Some(())
}

fn push_utf16(bytes: &[u8], out: &mut Vector) {
    let (pairs, _) = bytes.as_chunks::<2>();
    if pairs.iter().fold(0, |any, [low, high]| any | (low & 0x80) | high) == 0 {
        return out.push_with(|out| out.extend(pairs.iter().map(|[low, _]| *low)));
    }
    let units = || pairs.iter().map(|pair| u16::from_le_bytes(*pair));
    let write = |out: &mut Vec<u8>| {
        for character in char::decode_utf16(units()) {
            match character.map_err(|half| half.unpaired_surrogate().to_be_bytes()) {
                Ok(character) => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
                Err([high, low]) => out.extend([0xed, 0x80 | (high & 0x0f) << 2 | low >> 6, 0x80 | low & 0x3f]),
            }
        }
    };
    if char::decode_utf16(units()).all(|character| character.is_ok()) {
        return out.push_with(write);
    }
    let shown = char::decode_utf16(units()).map(|character| match character {
        Ok(character) => character.escape_debug().to_string(),
        Err(half) => format!("\\u{{{:x}}}", half.unpaired_surrogate()),
    });
    let mut kept = Vec::new();
    write(&mut kept);
    out.push_unpaired(
        &String::from_utf16_lossy(&units().collect::<Vec<_>>()),
        format!("'{}'", shown.collect::<String>()),
        kept,
    );
}

impl<'a> Decoder<'a> {
    pub fn new(batch: Batch, columns: Vec<Option<(usize, &'a Domain)>>, collation: SqlCollation) -> Self {
        Self { batch, columns, bytes: 0, wrong: None, collation, base: None, scratch: Vec::new() }
    }

    /// `push` gives `None` if the value is not of the column's domain.
    #[inline]
    fn with(&mut self, column: usize, push: impl FnOnce(&Domain, &mut Vector) -> Option<()>) {
        if let Some(Some((place, domain))) = self.columns.get(column)
            && push(domain, &mut self.batch.columns[*place]).is_none()
        {
            self.wrong.get_or_insert(column);
        }
    }

    #[inline]
    fn put(&mut self, column: usize, field: Field, cell: Cell<'_>) {
        if let Some(base) = self.base.take() {
            return self.put_variant(column, base, field, cell);
        }
        self.with(column, |domain, out| {
            let own_scale = || domain.scaled().map(|scaled| scaled.scale);
            match (field, cell, out.layout()) {
                (Field::Decimal { scale, .. }, Cell::Int(value), _) => {
                    // A computed value may come with fewer decimals than its column declares.
                    out.push_int(value.checked_mul(10i128.pow(own_scale()?.checked_sub(scale.into())?))?);
                }
                (_, Cell::Int(value), Layout::Int) => out.push_int(value),
                (_, Cell::Float(value), Layout::Float) => out.push_float(value),
                (_, Cell::Bytes(bytes), _) if *domain == Domain::Hierarchy => {
                    out.push_with(|path| hierarchy::decode(bytes, path))?
                }
                (_, Cell::Bytes(bytes), Layout::Bytes) => out.push_bytes(bytes),
                _ => return None,
            }
            Some(())
        });
    }

    #[cold]
    fn put_variant(&mut self, column: usize, base: TdsDataType, field: Field, cell: Cell<'_>) {
        let properties = match (field, cell) {
            (Field::Time { scale } | Field::DateTime2 { scale } | Field::Offset { scale }, _) => vec![scale],
            (Field::Decimal { precision, scale }, _) => vec![precision, scale],
            (Field::Bytes, Cell::Bytes(bytes)) => declared_length(base, bytes).to_vec(),
            _ => Vec::new(),
        };
        let (mut typed, mut text) = (variant_head(base, &properties), Vec::new());
        let written = field.write_body(cell, &mut typed).ok();
        value::write_text(&field.domain(), cell, Style::Iso, &mut text);
        self.with(column, |_, out| written.map(|()| out.push_with(|packed| variant::pack(&typed, &text, packed))));
    }

    #[cold]
    fn put_text_variant(&mut self, column: usize, base: TdsDataType, bytes: &[u8], encoding: &EncodingType) {
        let collation = if let EncodingType::LcidBased(own) = encoding { *own } else { self.collation };
        let properties =
            [&collation.info.to_le_bytes()[..], &[collation.sort_id], &declared_length(base, bytes)].concat();
        let (typed, mut text) = ([&variant_head(base, &properties), bytes].concat(), Vector::new(Layout::Bytes));
        let decoded = push_text(bytes, encoding, &mut text);
        self.with(column, |_, out| {
            decoded.map(|()| out.push_with(|packed| variant::pack(&typed, text.bytes(0), packed)))?;
            text.flaws().iter().for_each(|flaw| out.flag_last(flaw.risk, flaw.whole.clone()));
            Some(())
        });
    }

    fn put_built(&mut self, column: usize, field: Field, write: impl FnOnce(&mut Vec<u8>)) {
        let mut text = std::mem::take(&mut self.scratch);
        text.clear();
        write(&mut text);
        self.bytes += text.len();
        self.put(column, field, Cell::Bytes(&text));
        self.scratch = text;
    }

    #[inline]
    fn put_int(&mut self, column: usize, field: Field, value: impl Into<i128>) {
        self.put(column, field, Cell::Int(value.into()));
    }
}

fn variant_head(base: TdsDataType, properties: &[u8]) -> Vec<u8> {
    [&[base as u8, u8::try_from(properties.len()).unwrap_or(0)], properties].concat()
}

/// The driver drops a variant's declared length. A fixed type's is that of its value, and any other gets the greatest.
fn declared_length(base: TdsDataType, bytes: &[u8]) -> [u8; 2] {
    let is_fixed = matches!(base, TdsDataType::BigChar | TdsDataType::NChar | TdsDataType::BigBinary);
    u16::try_from(bytes.len()).ok().filter(|_| is_fixed).unwrap_or(8000).to_le_bytes()
}

impl RowWriter for Decoder<'_> {
    fn write_null(&mut self, column: usize) {
        self.base = None;
        self.with(column, |_, out| {
            out.push_null();
            Some(())
        });
    }

    fn write_variant_base_type(&mut self, _column: usize, base: TdsDataType) {
        self.base = Some(base);
    }

    fn write_bool(&mut self, column: usize, value: bool) {
        self.put_int(column, Field::Bit, value);
    }

    fn write_u8(&mut self, column: usize, value: u8) {
        self.put_int(column, Field::Int { bytes: 1 }, value);
    }

    fn write_i16(&mut self, column: usize, value: i16) {
        self.put_int(column, Field::Int { bytes: 2 }, value);
    }

    fn write_i32(&mut self, column: usize, value: i32) {
        self.put_int(column, Field::Int { bytes: 4 }, value);
    }

    fn write_i64(&mut self, column: usize, value: i64) {
        self.put_int(column, Field::Int { bytes: 8 }, value);
    }

    fn write_f32(&mut self, column: usize, value: f32) {
        self.put(column, Field::Float { single: true }, Cell::Float(value.into()));
    }

    fn write_f64(&mut self, column: usize, value: f64) {
        self.put(column, Field::Float { single: false }, Cell::Float(value));
    }

    fn write_string(&mut self, column: usize, bytes: Cow<'_, [u8]>, encoding: EncodingType) {
        self.bytes += bytes.len();
        match self.base.take() {
            Some(base) => self.put_text_variant(column, base, &bytes, &encoding),
            None => self
                .with(column, |_, out| (out.layout() == Layout::Bytes).then(|| push_text(&bytes, &encoding, out))?),
        }
    }

    fn write_bytes(&mut self, column: usize, bytes: Cow<'_, [u8]>) {
        self.bytes += bytes.len();
        self.put(column, Field::Bytes, Cell::Bytes(&bytes));
    }

    fn write_decimal(&mut self, column: usize, value: DecimalParts) {
        let field = Field::Decimal { precision: value.precision, scale: value.scale };
        match i128::try_from(value.magnitude()) {
            Ok(size) => self.put_int(column, field, if value.is_positive { size } else { -size }),
            Err(_) => self.with(column, |_, _| None),
        }
    }

    fn write_numeric(&mut self, column: usize, value: DecimalParts) {
        self.write_decimal(column, value);
    }

    fn write_date(&mut self, column: usize, value: SqlDate) {
        self.put_int(column, Field::Date, (i128::from(value.get_days()) - DAYS_FROM_1) * DAY);
    }

    fn write_time(&mut self, column: usize, value: SqlTime) {
        self.put_int(column, Field::Time { scale: value.scale }, nanos(&value));
    }

    fn write_datetime(&mut self, column: usize, value: SqlDateTime) {
        // A tick is a 300th of a second, which SQL Server itself prints as the nearest millisecond.
        let milliseconds = (u64::from(value.time) * 10 + 1) / 3;
        let moment = (i128::from(value.days) - DAYS_FROM_1900) * DAY + i128::from(milliseconds) * MILLISECOND;
        self.put_int(column, Field::DateTime { small: false }, moment);
    }

    fn write_smalldatetime(&mut self, column: usize, value: SqlSmallDateTime) {
        let moment = (i128::from(value.days) - DAYS_FROM_1900) * DAY + i128::from(value.time) * MINUTE;
        self.put_int(column, Field::DateTime { small: true }, moment);
    }

    fn write_datetime2(&mut self, column: usize, value: SqlDateTime2) {
        self.put_int(column, Field::DateTime2 { scale: value.time.scale }, moment(&value));
    }

    /// The date and time are sent in UTC.
    fn write_datetimeoffset(&mut self, column: usize, value: SqlDateTimeOffset) {
        let (offset, field) = (i128::from(value.offset) * MINUTE, Field::Offset { scale: value.datetime2.time.scale });
        self.put_built(column, field, |text| zoned::write(moment(&value.datetime2) + offset, offset, None, text));
    }

    fn write_money(&mut self, column: usize, value: SqlMoney) {
        let scaled = i64::from(value.msb_part) << 32 | i64::from(value.lsb_part.cast_unsigned());
        self.put_int(column, Field::Money { small: false }, scaled);
    }

    fn write_smallmoney(&mut self, column: usize, value: SqlSmallMoney) {
        self.put_int(column, Field::Money { small: true }, value.int_val);
    }

    fn write_uuid(&mut self, column: usize, value: uuid::Uuid) {
        self.put_built(column, Field::Guid, |bytes| bytes.extend(value.into_bytes()));
    }

    fn write_xml(&mut self, column: usize, value: SqlXml) {
        let text = value.bytes.strip_prefix(&[0xff, 0xfe]).unwrap_or(&value.bytes);
        self.write_string(column, text.into(), EncodingType::Utf16);
    }

    fn write_json(&mut self, column: usize, value: SqlJson) {
        self.write_string(column, value.bytes.into(), EncodingType::Utf8);
    }

    fn write_vector(&mut self, column: usize, value: SqlVector) {
        let Some(numbers) = value.as_f32() else { return self.with(column, |_, _| None) };
        self.put_built(column, Field::Vector, |json| {
            for (index, number) in numbers.iter().enumerate() {
                json.push(if index == 0 { b'[' } else { b',' });
                number::write_short_single((*number).into(), json);
            }
            json.push(b']');
        });
    }

    fn end_row(&mut self) {}
}
