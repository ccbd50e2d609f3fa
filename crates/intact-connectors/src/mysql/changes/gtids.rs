//! Sets of transaction ids, which mean the same on every server that has the transactions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub(super) enum Gtid {
    /// The first server's UUID in hexadecimal, and its count.
    MySql(String, u64),
    MariaDb {
        domain: u32,
        server: u32,
        number: u64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Gtids {
    /// By server: ranges in order, each with its last number.
    MySql(BTreeMap<String, Vec<(u64, u64)>>),
    /// By domain: the latest transaction's server and number.
    MariaDb(BTreeMap<u32, (u32, u64)>),
}

impl Gtids {
    /// `None` for a set that has tags.
    pub fn parse(text: &str, is_mariadb: bool) -> Option<Self> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        let of_domain = |item: &str| {
            let [domain, server, number] = Vec::from_iter(item.split('-')).try_into().ok()?;
            Some((domain.parse().ok()?, (server.parse().ok()?, number.parse().ok()?)))
        };
        let range = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            first.parse().ok().zip(last.parse().ok())
        };
        let of_server = |item: &str| {
            let (server, ranges) = item.split_once(':')?;
            Some((server.replace('-', "").to_lowercase(), ranges.split(':').map(range).collect::<Option<_>>()?))
        };
        match is_mariadb {
            true => items.map(of_domain).collect::<Option<_>>().map(Self::MariaDb),
            false => items.map(of_server).collect::<Option<_>>().map(Self::MySql),
        }
    }

    pub fn has(&self, id: &Gtid) -> bool {
        match (self, id) {
            (Self::MySql(servers), Gtid::MySql(server, number)) => servers
                .get(server)
                .is_some_and(|ranges| ranges.iter().any(|(first, last)| (first..=last).contains(&number))),
            (Self::MariaDb(domains), Gtid::MariaDb { domain, number, .. }) => {
                domains.get(domain).is_some_and(|(_, latest)| number <= latest)
            }
            _ => false,
        }
    }

    pub fn add(&mut self, id: Gtid) {
        match (self, id) {
            (Self::MySql(servers), Gtid::MySql(server, number)) => {
                let ranges = servers.entry(server).or_default();
                ranges.insert(ranges.partition_point(|(first, _)| *first < number), (number, number));
                ranges.dedup_by(|next, earlier| {
                    let joins = next.0 <= earlier.1.saturating_add(1);
                    earlier.1 = if joins { earlier.1.max(next.1) } else { earlier.1 };
                    joins
                });
            }
            (Self::MariaDb(domains), Gtid::MariaDb { domain, server, number }) => {
                _ = domains.insert(domain, (server, number))
            }
            _ => {}
        }
    }

    pub fn is_within(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::MySql(ours), Self::MySql(theirs)) => ours.iter().all(|(server, ranges)| {
                let theirs = theirs.get(server).map_or(&[][..], Vec::as_slice);
                ranges.iter().all(|own| theirs.iter().any(|their| their.0 <= own.0 && own.1 <= their.1))
            }),
            (Self::MariaDb(ours), _) => {
                ours.iter().all(|(&domain, &(server, number))| other.has(&Gtid::MariaDb { domain, server, number }))
            }
            _ => false,
        }
    }

    /// As MySQL's request for the log has them, or as the text that MariaDB takes.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::MySql(servers) => {
                let mut out = Vec::from((servers.len() as u64).to_le_bytes());
                for (server, ranges) in servers {
                    out.extend(hex::decode(server).unwrap_or_default());
                    let bounds = ranges.iter().flat_map(|(first, last)| [*first, last.saturating_add(1)]);
                    out.extend([ranges.len() as u64].into_iter().chain(bounds).flat_map(u64::to_le_bytes));
                }
                out
            }
            Self::MariaDb(domains) => {
                let ids = domains.iter().map(|(domain, (server, number))| format!("{domain}-{server}-{number}"));
                Vec::from_iter(ids).join(",").into_bytes()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_that_come_out_of_order_close_their_gaps() {
        let set = |ranges: &str| Gtids::parse(&format!("AB-CD:{ranges},\nef:9"), false).unwrap();
        let mut own = set("1-3");
        [6, 4].into_iter().for_each(|number| own.add(Gtid::MySql("abcd".to_owned(), number)));
        assert!(own.is_within(&set("1-4:6")) && !set("1-6").is_within(&own));
        own.add(Gtid::MySql("abcd".to_owned(), 5));
        assert!(set("1-6").is_within(&own) && !own.has(&Gtid::MySql("abcd".to_owned(), 7)));
        assert!(Gtids::parse("ab:1-3:tag:1", false).is_none());
    }
}
