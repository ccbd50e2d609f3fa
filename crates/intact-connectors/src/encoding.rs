//! The encodings of text files.

use std::str::FromStr;

use encoding_rs::{DecoderResult, UTF_8, UTF_16BE, UTF_16LE};
use intact_core::{Error, Result};

/// Stands in decoded text for bytes that are no character. UTF-8 never has it.
pub(crate) const ILL_FORMED: u8 = 0xff;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Encoding {
    /// A byte order mark overrules it.
    Web(&'static encoding_rs::Encoding),
    /// A DOS code page, which is what `bcp` writes unless it is told otherwise.
    Oem(u16),
}

impl Default for Encoding {
    fn default() -> Self {
        Self::Web(UTF_8)
    }
}

impl FromStr for Encoding {
    type Err = Error;

    /// A name such as `utf-16le` or `shift_jis`, or a code page such as `1252` or `cp850`.
    fn from_str(name: &str) -> Result<Self> {
        let number = name.trim().trim_start_matches(|c: char| "cpCPibmIBM-".contains(c)).parse::<u16>().ok();
        let web = encoding_rs::Encoding::for_label_no_replacement(name.as_bytes())
            .or_else(|| codepage::to_encoding_no_replacement(number?));
        let oem =
            || number.filter(|number| oem_cp::code_table::DECODING_TABLE_CP_MAP.contains_key(number)).map(Self::Oem);
        web.map(Self::Web).or_else(oem).ok_or_else(|| {
            Error::usage(format!("`{name}` is not an encoding that Intact knows"))
                .with_help("give a name such as utf-8, utf-16le or windows-1252, or a code page's number such as 850")
        })
    }
}

/// Turns a file's bytes into UTF-8, a piece at a time.
pub(crate) enum Decoder {
    Web(encoding_rs::Decoder),
    Oem(u16),
}

impl Encoding {
    pub fn decoder(self) -> Decoder {
        match self {
            Self::Web(encoding) => Decoder::Web(encoding.new_decoder()),
            Self::Oem(number) => Decoder::Oem(number),
        }
    }
}

impl Decoder {
    pub fn name(&self) -> String {
        match self {
            Self::Web(decoder) => decoder.encoding().name().to_owned(),
            Self::Oem(number) => format!("code page {number}"),
        }
    }

    pub fn is_utf16(&self) -> bool {
        matches!(self, Self::Web(decoder) if [UTF_16LE, UTF_16BE].contains(&decoder.encoding()))
    }

    /// Appends the text, with [`ILL_FORMED`] for whatever is no character, and says whether there was none of that.
    pub fn decode(&mut self, mut bytes: &[u8], last: bool, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        match self {
            Self::Oem(number) => {
                let table = oem_cp::code_table::DECODING_TABLE_CP_MAP.get(number);
                for byte in bytes {
                    match table.and_then(|table| table.decode_char_checked(*byte)) {
                        Some(c) => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
                        None => out.push(ILL_FORMED),
                    }
                }
            }
            Self::Web(decoder) => {
                let mut piece = [0; 1 << 14];
                loop {
                    let (result, read, written) = decoder.decode_to_utf8_without_replacement(bytes, &mut piece, last);
                    out.extend_from_slice(&piece[..written]);
                    bytes = &bytes[read..];
                    match result {
                        DecoderResult::InputEmpty => break,
                        DecoderResult::OutputFull => {}
                        DecoderResult::Malformed(..) => out.push(ILL_FORMED),
                    }
                }
            }
        }
        memchr::memchr(ILL_FORMED, &out[start..]).is_none()
    }
}
