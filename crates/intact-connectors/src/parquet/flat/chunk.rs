//! A column's compressed pages, and what the footer says of them.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

#[derive(Default)]
pub(super) struct Chunk {
    data: Vec<u8>,
    uncompressed: usize,
    rows: usize,
    pages: Vec<PageEncodingStats>,
}

impl Chunk {
    pub fn size(&self) -> usize {
        self.data.len()
    }

    /// `page` puts the compressed bytes into a page.
    fn write(&mut self, bytes: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<()> {
        let compressed = snap::raw::Encoder::new().compress_vec(bytes).map_err(std::io::Error::from)?;
        let page = CompressedPage::new(page(compressed.into()), bytes.len());
        let (page_type, encoding) = (page.page_type(), page.encoding());
        match self.pages.last_mut().filter(|last| (last.page_type, last.encoding) == (page_type, encoding)) {
            Some(last) => last.count += 1,
            None => self.pages.push(PageEncodingStats { page_type, encoding, count: 1 }),
        }
        let mut sink = TrackedWrite::new(&mut self.data);
        self.uncompressed += SerializedPageWriter::new(&mut sink).write_page(page)?.uncompressed_size;
        sink.into_inner().map(drop)
    }

    pub fn add_page(&mut self, bytes: &[u8], rows: usize, encoding: Encoding) -> Result<()> {
        let (num_values, levels) = (rows.try_into()?, Encoding::RLE);
        self.rows += rows;
        self.write(bytes, |buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding: levels,
            rep_level_encoding: levels,
            statistics: None,
        })
    }

    /// Puts it before the pages, if any of them uses it.
    pub fn add_dictionary(&mut self, bytes: &[u8], count: usize) -> Result<usize> {
        if self.pages.iter().all(|pages| pages.encoding != Encoding::RLE_DICTIONARY) {
            return Ok(0);
        }
        let (before, num_values) = (self.data.len(), count.try_into()?);
        self.write(bytes, |buf| Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false })?;
        let size = self.data.len() - before;
        self.data.rotate_right(size);
        self.pages.rotate_right(1);
        Ok(size)
    }

    pub fn close(
        self,
        leaf: ColumnDescPtr,
        dictionary_size: usize,
        statistics: Option<Statistics>,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let has_dictionary = self.pages.first().is_some_and(|first| first.page_type == PageType::DICTIONARY_PAGE);
        let metadata = ColumnChunkMetaData::builder(leaf)
            .set_compression(Compression::SNAPPY)
            .set_encodings(self.pages.iter().map(|pages| pages.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(self.pages)
            .set_total_compressed_size(self.data.len().try_into()?)
            .set_total_uncompressed_size(self.uncompressed.try_into()?)
            .set_num_values(self.rows.try_into()?)
            .set_data_page_offset(dictionary_size.try_into()?)
            .set_dictionary_page_offset(has_dictionary.then_some(0));
        let closed = ColumnCloseResult {
            bytes_written: self.data.len() as u64,
            rows_written: self.rows as u64,
            metadata: statistics.into_iter().fold(metadata, |all, bounds| all.set_statistics(bounds)).build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((self.data.into(), closed))
    }
}
