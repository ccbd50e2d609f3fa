//! A statement's result: the rows that come with it, and the chunks that are fetched side by side.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::io::{BufReader, Read};

use arrow_array::RecordBatch;
use intact_core::batch::Vector;
use intact_core::value::calendar::Style;
use intact_core::{Error, Result, value};
use serde::Deserialize;

use super::decode::{self, Field};
use super::reply::Reply;
use super::stage::StageInfo;
use super::stream::{self, damaged};
use super::web::{self, Web};
use crate::Cancel;
use crate::sql::{Row, odd_answer};

const CHUNKS_AHEAD: usize = 3;
const GZIP: [u8; 2] = [0x1f, 0x8b];

#[derive(Deserialize)]
struct Envelope<T> {
    data: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Answer {
    #[serde(rename = "rowtype")]
    pub fields: Vec<Field>,
    pub stage_info: Option<StageInfo>,
    /// Set if a staged file must be encrypted first.
    pub encryption_material: serde_json::Value,
    total: Option<u64>,
    query_result_format: Option<String>,
    rowset: Option<Vec<Vec<Option<String>>>>,
    chunks: Option<Vec<Chunk>>,
    chunk_headers: Option<HashMap<String, String>>,
    /// The key of the chunks.
    qrmk: Option<String>,
    #[serde(skip)]
    reply: RefCell<Reply>,
}

#[derive(Deserialize)]
struct Chunk {
    url: String,
}

impl Answer {
    pub fn parse(mut reply: Reply) -> Result<Self> {
        let Envelope::<Self> { data } =
            serde_json::from_slice(&std::mem::take(&mut reply.json)).map_err(|_| odd_answer())?;
        Ok(Self { reply: reply.into(), ..data })
    }

    fn is_arrow(&self) -> bool {
        self.query_result_format.as_deref().is_some_and(|format| format.eq_ignore_ascii_case("arrow"))
    }

    fn each_chunk(&self, cancel: &Cancel, mut take: impl FnMut(&mut dyn Read) -> Result<()>) -> Result<()> {
        let by_key = |key: &String| {
            let header =
                |name, value: &str| (format!("x-amz-server-side-encryption-customer-{name}"), value.to_owned());
            HashMap::from([header("algorithm", "AES256"), header("key", key)])
        };
        let headers = self.chunk_headers.clone().or(self.qrmk.as_ref().map(by_key)).unwrap_or_default();
        let (web, headers) = (Web::shared()?, http::HeaderMap::try_from(&headers).map_err(|_| odd_answer())?);
        let mut waiting = self.chunks.iter().flatten().map(|chunk| {
            let (url, headers) = (chunk.url.clone(), headers.clone());
            web.start(web::transfer(move || web.http.get(&url).headers(headers.clone()), "cannot fetch a result"))
        });
        let mut fetching = VecDeque::from_iter(waiting.by_ref().take(CHUNKS_AHEAD));
        while let Some(task) = fetching.pop_front() {
            let bytes = task.wait(cancel)?;
            fetching.extend(waiting.next());
            match bytes.starts_with(&GZIP) {
                true => take(&mut flate2::bufread::MultiGzDecoder::new(&*bytes))?,
                false => take(&mut &*bytes)?,
            }
        }
        Ok(())
    }

    fn check_count(&self, rows: usize) -> Result<()> {
        match self.total {
            Some(total) if total != rows as u64 => Err(damaged(format!("it has {total} rows, and {rows} have come"))),
            _ => Ok(()),
        }
    }

    /// All of a query's rows, in order.
    pub fn each_batch(&self, cancel: &Cancel, mut take: impl FnMut(&RecordBatch) -> Result<()>) -> Result<()> {
        if !self.is_arrow() && self.total != Some(0) {
            return Err(Error::failed("the server gives this result as JSON, which rounds floats")
                .with_help("use a SELECT, and leave the account's QUERY_RESULT_FORMAT at ARROW"));
        }
        let mut rows = 0;
        let mut take = |batch: &RecordBatch| {
            rows += batch.num_rows();
            if batch.num_columns() == self.fields.len() { take(batch) } else { Err(odd_answer()) }
        };
        stream::batches(self.reply.borrow_mut().rows()?, &mut take)?;
        self.each_chunk(cancel, |bytes| stream::batches(bytes, &mut take))?;
        self.check_count(rows)
    }

    fn json_rows(&self, cancel: &Cancel) -> Result<Vec<Row>> {
        let mut rows = self.rowset.clone().unwrap_or_default();
        self.each_chunk(cancel, |bytes| {
            let listed = BufReader::new(b"[".chain(bytes).chain(&b"]"[..]));
            serde_json::from_reader(listed).map(|more: Vec<_>| rows.extend(more)).map_err(damaged)
        })?;
        self.check_count(rows.len())?;
        Ok(rows.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect()).collect())
    }

    pub fn rows(&self, cancel: &Cancel) -> Result<Vec<Row>> {
        if !self.is_arrow() {
            return self.json_rows(cancel);
        }
        let mut rows = Vec::new();
        self.each_batch(cancel, |batch| {
            let first = rows.len();
            rows.resize(first + batch.num_rows(), Row::new());
            for (field, array) in self.fields.iter().zip(batch.columns()) {
                let domain = field.column_type()?.domain;
                let mut values = Vector::new(domain.layout());
                decode::push(array, field, &domain, &mut values)?;
                for (row, cell) in rows[first..].iter_mut().zip(values.cells()) {
                    let mut text = Vec::new();
                    cell.inspect(|cell| value::write_text(&domain, *cell, Style::Iso, &mut text));
                    row.push(String::from_utf8(text).map_err(damaged)?);
                }
            }
            Ok(())
        })?;
        Ok(rows)
    }

    /// The columns of these names, with empty text for one that is missing.
    pub fn named<const N: usize>(&self, names: [&str; N], cancel: &Cancel) -> Result<Vec<[String; N]>> {
        let places = names.map(|name| self.fields.iter().position(|field| field.name.eq_ignore_ascii_case(name)));
        let pick = |row: Row| places.map(|place| place.and_then(|place| row.get(place).cloned()).unwrap_or_default());
        Ok(self.rows(cancel)?.into_iter().map(pick).collect())
    }

    /// How many rows a statement has inserted, updated and deleted.
    pub fn counts(&self, cancel: &Cancel) -> Result<[u64; 3]> {
        let names = ["number of rows inserted", "number of rows updated", "number of rows deleted"];
        let counts = self.named(names, cancel)?.pop().unwrap_or_default();
        Ok(counts.map(|count| count.parse().unwrap_or(0)))
    }
}
