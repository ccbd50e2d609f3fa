//! The places where a plan quotes a row's value, and a plan without those.

use super::Plan;

const BEFORE_STRAY: &str = "it has `";
const AFTER_STRAY: &str = "` among values of another type";

/// Says that a value keeps a file's column from having a type, in words that [`Plan::without_values`] can find.
pub fn stray_value(shown: &str) -> String {
    [BEFORE_STRAY, shown, AFTER_STRAY].concat()
}

fn withhold(text: &mut String) {
    let line = |line: &str| {
        let parts =
            line.split_once(BEFORE_STRAY).and_then(|(start, rest)| Some((start, rest.rsplit_once(AFTER_STRAY)?)));
        parts.map_or(line.to_owned(), |(start, (_, end))| {
            format!("{start}it has a value of another type than the rest{end}")
        })
    };
    if text.contains(AFTER_STRAY) {
        *text = text.split_inclusive('\n').map(line).collect();
    }
}

impl Plan {
    /// The same plan without any row's key or value, for people who may not see those.
    #[must_use]
    pub fn without_values(mut self) -> Self {
        for target in &mut self.targets {
            target.ddl.iter_mut().for_each(withhold);
            for table in &mut target.tables {
                table.differences.iter_mut().for_each(withhold);
                table.findings.iter_mut().for_each(|finding| withhold(&mut finding.reason));
                for column in &mut table.columns {
                    column.findings.iter_mut().for_each(|finding| withhold(&mut finding.reason));
                    column.scan.iter_mut().for_each(|scan| scan.examples.clear());
                }
            }
        }
        self
    }
}
