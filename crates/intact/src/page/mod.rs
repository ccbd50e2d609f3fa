//! A plan or a verification as one HTML page. The page's scripts draw it from the JSON that it holds.

use intact_core::plan::Plan;
use intact_core::{Error, Result};
use serde::Serialize;

use crate::file::draft::Draft;
use crate::{Pipeline, Verification};

const STYLE: &str = include_str!("page.css");
const COMMON: &str = include_str!("common.js");
const PLAN_SCRIPTS: &[&str] = &[
    COMMON,
    include_str!("file.js"),
    include_str!("questions.js"),
    include_str!("choices.js"),
    include_str!("remedies.js"),
    include_str!("tables.js"),
    include_str!("plan.js"),
];
const VERIFY_SCRIPTS: &[&str] = &[COMMON, include_str!("verify.js")];
/// The browser itself then keeps the page off the network.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; \
                      base-uri 'none'; form-action 'none'";

/// Writes self-contained HTML pages, which can be mailed. They hold no password.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Page {
    /// Whether a page has keys and values of rows: a scan's examples, and the rows that differ.
    pub show_values: bool,
}

#[derive(Serialize)]
struct Data<T> {
    intact: &'static str,
    made: String,
    values: bool,
    #[serde(flatten)]
    content: T,
}

#[derive(Serialize)]
struct Planned<'a> {
    plan: &'a Plan,
    ddl: Vec<Option<&'a str>>,
    file: Draft,
}

#[derive(Serialize)]
struct Verified<'a> {
    source: &'a str,
    verification: &'a Verification,
}

impl Page {
    /// The page for a pipeline's plan, on which choosing remedies builds its pipeline file.
    ///
    /// # Errors
    /// As [`Pipeline::to_toml`].
    pub fn of_plan(&self, pipeline: &Pipeline, plan: &Plan) -> Result<String> {
        let plan = if self.show_values { plan.clone() } else { plan.clone().without_values() };
        let ddl = plan.targets.iter().map(|target| target.ddl()).collect();
        self.write("Intact plan", PLAN_SCRIPTS, Planned { plan: &plan, ddl, file: Draft::of(pipeline, &plan)? })
    }

    /// The page for a verification, with a place to sign it off.
    ///
    /// # Errors
    /// None is known.
    pub fn of_verification(&self, verification: &Verification) -> Result<String> {
        let mut verification = verification.clone();
        if !self.show_values {
            let tables = verification.targets.iter_mut().flat_map(|target| &mut target.tables);
            for difference in tables.flat_map(|table| &mut table.differences) {
                difference.key.iter_mut().for_each(|part| part.value.clear());
                difference.columns.iter_mut().for_each(|it| (it.source, it.target) = Default::default());
            }
        }
        let content = Verified { source: &verification.source, verification: &verification };
        self.write("Intact verification", VERIFY_SCRIPTS, content)
    }

    fn write(&self, title: &str, scripts: &[&str], content: impl Serialize) -> Result<String> {
        let made = format!("{:.0}", jiff::Timestamp::now());
        let data = Data { intact: env!("CARGO_PKG_VERSION"), made, values: self.show_values, content };
        // Without a `<`, no name can end the element or open a comment in it.
        let data = serde_json::to_string(&data).map_err(Error::failed)?.replace('<', "\\u003c");
        let scripts = scripts.concat();
        Ok(format!(
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
{STYLE}</style>
</head>
<body>
<noscript>This page needs JavaScript. Save it, and open it in a browser.</noscript>
<script type="application/json" id="data">{data}</script>
<script>
"use strict";
{scripts}</script>
</body>
</html>
"#
        ))
    }
}
