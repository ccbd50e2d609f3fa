//! All tables' captured changes in the log's order, a window of whole transactions at a time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::time::{Duration, Instant};

use intact_core::dialect::tsql::literal;
use intact_core::{Error, Result};

use super::super::client::Client;
use super::queue::{Place, Queue};
use super::{Lsn, latest, lsn_of, position_at};
use crate::follow::{Changes, Stream, lost};
use crate::sql::Connection;

const WINDOW_TRANSACTIONS: u32 = 5000;
/// The capture job itself rests for 5 seconds between scans.
const REST: Duration = Duration::from_millis(200);
/// Azure SQL Database runs it every 20 seconds.
const JOB_PATIENCE: Duration = Duration::from_secs(120);

/// Each queue's next change, with its index.
type Heads = BinaryHeap<Reverse<(Place, usize)>>;

enum Goal {
    None,
    /// The server's time, past which the capture job has yet to come.
    Time {
        time: String,
        since: Instant,
        has_scanned: bool,
    },
    Lsn(Lsn),
}

pub(super) struct SqlServerStream {
    client: Client,
    queues: Vec<Queue>,
    position: String,
    reached: Lsn,
    /// The open window's end, and what is left of it.
    window: Option<(Lsn, Heads)>,
    goal: Goal,
}

impl SqlServerStream {
    pub fn new(client: Client, queues: Vec<Queue>, position: &str) -> Result<Self> {
        let mut stream = Self {
            client,
            queues,
            position: position.to_owned(),
            reached: lsn_of(position)?,
            window: None,
            goal: Goal::None,
        };
        stream.check_kept().map(|()| stream)
    }

    /// It is asked after reading too, since the cleanup job may run meanwhile.
    fn check_kept(&mut self) -> Result<()> {
        let rows = self.client.rows("SELECT object_id, start_lsn FROM cdc.change_tables")?;
        let starts: HashMap<String, String> = rows.into_iter().map(|[id, start]| (id, start)).collect();
        for queue in &self.queues {
            let start = starts.get(&queue.instance.id).map(|start| Lsn::parse(start)).transpose()?;
            if start.is_none_or(|start| start.0 > self.reached.max(queue.loaded).0 + 1) {
                return Err(lost(format!(
                    "the captured changes of {} have been cleaned up past the target's position",
                    queue.name()
                )));
            }
        }
        Ok(())
    }

    /// The job has come past a time once it has found a later commit, or once a scan that began later has found nothing.
    /// Empty scans share a row, which says only when the last one ended, so that takes two of them.
    fn watch_job(&mut self) -> Result<()> {
        let Goal::Time { time, since, has_scanned } = &mut self.goal else { return Ok(()) };
        let at = format!("CAST({} AS datetime)", literal(time));
        let scans: Vec<[String; 4]> = self.client.rows(&format!(
            "SELECT CONVERT(varchar(23), end_time, 126), error_count, tran_count, CASE WHEN last_commit_time > {at} THEN 1 END \
             FROM sys.dm_cdc_log_scan_sessions WHERE session_id > 0 AND (end_time IS NULL OR end_time > {at}) ORDER BY end_time"
        ))?;
        let ended = || scans.iter().filter(|[end, errors, ..]| !end.is_empty() && errors == "0");
        let empty = ended().find(|[_, _, transactions, _]| transactions == "0");
        if ended().any(|[.., is_later]| is_later == "1") || empty.is_some() && *has_scanned {
            self.goal = Goal::Lsn(latest(&mut self.client)?);
        } else if let Some([end, ..]) = empty {
            (*time, *has_scanned) = (end.clone(), true);
        } else if scans.is_empty() && since.elapsed() > JOB_PATIENCE {
            return Err(Error::failed("the capture job has not scanned the log for two minutes")
                .with_help("start SQL Server Agent, and then: EXEC sys.sp_cdc_start_job"));
        }
        Ok(())
    }

    fn open_window(&mut self) -> Result<()> {
        self.watch_job()?;
        let next = format!(
            "SELECT TOP {WINDOW_TRANSACTIONS} start_lsn FROM cdc.lsn_time_mapping WHERE start_lsn > {} ORDER BY start_lsn",
            self.reached
        );
        let end = self.client.rows(&format!("SELECT TOP 1 w.start_lsn FROM ({next}) w ORDER BY w.start_lsn DESC"))?;
        let Some(end) = end.first().map(|[end]| Lsn::parse(end)).transpose()? else { return Ok(()) };
        let mut heads = BinaryHeap::new();
        for (index, queue) in self.queues.iter_mut().enumerate() {
            queue.open(&mut self.client, self.reached, end)?;
            heads.extend(queue.peek(&mut self.client, end)?.map(|place| Reverse((place, index))));
        }
        self.window = Some((end, heads));
        Ok(())
    }
}

impl Stream for SqlServerStream {
    fn fill(&mut self, changes: &mut Changes) -> Result<()> {
        if self.window.is_none() {
            self.open_window()?;
        }
        let Some((end, heads)) = &mut self.window else {
            std::thread::sleep(REST);
            return Ok(());
        };
        while let Some(Reverse((place, index))) = heads.pop() {
            self.queues[index].take(place, changes)?;
            heads.extend(self.queues[index].peek(&mut self.client, *end)?.map(|place| Reverse((place, index))));
            if changes.is_full() {
                return Ok(());
            }
        }
        let end = *end;
        self.check_kept()?;
        (self.position, self.reached, self.window) = (position_at(&mut self.client, end)?, end, None);
        Ok(())
    }

    fn is_between_transactions(&self) -> bool {
        self.window.is_none()
    }

    fn position(&self) -> String {
        self.position.clone()
    }

    fn aim(&mut self, _is_last: bool) -> Result<()> {
        let [time] = self.client.row("SELECT CONVERT(varchar(23), GETDATE(), 126)")?;
        self.goal = Goal::Time { time, since: Instant::now(), has_scanned: false };
        Ok(())
    }

    fn has_arrived(&self) -> bool {
        matches!(self.goal, Goal::Lsn(goal) if self.reached >= goal)
    }
}
