//! Values in DB-Library's layouts, which have this machine's byte order, and as constants.

use intact_core::batch::Vector;
use intact_core::domain::{Domain, Gaps, TemporalKind};
use intact_core::schema::ColumnType;
use intact_core::value::calendar::{DAY, MILLISECOND, MINUTE, Style};
use intact_core::value::{self, Cell, number};
use unicode_normalization::is_nfc;

use super::text::Scripts;

/// The days to 1970 from 1900, and from the year 0.
const DAYS_FROM_1900: i128 = 25_567;
const DAYS_FROM_0: i128 = 719_528;
/// A precision, a scale, a sign and 32 bytes.
const NUMERIC_BYTES: usize = 35;

/// Why a value cannot be sent.
pub(super) type Unfit = &'static str;
const WRONG: Unfit = "it is not a value of the column's type";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Int {
        bytes: usize,
        signed: bool,
    },
    Real,
    Float,
    Numeric {
        precision: u8,
        scale: u8,
    },
    Money,
    Date,
    Time,
    SmallDateTime,
    DateTime,
    BigTime,
    BigDateTime,
    /// Each of these three has at most so many bytes on the server.
    Narrow(u64),
    Wide(u64),
    Bytes(u64),
    Text,
    UniText,
    Image,
}

fn integer(bytes: &[u8], signed: bool) -> Option<i128> {
    Some(match (bytes.len(), signed) {
        (1, _) => bytes[0].into(),
        (2, true) => i16::from_ne_bytes(bytes.try_into().ok()?).into(),
        (2, false) => u16::from_ne_bytes(bytes.try_into().ok()?).into(),
        (4, true) => i32::from_ne_bytes(bytes.try_into().ok()?).into(),
        (4, false) => u32::from_ne_bytes(bytes.try_into().ok()?).into(),
        (_, true) => i64::from_ne_bytes(bytes.try_into().ok()?).into(),
        (_, false) => u64::from_ne_bytes(bytes.try_into().ok()?).into(),
    })
}

fn push_integer(value: i128, bytes: usize, out: &mut Vec<u8>) {
    let all = value.to_ne_bytes();
    out.extend(if cfg!(target_endian = "big") { &all[all.len() - bytes..] } else { &all[..bytes] });
}

fn magnitude_bytes(precision: u8) -> Option<usize> {
    Some((10u128.checked_pow(precision.into())?.ilog2() / 8 + 1) as usize)
}

/// A tick is a 300th of a second, and stands for the millisecond that it falls in.
fn from_ticks(ticks: i128) -> i128 {
    ticks * 10 / 3 * MILLISECOND
}

fn to_ticks(nanos: i128) -> i128 {
    (nanos / MILLISECOND * 3 + 9) / 10
}

impl Field {
    pub fn of(ty: &ColumnType) -> Option<Self> {
        Some(match (ty.name.as_str(), &ty.domain) {
            ("text", _) => Self::Text,
            ("unitext", _) => Self::UniText,
            ("image", _) => Self::Image,
            ("smallmoney", _) => Self::Int { bytes: 4, signed: true },
            ("money", _) => Self::Money,
            (_, Domain::Bool) => Self::Int { bytes: 1, signed: false },
            (_, Domain::Int(int)) => {
                Self::Int { bytes: ((int.max - int.min).ilog2() / 8 + 1) as usize, signed: int.min < 0 }
            }
            (_, Domain::Decimal(number)) => {
                let digits = number.digits?;
                Self::Numeric { precision: digits.precision.try_into().ok()?, scale: digits.scale.try_into().ok()? }
            }
            (_, Domain::Float(float)) => {
                if float.single {
                    Self::Real
                } else {
                    Self::Float
                }
            }
            (_, Domain::Temporal(time)) => match (time.kind, time.gaps) {
                (TemporalKind::Date, _) => Self::Date,
                (TemporalKind::Time, Gaps::None) => Self::BigTime,
                (TemporalKind::Time, _) => Self::Time,
                (_, Gaps::None) => Self::BigDateTime,
                (_, Gaps::Seconds) => Self::SmallDateTime,
                _ => Self::DateTime,
            },
            (_, Domain::Text(text)) => {
                text.max_utf16.map_or(Self::Narrow(text.longest()), |units| Self::Wide(2 * units))
            }
            (_, Domain::Binary(binary)) => Self::Bytes(binary.max_bytes),
            _ => return None,
        })
    }

    pub fn is_large(self) -> bool {
        matches!(self, Self::Text | Self::UniText | Self::Image)
    }

    /// What a query selects for a value. The library knows Unicode text only by the number of a built-in type.
    pub fn selected(self, value: &str) -> String {
        match self {
            Self::Wide(bytes) => format!("CONVERT(univarchar({}), {value})", bytes / 2),
            Self::UniText => format!("CONVERT(image, {value})"),
            _ => value.to_owned(),
        }
    }

    /// The count that a value of a type without bytes or floats stands for.
    pub fn count(self, bytes: &[u8]) -> Option<i128> {
        let halves = |signed| {
            let (first, second) = bytes.split_at(bytes.len() / 2);
            integer(first, signed).zip(integer(second, false))
        };
        Some(match (self, bytes) {
            (Self::Int { bytes: size, signed }, _) if size == bytes.len() => integer(bytes, signed)?,
            (Self::Numeric { scale, .. }, [precision, own_scale, sign, rest @ ..]) if *own_scale == scale => {
                let mut digits = rest.get(..magnitude_bytes(*precision)?)?.iter();
                let magnitude = digits.try_fold(0i128, |all, byte| Some(all.checked_mul(256)? | i128::from(*byte)))?;
                if *sign == 0 { magnitude } else { -magnitude }
            }
            (Self::Money, [_, _, _, _, _, _, _, _]) => halves(true).map(|(high, low)| high << 32 | low)?,
            (Self::Date, [_, _, _, _]) => (integer(bytes, true)? - DAYS_FROM_1900) * DAY,
            (Self::Time, [_, _, _, _]) => from_ticks(integer(bytes, true)?),
            (Self::SmallDateTime, [_, _, _, _]) => {
                halves(false).map(|(days, minutes)| (days - DAYS_FROM_1900) * DAY + minutes * MINUTE)?
            }
            (Self::DateTime, [_, _, _, _, _, _, _, _]) => {
                halves(true).map(|(days, ticks)| (days - DAYS_FROM_1900) * DAY + from_ticks(ticks))?
            }
            (Self::BigTime, [_, _, _, _, _, _, _, _]) => integer(bytes, false)? * 1000,
            (Self::BigDateTime, [_, _, _, _, _, _, _, _]) => integer(bytes, false)? * 1000 - DAYS_FROM_0 * DAY,
            _ => return None,
        })
    }

    /// Adds a value that was [selected](Self::selected). `None` if it is not of this type.
    pub fn push(self, bytes: Option<&[u8]>, scripts: &Scripts, out: &mut Vector) -> Option<()> {
        match (self, bytes) {
            (_, None) => out.push_null(),
            (Self::Real, Some(bytes)) => out.push_float(f32::from_ne_bytes(bytes.try_into().ok()?).into()),
            (Self::Float, Some(bytes)) => out.push_float(f64::from_ne_bytes(bytes.try_into().ok()?)),
            (Self::Narrow(_) | Self::Text, Some(text)) => scripts.push_narrow(text, out),
            (Self::Wide(_), Some(text)) => out.push_text(text),
            (Self::UniText, Some(bytes)) => scripts.push_wide(bytes, out),
            (Self::Bytes(_) | Self::Image, Some(bytes)) => out.push_bytes(bytes),
            (_, Some(bytes)) => out.push_int(self.count(bytes)?),
        }
        Some(())
    }

    /// The type in which a value is sent, if not its own. The library would trim, pad or cut text, so that goes as bytes.
    pub fn carrier(self) -> Option<String> {
        match self {
            Self::Int { bytes: 1, .. } => Some("tinyint".to_owned()),
            Self::Narrow(bytes) | Self::Wide(bytes) | Self::Bytes(bytes) => Some(format!("varbinary({bytes})")),
            _ => self.is_large().then(|| "image".to_owned()),
        }
    }

    /// The value that its [carrier](Self::carrier) holds. An `image` becomes `text` only by way of `unitext`.
    pub fn unpacked(self, carried: &str) -> String {
        match self {
            Self::Narrow(bytes) => format!("CONVERT(varchar({bytes}), {carried})"),
            Self::Wide(bytes) => format!("CONVERT(univarchar({}), {carried})", bytes / 2),
            Self::Text => format!("CONVERT(text, CONVERT(unitext, {carried}))"),
            Self::UniText => format!("CONVERT(unitext, {carried})"),
            _ => carried.to_owned(),
        }
    }

    /// Fills an empty buffer with a value as its carrier takes it.
    pub fn write(self, cell: Cell<'_>, scripts: &Scripts, out: &mut Vec<u8>) -> Result<(), Unfit> {
        let text = |bytes| str::from_utf8(bytes).map_err(|_| "it is not valid UTF-8");
        let narrow = |bytes, out: &mut Vec<u8>| {
            scripts.narrow(text(bytes)?, out).ok_or("the server's character set has no form for it; a uni type has")
        };
        match (self, cell) {
            (Self::Wide(_) | Self::UniText | Self::Text, Cell::Bytes(bytes))
                if scripts.normalizes && !is_nfc(text(bytes)?) =>
            {
                return Err("the server would compose its accents, unless `enable unicode normalization` is 0");
            }
            (Self::Real, Cell::Float(value)) => out.extend(number::narrow(value).to_ne_bytes()),
            (Self::Float, Cell::Float(value)) => out.extend(value.to_ne_bytes()),
            (Self::Narrow(_), Cell::Bytes(bytes)) => narrow(bytes, out)?,
            (Self::Text, Cell::Bytes(bytes)) => {
                narrow(bytes, &mut Vec::new()).and(text(bytes)).map(|text| scripts.wide(text, out))?
            }
            (Self::Wide(_) | Self::UniText, Cell::Bytes(bytes)) => scripts.wide(text(bytes)?, out),
            (Self::Bytes(_) | Self::Image, Cell::Bytes(bytes)) => out.extend(bytes),
            (_, Cell::Int(value)) => {
                self.write_count(value, out).filter(|()| self.count(out) == Some(value)).ok_or(WRONG)?
            }
            _ => return Err(WRONG),
        }
        match self {
            _ if out.is_empty() => Err("the server has no empty value of this type"),
            Self::Narrow(most) | Self::Wide(most) | Self::Bytes(most) if out.len() as u64 > most => {
                Err("it is longer than the column's limit")
            }
            _ => Ok(()),
        }
    }

    fn write_count(self, value: i128, out: &mut Vec<u8>) -> Option<()> {
        let (days, time) = (value.div_euclid(DAY) + DAYS_FROM_1900, value.rem_euclid(DAY));
        let parts: &[(i128, usize)] = match self {
            Self::Numeric { precision, scale } => {
                out.extend([precision, scale, (value < 0).into()]);
                out.extend(value.unsigned_abs().to_be_bytes().get(16 - magnitude_bytes(precision)?..)?);
                out.resize(NUMERIC_BYTES, 0);
                &[]
            }
            Self::Int { bytes, .. } => &[(value, bytes)],
            Self::Money => &[(value >> 32, 4), (value, 4)],
            Self::Date => &[(days, 4)],
            Self::Time => &[(to_ticks(time), 4)],
            Self::SmallDateTime => &[(days, 2), (time / MINUTE, 2)],
            Self::DateTime => &[(days, 4), (to_ticks(time), 4)],
            Self::BigTime => &[(value / 1000, 8)],
            Self::BigDateTime => &[((value / 1000).checked_add(DAYS_FROM_0 * DAY / 1000)?, 8)],
            _ => return None,
        };
        parts.iter().for_each(|(value, bytes)| push_integer(*value, *bytes, out));
        Some(())
    }

    /// A constant for a value, which was [written](Self::write) as `bytes`.
    pub fn constant(self, ty: &ColumnType, cell: Cell<'_>, bytes: &[u8]) -> String {
        let mut text = Vec::new();
        match (cell, &ty.domain) {
            (Cell::Bytes(_), _) => return self.unpacked(&format!("0x{}", hex::encode(bytes))),
            (Cell::Float(value), _) => return format!("{value:e}"),
            (Cell::Int(value), Domain::Bool) => return value.to_string(),
            (_, domain) => value::write_text(domain, cell, Style::Iso, &mut text),
        }
        let text = String::from_utf8_lossy(&text);
        if matches!(ty.domain, Domain::Temporal(_)) { moment(ty, &text) } else { text.into_owned() }
    }
}

/// A constant from ISO text. Without dashes, no setting can swap the month and the day.
pub(super) fn moment(ty: &ColumnType, text: &str) -> String {
    format!("CONVERT({}, {})", ty.name, super::literal(&text.replace('-', "").replace('T', " ")))
}

#[cfg(test)]
#[cfg(target_endian = "little")]
mod tests {
    use intact_core::batch::Layout;
    use intact_core::dialect::sybase::Sybase;
    use intact_core::value::calendar::{self, midnight};

    use super::*;

    fn written(ty: &str, charset: &str, is_big_endian: bool, cell: Cell<'_>) -> Result<String, Unfit> {
        let (field, mut out) = (Field::of(&Sybase::widest().resolve(ty).unwrap()).unwrap(), Vec::new());
        field
            .write(cell, &Scripts { charset: charset.to_owned(), is_big_endian, normalizes: true }, &mut out)
            .map(|()| hex::encode(out))
    }

    fn count(ty: &str, value: i128) -> Result<String, Unfit> {
        written(ty, "utf8", false, Cell::Int(value))
    }

    #[test]
    fn counts_start_where_the_protocol_says() {
        let last = calendar::parse(TemporalKind::Time, b"23:59:59.996").unwrap().local;
        assert_eq!(count("time", last).unwrap(), hex::encode(25_919_999u32.to_le_bytes()));
        assert_eq!(count("datetime", midnight(1753, 1, 1) + 6 * MILLISECOND).unwrap(), "462effff02000000");
        assert_eq!(count("smalldatetime", midnight(2079, 6, 6) + MINUTE).unwrap(), "ffff0100");
        let micros = 693_961u64 * 86_400_000_000;
        assert_eq!(count("bigdatetime", midnight(1900, 1, 1)).unwrap(), hex::encode(micros.to_le_bytes()));
        assert_eq!(count("money", -2).unwrap(), "fffffffffeffffff");
        assert!(count("numeric(5,2)", -99_999).unwrap().starts_with("05020101869f00"));
    }

    #[test]
    fn a_count_that_would_not_read_back_is_refused() {
        for (ty, value) in [("time", 7 * MILLISECOND), ("bigtime", 1), ("unsigned int", -1), ("smalldatetime", 1000)] {
            assert_eq!(count(ty, value), Err(WRONG), "{ty}");
        }
    }

    #[test]
    fn text_is_in_the_servers_character_set_and_byte_order() {
        let text = |ty, charset, text: &str| written(ty, charset, true, Cell::Bytes(text.as_bytes()));
        assert_eq!(text("varchar(1)", "iso_1", "é").unwrap(), "e9");
        assert_eq!(text("varchar(1)", "cp1252", "€").unwrap(), "80");
        assert_eq!(text("univarchar(3)", "iso_1", "a🦀").unwrap(), "0061d83edd80");
        for (ty, charset, value) in [
            ("text", "iso_1", "€"),
            ("char(9)", "roman8", "é"),
            ("varchar(1)", "utf8", "é"),
            ("unitext", "utf8", "e\u{301}"),
        ] {
            assert!(text(ty, charset, value).is_err(), "{ty}");
        }
        let (scripts, mut read) =
            (Scripts { charset: String::new(), is_big_endian: true, normalizes: false }, Vector::new(Layout::Bytes));
        [&b"\0a"[..], b"\xd8\x3e"]
            .into_iter()
            .try_for_each(|bytes| Field::UniText.push(Some(bytes), &scripts, &mut read))
            .unwrap();
        Field::Text.push(Some("é".as_bytes()), &scripts, &mut read).unwrap();
        assert_eq!((read.bytes(0), read.flaws().len()), (&b"a"[..], 2));
    }
}
