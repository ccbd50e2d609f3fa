//! Rows without quotes, cut many at a time, so that each column can have a loop of its own.

use memchr::{memchr, memchr_iter, memrchr};

/// So much text, and the places in it, stay in the processor's first cache.
const MOST_BYTES: usize = 8 << 10;

/// Calls `found` with the place of each delimiter and line feed. Fields are short, so it looks at 64 bytes at a time.
#[inline(always)]
pub(super) fn find_ends(text: &[u8], delimiter: u8, mut found: impl FnMut(usize)) {
    let mut search = |start: usize, bytes: &[u8; 64]| {
        let is_end = bytes.map(|byte| u8::from((byte == delimiter) | (byte == b'\n')));
        // The product has the lowest bit of each byte in its top byte.
        let bits = |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let mut ends = is_end.as_chunks().0.iter().rfold(0, |ends, word| ends << 8 | bits(word));
        while ends != 0 {
            found(start + ends.trailing_zeros() as usize);
            ends &= ends - 1;
        }
    };
    let ((chunks, tail), mut last) = (text.as_chunks(), [if delimiter == 0 { 1 } else { 0 }; 64]);
    chunks.iter().enumerate().for_each(|(index, chunk)| search(64 * index, chunk));
    last[..tail.len()].copy_from_slice(tail);
    search(text.len() - tail.len(), &last);
}

/// The first few lines, up to any that has a quote or a carriage return by itself.
pub(super) fn first_lines(text: &[u8]) -> &[u8] {
    let text = &text[..text.len().min(MOST_BYTES)];
    let text = &text[..memchr(b'"', text).unwrap_or(text.len())];
    let text = &text[..memchr_iter(b'\r', text).find(|at| text.get(at + 1) != Some(&b'\n')).unwrap_or(text.len())];
    &text[..memrchr(b'\n', text).map_or(0, |last| last + 1)]
}

/// Lines that are each a row.
pub(super) struct PlainRows<'a> {
    pub text: &'a [u8],
    /// Where each field starts, and where the next would.
    starts: &'a [usize],
    width: usize,
}

impl<'a> PlainRows<'a> {
    /// `None` unless each of the [`first_lines`] has `width` fields, and more in it than delimiters.
    pub fn cut(text: &'a [u8], delimiter: u8, width: usize, starts: &'a mut Vec<usize>) -> Option<Self> {
        starts.clear();
        starts.push(0);
        find_ends(text, delimiter, |end| starts.push(end + 1));
        let is_row = |row: usize| {
            let line = &text[starts[row * width]..starts[(row + 1) * width]];
            line.ends_with(b"\n") && line.trim_ascii_end().len() >= width
        };
        let rows = memchr_iter(b'\n', text).count();
        (starts.len() == 1 + rows * width && (0..rows).all(is_row)).then_some(Self { text, starts, width })
    }

    pub fn len(&self) -> usize {
        self.starts.len() / self.width
    }

    /// Each row's field at this place.
    #[inline]
    pub fn column(&self, place: usize) -> impl ExactSizeIterator<Item = &'a [u8]> {
        let (text, is_last) = (self.text, place + 1 == self.width);
        self.starts[place..].array_windows().step_by(self.width).map(move |&[start, next]| {
            match &text[start..next - 1] {
                [field @ .., b'\r'] if is_last => field,
                field => field,
            }
        })
    }
}
