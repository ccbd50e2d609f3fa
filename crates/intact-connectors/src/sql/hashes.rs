//! The stored hashes of a source's rows, as a table.

use intact_core::{Error, Result};

use super::Connection;
use super::Own::{Number, Text};
use crate::follow::RowHash;

const ROWS_IN_A_PAGE: i64 = 50_000;

/// Those of one source table. A transaction is open.
pub(super) struct Hashes<'a, C> {
    pub connection: &'a mut C,
    /// The table that holds them, as SQL.
    pub name: String,
    pub item: i64,
}

fn damaged() -> Error {
    Error::failed("the stored row hashes are damaged")
        .with_help("run `intact clean`, and sync with --if-exists replace")
}

impl<C: Connection> Hashes<'_, C> {
    pub fn columns(bigint: &str, long_text: &str) -> String {
        format!(
            "item {bigint} NOT NULL, high {bigint} NOT NULL, low {bigint} NOT NULL, digest {bigint} NOT NULL, \
             packed {long_text} NOT NULL, PRIMARY KEY (item, high, low)"
        )
    }

    fn all(&self) -> String {
        format!("FROM {} WHERE item = {}", self.name, self.item)
    }

    /// That one stored key has the first half of one of these and the second half of another is as unlikely as a collision.
    fn these(&self, hashes: impl Iterator<Item = RowHash> + Clone) -> String {
        let half = |half: usize| Vec::from_iter(hashes.clone().map(|hash| hash.key[half].to_string())).join(", ");
        // The sum keeps an engine from trying every pair in its index.
        format!("{} AND high IN ({}) AND low + 0 IN ({})", self.all(), half(0), half(1))
    }

    pub fn read(&mut self) -> Result<Vec<RowHash>> {
        let count: i64 = self.connection.number(&format!("SELECT count(*) {}", self.all()))?;
        let (pages, mut hashes) = (i128::from(count / ROWS_IN_A_PAGE + 1), Vec::new());
        let bound = |page: i128| i128::from(i64::MIN) + (page << 64) / pages;
        for page in 0..pages {
            let range = format!("high BETWEEN {} AND {}", bound(page), bound(page + 1) - 1);
            for row in self.connection.rows::<3>(&format!("SELECT high, low, digest {} AND {range}", self.all()))? {
                let [Ok(high), Ok(low), Ok(row)] = row.map(|text| text.parse()) else { return Err(damaged()) };
                hashes.push(RowHash { key: [high, low], row });
            }
        }
        hashes.sort_unstable();
        Ok(hashes)
    }

    pub fn store(&mut self, hashes: &[(RowHash, String)], replaces: bool) -> Result<()> {
        for some in hashes.chunks(C::LISTED) {
            if replaces {
                self.connection.execute(&format!("DELETE {}", self.these(some.iter().map(|(hash, _)| *hash))))?;
            }
            let rows = some.iter().map(|(RowHash { key: [high, low], row }, packed)| {
                [Number(&self.item), Number(high), Number(low), Number(row), Text(packed)]
            });
            self.connection.insert(&self.name, &Vec::from_iter(rows))?;
        }
        Ok(())
    }

    pub fn take(&mut self, hashes: &[RowHash]) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        for these in hashes.chunks(C::LISTED).map(|some| self.these(some.iter().copied())).collect::<Vec<_>>() {
            keys.extend(self.connection.rows(&format!("SELECT packed {these}"))?.into_iter().map(|[key]| key));
            self.connection.execute(&format!("DELETE {these}"))?;
        }
        if keys.len() == hashes.len() { Ok(keys) } else { Err(damaged()) }
    }

    pub fn clear(&mut self) -> Result<()> {
        self.connection.execute(&format!("DELETE {}", self.all())).map(drop)
    }
}
