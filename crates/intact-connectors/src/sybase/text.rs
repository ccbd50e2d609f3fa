//! Text as the server stores it. A bulk copy converts nothing.

use encoding_rs::Encoding;
use intact_core::batch::Vector;
use intact_core::convert::Risk;
use intact_core::value;

const KNOWN: [&str; 8] = ["utf8", "iso_1", "roman8", "sjis", "big5", "cp437", "cp850", "cp932"];

#[derive(Clone, Debug)]
pub(super) struct Scripts {
    /// Of `char`, `varchar` and `text`, by the server's name for it.
    pub charset: String,
    /// Whether the server's UTF-16 has the high byte first.
    pub is_big_endian: bool,
    /// Whether it composes the accents of such text.
    pub normalizes: bool,
}

impl Scripts {
    /// `None` if the character set lacks a character, or is one of which only ASCII is known here.
    pub fn narrow(&self, text: &str, out: &mut Vec<u8>) -> Option<()> {
        match self.charset.as_str() {
            name if name == "utf8" || text.is_ascii() => out.extend(text.as_bytes()),
            "iso_1" => {
                text.chars().try_for_each(|character| u8::try_from(character).ok().map(|byte| out.push(byte)))?
            }
            name if name.starts_with("cp125") || ["iso88592", "iso88595", "iso88597"].contains(&name) => {
                let (bytes, _, is_changed) = Encoding::for_label(name.as_bytes())?.encode(text);
                (!is_changed).then(|| out.extend(&*bytes))?;
            }
            _ => return None,
        }
        Some(())
    }

    /// FreeTDS hands on the bytes of a character set that it does not know, and some of those pass for UTF-8.
    pub fn push_narrow(&self, text: &[u8], out: &mut Vector) {
        let name = self.charset.as_str();
        let is_known = || KNOWN.contains(&name) || name.starts_with("cp125") || name.starts_with("iso8859");
        out.push_text(text);
        if !text.is_ascii() && !is_known() && str::from_utf8(text).is_ok() {
            out.flag_last(Risk::IllFormed, value::hex_text(text));
        }
    }

    pub fn wide(&self, text: &str, out: &mut Vec<u8>) {
        let bytes = if self.is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
        out.extend(text.encode_utf16().flat_map(bytes));
    }

    pub fn push_wide(&self, bytes: &[u8], out: &mut Vector) {
        let encoding = if self.is_big_endian { encoding_rs::UTF_16BE } else { encoding_rs::UTF_16LE };
        let (text, is_malformed) = encoding.decode_without_bom_handling(bytes);
        out.push_bytes(text.as_bytes());
        if is_malformed {
            out.flag_last(Risk::IllFormed, value::hex_text(bytes));
        }
    }
}
