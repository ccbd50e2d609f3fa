//! SQL Server's `hierarchyid`, between its path, `/1/2.5/`, and its bytes.
//!
//! The bytes hold a bit pattern for each number, padded with zeros. A pattern's last bit says whether the number ends
//! its level; one that does not is stored plus one.

pub const MAX_BYTES: usize = 892;

/// Each range's first number, and its pattern: fixed bits, and an `x` for each bit of the distance from that number.
const RANGES: [(i64, &str); 13] = [
    (0, "01xx"),
    (4, "100xx"),
    (8, "101xxx"),
    (16, "110xx0x1xxx"),
    (80, "1110xxx0xxx0x1xxx"),
    (1104, "11110xxxxx0xxx0x1xxx"),
    (5200, "111110xxxxxxxxxxxxxxxxxxx0xxxxxx0xxx0x1xxx"),
    (4_294_972_496, "111111xxxxxxxxxxxxxx0xxxxxxxxxxxxxxxxxxxxx0xxxxxx0xxx0x1xxx"),
    (-8, "00111xxx"),
    (-72, "0010xx0x1xxx"),
    (-4168, "000110xxxxx0xxx0x1xxx"),
    (-4_294_971_464, "000101xxxxxxxxxxxxxxxxxxx0xxxxxx0xxx0x1xxx"),
    (-281_479_271_682_120, "000100xxxxxxxxxxxxxx0xxxxxxxxxxxxxxxxxxxxx0xxxxxx0xxx0x1xxx"),
];

fn free_bits(pattern: &str) -> usize {
    pattern.matches('x').count()
}

/// Appends the bytes of a path. `None` unless it is spelled as the server would spell it.
pub fn encode(path: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (start, mut used) = (out.len(), 0);
    for part in
        str::from_utf8(path).ok()?.strip_prefix('/').filter(|_| path.ends_with(b"/"))?.split_inclusive(['/', '.'])
    {
        let (digits, ends_level) = (part.get(..part.len() - 1)?, part.ends_with('/'));
        let number = digits.parse::<i64>().ok().filter(|number| itoa::Buffer::new().format(*number) == digits)?;
        let stored = number.checked_add((!ends_level).into())?;
        let (first, pattern) =
            RANGES.iter().find(|(first, pattern)| (*first..first + (1 << free_bits(pattern))).contains(&stored))?;
        let mut left = free_bits(pattern);
        let bits = pattern.bytes().map(|mark| {
            left -= usize::from(mark == b'x');
            mark == b'1' || mark == b'x' && (stored - first) >> left & 1 == 1
        });
        for bit in bits.chain([ends_level]) {
            out.extend((used % 8 == 0).then_some(0));
            *out.last_mut()? |= u8::from(bit) << (7 - used % 8);
            used += 1;
        }
    }
    (out.len() - start <= MAX_BYTES).then_some(())
}

/// Appends the path of these bytes. `None` if they are no `hierarchyid`.
pub fn decode(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let bit = |at: usize| bytes.get(at / 8).map(|byte| byte >> (7 - at % 8) & 1 == 1);
    // Every value ends in a set bit, which fewer than eight zeros follow.
    let padding = bytes.last().map_or(Some(0), |last| (*last != 0).then(|| last.trailing_zeros() as usize))?;
    let (mut at, end) = (0, Some(bytes.len()).filter(|length| *length <= MAX_BYTES)? * 8 - padding);
    out.push(b'/');
    while at < end {
        let read = |&(first, pattern): &(i64, &str)| {
            let distance = pattern.bytes().zip(at..).try_fold(0, |sum, (mark, at)| match (mark, bit(at)?) {
                (b'x', set) => Some(sum * 2 + i64::from(set)),
                (fixed, set) => (set == (fixed == b'1')).then_some(sum),
            })?;
            Some((first + distance, pattern.len()))
        };
        let (stored, length) = RANGES.iter().find_map(read)?;
        let ends_level = bit(at + length)?;
        out.extend_from_slice(itoa::Buffer::new().format(stored - i64::from(!ends_level)).as_bytes());
        out.push(if ends_level { b'/' } else { b'.' });
        at += length + 1;
    }
    (at == end).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(path: &str) -> Option<String> {
        let mut out = Vec::new();
        encode(path.as_bytes(), &mut out).map(|()| hex::encode_upper(out))
    }

    fn path(digits: &str) -> Option<String> {
        let mut out = Vec::new();
        decode(&hex::decode(digits).unwrap(), &mut out).map(|()| String::from_utf8(out).unwrap())
    }

    #[test]
    fn known_paths_have_their_known_bytes() {
        for (known, digits) in [("/", ""), ("/1/", "58"), ("/1/1/", "5AC0"), ("/2/5/", "6C60"), ("/3.1/", "8160")] {
            assert_eq!((bytes(known).unwrap(), path(digits).unwrap()), (digits.to_owned(), known.to_owned()));
        }
    }

    #[test]
    fn both_ends_of_every_range_come_back_and_keep_their_order() {
        let mut ends: Vec<i64> =
            RANGES.iter().flat_map(|(first, p)| [*first, first + (1 << free_bits(p)) - 1]).collect();
        ends.sort_unstable();
        let encoded: Vec<String> = ends.iter().map(|end| bytes(&format!("/{end}/")).unwrap()).collect();
        assert!(encoded.is_sorted());
        for (end, digits) in ends.iter().zip(&encoded) {
            assert_eq!(path(digits).unwrap(), format!("/{end}/"));
            let dotted = format!("/7/{}.{end}/", end - 1);
            assert_eq!(path(&bytes(&dotted).unwrap()).unwrap(), dotted);
        }
        assert_eq!(ends.last(), Some(&281_479_271_683_151));
    }

    #[test]
    fn other_text_and_bytes_are_turned_down() {
        for bad in ["", "1/", "/1", "//", "/01/", "/+1/", "/1./", "/a/", "/281479271683152/", "/é/", &"/1".repeat(1500)]
        {
            assert_eq!(bytes(bad), None, "{bad}");
        }
        for bad in ["00", "5800", "50", "FF"] {
            assert_eq!(path(bad), None, "{bad}");
        }
    }
}
