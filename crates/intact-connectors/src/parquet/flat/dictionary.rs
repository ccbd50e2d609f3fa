//! A column's distinct values, and the bit-packed numbers that stand for them.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};

pub(super) struct Dictionary {
    values: Values,
    /// Only the numbers, so that the tables of many columns fit in the cache together.
    numbers: HashTable<u16>,
    hasher: DefaultHashBuilder,
    most_bytes: usize,
}

/// As a page has them.
#[derive(Default)]
struct Values {
    plain: Vec<u8>,
    /// Where each value's own bytes are, if they have no fixed width.
    places: Vec<Range<usize>>,
}

impl Values {
    #[inline(always)]
    fn get(&self, number: u16, width: Option<usize>) -> Option<&[u8]> {
        let number = usize::from(number);
        self.plain
            .get(width.map_or_else(|| self.places.get(number).cloned(), |it| Some(number * it..number * it + it))?)
    }
}

/// Adds a value in its plain form: after its length, unless all have one `width`. Rows have at most a gigabyte.
#[inline(always)]
pub(super) fn write_plain(value: &[u8], width: Option<usize>, out: &mut Vec<u8>) {
    if width.is_none() {
        out.extend_from_slice(&u32::try_from(value.len()).unwrap_or(u32::MAX).to_le_bytes());
    }
    out.extend_from_slice(value);
}

#[inline(always)]
fn hash(hasher: &DefaultHashBuilder, value: &[u8]) -> u64 {
    let mut state = hasher.build_hasher();
    state.write(value);
    state.finish()
}

impl Dictionary {
    pub fn new(most_bytes: usize) -> Self {
        Self { values: Values::default(), numbers: HashTable::new(), hasher: DefaultHashBuilder::default(), most_bytes }
    }

    pub fn len(&self) -> usize {
        self.numbers.len()
    }

    pub fn plain(&self) -> &[u8] {
        &self.values.plain
    }

    pub fn size(&self) -> usize {
        self.values.plain.capacity() + size_of_val(self.values.places.as_slice()) + self.numbers.allocation_size()
    }

    /// Adds each value's number to `out`. `None` once there is no room for a new value.
    #[inline(always)]
    pub fn number_all(
        &mut self,
        values: impl Iterator<Item: AsRef<[u8]>>,
        width: Option<usize>,
        out: &mut Vec<u16>,
    ) -> Option<()> {
        for value in values {
            let (value, code) = (value.as_ref(), hash(&self.hasher, value.as_ref()));
            out.push(match self.numbers.find(code, |number| self.values.get(*number, width) == Some(value)) {
                Some(number) => *number,
                None => self.add(code, value, width)?,
            });
        }
        Some(())
    }

    #[inline(never)]
    fn add(&mut self, code: u64, value: &[u8], width: Option<usize>) -> Option<u16> {
        let (Values { plain, places }, number) = (&mut self.values, u16::try_from(self.numbers.len()).ok()?);
        (plain.len() + value.len() <= self.most_bytes).then(|| write_plain(value, width, plain))?;
        places.extend(width.is_none().then(|| plain.len() - value.len()..plain.len()));
        let again = |old: &u16| hash(&self.hasher, self.values.get(*old, width).unwrap_or_default());
        Some(*self.numbers.insert_unique(code, number, again).get())
    }
}

/// Numbers of up to 16 bits in Parquet's mix of repeats and bit-packed groups of eight.
pub(super) fn pack<T: Copy + PartialEq + Into<u128>>(numbers: &[T], width: u32, out: &mut Vec<u8>) {
    // Only whole stretches are tried for a repeat. The compression finds shorter ones.
    const STRETCH: usize = 504;
    for stretch in numbers.chunks(STRETCH) {
        if stretch.iter().fold(true, |all, number| all & (*number == stretch[0])) {
            write_count(stretch.len() << 1, out);
            out.extend_from_slice(&stretch[0].into().to_le_bytes()[..width.div_ceil(8) as usize]);
            continue;
        }
        write_count((stretch.len().div_ceil(8) << 1) | 1, out);
        for group in stretch.chunks(8) {
            let bits = group.iter().rev().fold(0, |bits: u128, number| (bits << (width % 32)) | (*number).into());
            out.extend_from_slice(&bits.to_le_bytes());
            out.truncate(out.len() - (16 - width) as usize);
        }
    }
}

/// Seven bits to a byte.
fn write_count(mut count: usize, out: &mut Vec<u8>) {
    while count >= 0x80 {
        out.push(count.to_le_bytes()[0] | 0x80);
        count >>= 7;
    }
    out.push(count.to_le_bytes()[0]);
}
