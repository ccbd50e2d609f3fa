//! Which of the log's transactions a table's load has seen.

/// Gives the statement's snapshot, and a place in the log after every commit that it sees.
pub(in crate::postgres) const MOMENT: &str = "concat(pg_current_snapshot(), ':', pg_current_wal_insert_lsn() - '0/0')";

/// Returns once the log is on disk as far as it has been written, and gives a place there.
pub(in crate::postgres) const FLUSH: &str =
    "SET synchronous_commit = local; SELECT pg_logical_emit_message(true, 'intact', '') - '0/0'";

pub(super) struct Moment {
    /// The first transaction that had not started.
    next: u64,
    open: Vec<u64>,
    end: u64,
}

impl Moment {
    pub fn parse(text: &str) -> Option<Self> {
        let [_, next, open, end] = Vec::from_iter(text.split(':')).try_into().ok()?;
        let open = open.split_terminator(',').map(|id| id.parse().ok()).collect::<Option<_>>()?;
        Some(Self { next: next.parse().ok()?, open, end: end.parse().ok()? })
    }

    /// The log has only the lower half of a transaction's id.
    pub fn has_seen(&self, id: u32, commit: u64) -> bool {
        let own = u32::try_from(self.next & u64::from(u32::MAX)).unwrap_or(0);
        let id = self.next.wrapping_add_signed(id.wrapping_sub(own).cast_signed().into());
        commit < self.end && id < self.next && !self.open.contains(&id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_is_read_across_the_wrap_of_transaction_ids() {
        let moment = Moment::parse("4294967290:4294967300:4294967290,4294967299:1000").unwrap();
        let seen = [u32::MAX - 6, u32::MAX - 5, u32::MAX, 3, 4].map(|id| moment.has_seen(id, 999));
        assert_eq!(seen, [true, false, true, false, false]);
        assert!(!moment.has_seen(u32::MAX, 1000));
    }
}
