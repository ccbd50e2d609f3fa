//! A large CSV file in sections, which are scanned side by side and then read so.
//!
//! A section is cut at a line end, which may lie within quotes. The one before it then ends with a quote open, so if
//! every section scans without a fault, each starts with a row.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use intact_core::Result;

use super::Format;
use super::csv::Csv;
use super::file::TextFile;
use super::scan::Scan;
use super::seen::Spellings;
use crate::Cancel;
use crate::encoding::Encoding;

const LEAST_BYTES: u64 = 8 << 20;
const MOST: u64 = 256;

#[derive(Clone)]
pub(super) struct Section {
    pub bytes: Range<u64>,
    /// The line that it starts on.
    pub line: u64,
    /// The file's columns, for a section that does not start with them.
    pub names: Option<Arc<[String]>>,
}

/// Where the sections start, and the file's end. `None` unless it is UTF-8 as it lies.
fn cuts(file: &TextFile, format: &Format) -> Option<Vec<u64>> {
    let mut bytes = BufReader::new(file.path.open().ok()?);
    let (length, _) = file.stamp?;
    let is_utf8 = matches!(format.encoding, Encoding::Web(encoding) if encoding == encoding_rs::UTF_8);
    let is_plain = !matches!(bytes.fill_buf().ok()?, [0x1f, 0x8b, ..] | [0x28, 0xb5, ..] | [0xfe | 0xff, ..]);
    let count = Some((length / LEAST_BYTES).min(MOST)).filter(|count| *count > 1 && is_utf8 && is_plain)?;
    let mut cuts = vec![0];
    for index in 1..count {
        let from = bytes.seek(SeekFrom::Start(length / count * index)).ok()?;
        let passed = bytes.by_ref().take(LEAST_BYTES / 2).skip_until(b'\n').ok()? as u64;
        // Bytes that start a section must not be taken for a byte order mark.
        let starts_well = bytes.fill_buf().ok()?.first().is_some_and(|first| *first < 0xef);
        cuts.extend((passed < LEAST_BYTES / 2 && starts_well).then_some(from + passed));
    }
    cuts.push(length);
    Some(cuts)
}

fn in_sections(
    file: &TextFile,
    format: &Format,
    spellings: &Spellings,
    jobs: usize,
    cancel: &Cancel,
) -> Option<(Scan, Vec<TextFile>)> {
    let (cuts, names) = (cuts(file, format)?, Arc::<[String]>::from(Csv::open(file, format).ok()?.names));
    let section =
        |ends: &[u64]| Section { bytes: ends[0]..ends[1], line: 1, names: (ends[0] > 0).then(|| names.clone()) };
    let mut parts: Vec<TextFile> =
        cuts.windows(2).map(|ends| TextFile { section: Some(section(ends)), ..file.clone() }).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        let (mut spellings, mut scans) = (spellings.clone(), Vec::new());
        while let Some((index, part)) =
            Some(next.fetch_add(1, Ordering::Relaxed)).and_then(|index| Some((index, parts.get(index)?)))
        {
            let scan = Csv::open(part, format).and_then(|csv| csv.scan(&mut spellings, cancel));
            // What a message names by its line is left to a scan of the whole.
            let scan = scan.ok().filter(|scan| scan.empty_rows.is_none() && scan.columns.len() == names.len());
            scans.push((index, scan.or_else(|| (next.store(usize::MAX / 2, Ordering::Relaxed), None).1)?));
        }
        Some(scans)
    };
    let scans = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.min(parts.len())).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().ok()?).collect::<Option<Vec<_>>>()
    });
    let mut scans: Vec<(usize, Scan)> = scans?.into_iter().flatten().collect();
    scans.sort_by_key(|(index, _)| *index);
    let mut scans = scans.into_iter().map(|(_, scan)| scan);
    let mut whole = scans.next()?;
    for (scan, part) in scans.zip(&mut parts[1..]) {
        part.section.as_mut()?.line += whole.lines;
        (whole.rows, whole.lines) = (whole.rows + scan.rows, whole.lines + scan.lines);
        whole.columns.iter_mut().zip(scan.columns).for_each(|((_, seen), (_, more))| seen.merge(more));
    }
    Some((whole, parts))
}

/// What the file has, and the parts in which it can be read.
pub(super) fn scan(
    file: &TextFile,
    format: &Format,
    spellings: &Spellings,
    jobs: usize,
    cancel: &Cancel,
) -> Result<(Scan, Vec<TextFile>)> {
    let whole = || Ok((Csv::open(file, format)?.scan(&mut spellings.clone(), cancel)?, vec![file.clone()]));
    in_sections(file, format, spellings, jobs, cancel).map_or_else(whole, Ok)
}
