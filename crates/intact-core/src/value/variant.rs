//! SQL Server's `sql_variant`, held twice: as TDS sends it, with its base type, and as text for every other engine.

/// The TDS form has at most 8,016 bytes. It is empty where the base type is not known.
pub fn pack(typed: &[u8], text: &[u8], out: &mut Vec<u8>) {
    let typed = u16::try_from(typed.len()).map_or((0, &[][..]), |length| (length, typed));
    out.extend([&typed.0.to_le_bytes()[..], typed.1, text].concat());
}

/// The TDS form and the text.
pub fn unpack(packed: &[u8]) -> (&[u8], &[u8]) {
    let parts =
        packed.split_first_chunk().and_then(|(length, rest)| rest.split_at_checked(u16::from_le_bytes(*length).into()));
    parts.unwrap_or_default()
}
