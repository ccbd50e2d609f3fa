//! Array literals as PostgreSQL prints them: `{1,NULL,"a,b"}`.

/// The elements of a literal with one dimension that counts from 1.
pub struct Elements<'a>(&'a [u8]);

impl<'a> Elements<'a> {
    /// `None` if the array has more dimensions or other bounds.
    pub fn new(literal: &'a [u8]) -> Option<Self> {
        let inner = literal.strip_prefix(b"{")?.strip_suffix(b"}")?;
        (!inner.starts_with(b"{")).then_some(Self(inner))
    }

    /// Puts the next element's text into `out`, and says whether it is a value and not NULL.
    pub fn next_into(&mut self, out: &mut Vec<u8>) -> Option<bool> {
        out.clear();
        let quoted = *self.0.first()? == b'"';
        let mut bytes = self.0[usize::from(quoted)..].iter();
        while let Some(byte) = bytes.next() {
            match byte {
                b'\\' => out.extend(bytes.next()),
                b',' if !quoted => break,
                b'"' => {
                    bytes.next();
                    break;
                }
                _ => out.push(*byte),
            }
        }
        self.0 = bytes.as_slice();
        Some(quoted || out != b"NULL")
    }
}

/// Writes one element's text, in quotes exactly where the server would use them.
pub fn write_element(text: &[u8], out: &mut Vec<u8>) {
    let special = |byte: &u8| matches!(byte, b'{' | b'}' | b',' | b'"' | b'\\' | b' ' | b'\t'..=b'\r');
    if !(text.is_empty() || text.eq_ignore_ascii_case(b"NULL") || text.iter().any(special)) {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    for byte in text {
        out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
        out.push(*byte);
    }
    out.push(b'"');
}
