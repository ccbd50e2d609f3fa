//! A session: its login, its tokens, and running a statement to its end.

use std::time::Duration;

use bytes::Bytes;
use intact_core::dialect::SqlDialect;
use intact_core::dialect::snowflake::Snowflake;
use intact_core::{Cause, Error, Result};
use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::Answer;
use super::reply::Reply;
use super::web::{self, BRIEF, PATIENT, Web};
use super::{Settings, login};
use crate::Cancel;

const IN_PROGRESS: [&str; 2] = ["333333", "333334"];
const TOKEN_EXPIRED: &str = "390112";
const SESSION_GONE: [&str; 5] = ["390104", "390111", "390113", "390114", "390115"];

#[derive(Deserialize)]
struct Verdict {
    #[serde(default)]
    success: bool,
    code: Option<String>,
    message: Option<String>,
    data: Option<Facts>,
}

/// What any answer may have, beside a result.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Facts {
    #[serde(alias = "sessionToken")]
    token: Option<String>,
    master_token: Option<String>,
    session_id: Option<i64>,
    get_result_url: Option<String>,
    sql_state: Option<String>,
}

impl Verdict {
    fn has(&self, codes: &[&str]) -> bool {
        self.code.as_deref().is_some_and(|code| codes.contains(&code))
    }

    fn error(&self) -> Error {
        let (code, state) =
            (self.code.as_deref().unwrap_or("no code"), self.data.as_ref().and_then(|it| it.sql_state.as_deref()));
        let error = Error::failed(format!(
            "{} ({code})",
            self.message.as_deref().unwrap_or("it failed").trim().replace('\n', " ")
        ));
        let help = match code {
            // A lock's timeout and a deadlock.
            "000625" | "090067" => return error.because(Cause::Passing),
            _ if self.has(&SESSION_GONE) => return error.context("the session has ended").because(Cause::Passing),
            _ if state.is_some_and(|state| state.starts_with("22") || state.starts_with("23"))
                && code.starts_with('1') =>
            {
                return error.because(Cause::Data);
            }
            "000606" => "add warehouse=NAME to the URL, with a role that has USAGE on it",
            "090064" | "090073" => "resume the warehouse or give it AUTO_RESUME, and check its resource monitor",
            "002003" | "002043" | "003001" | "090105" => {
                "check the name, and the grants of the role; role=NAME picks another"
            }
            "000707" => "raise the table's DATA_RETENTION_TIME_IN_DAYS, or copy with --consistency none",
            "390100" | "390102" => "check the user and its password; a service user needs private_key_file=FILE",
            "390144" => "check the account, the user, its RSA_PUBLIC_KEY, and this machine's clock",
            "390303" | "390318" | "394400" | "394401" => "get a new token",
            _ if code.starts_with("39") => {
                "check the user, role, warehouse, database and schema, and the network policy"
            }
            _ => return error,
        };
        error.with_help(help).because(Cause::Surroundings)
    }
}

pub(super) struct Link {
    settings: Settings,
    pub cancel: Cancel,
    token: String,
    master_token: String,
    pub session: Option<i64>,
    /// How many logins it has had. Each loses what the session held.
    pub logins: u32,
    statements: u64,
    /// The server may then still be at work on a statement.
    pub has_failed: bool,
}

fn request_id() -> String {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid().to_string()
}

impl Link {
    fn logged_out(settings: &Settings, cancel: &Cancel) -> Self {
        let (settings, cancel) = (settings.clone(), cancel.clone());
        let (token, master_token) = Default::default();
        Self { settings, cancel, token, master_token, session: None, logins: 0, statements: 0, has_failed: false }
    }

    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let mut link = Self::logged_out(settings, cancel);
        link.log_in().map(|()| link)
    }

    /// Gives its session to another.
    pub fn hand_over(&mut self) -> Self {
        std::mem::replace(self, Self::logged_out(&self.settings, &self.cancel))
    }

    /// The server carries out a request once, however often it gets its id.
    fn send(
        &self,
        path: &str,
        parameters: &[(&str, &str)],
        token: &str,
        body: Option<&Value>,
        patience: Duration,
    ) -> Result<(Verdict, Reply)> {
        let is_put = body.and_then(|body| body["sqlText"].as_str()).is_some_and(|sql| sql.starts_with("PUT "));
        let accepted = if is_put { "application/json" } else { "application/snowflake" };
        let (web, body) = (Web::shared()?, body.map(|body| Bytes::from(body.to_string())));
        let url =
            Url::parse_with_params(&format!("{}{path}", self.settings.origin), parameters).map_err(Error::usage)?;
        let (token, method) = (token.to_owned(), if body.is_some() { Method::POST } else { Method::GET });
        let request = move |retries: u32| {
            let mut url = url.clone();
            url.query_pairs_mut().append_pair("request_guid", &request_id());
            if retries > 0 {
                url.query_pairs_mut().append_pair("retryCount", &retries.to_string());
            }
            let mut request = web.http.request(method.clone(), url).header("accept", accepted);
            if !token.is_empty() {
                request = request.header("authorization", format!("Snowflake Token=\"{token}\""));
            }
            request.header("content-type", "application/json").body(body.clone().unwrap_or_default())
        };
        let (status, body) = web.start(web::send::<Reply>(request, patience)).wait(&self.cancel)?;
        let verdict = serde_json::from_slice(&body.json).map_err(|_| {
            Error::failed(format!("it answered {status}, and not as Snowflake does"))
                .with_help("check the account's name")
        })?;
        Ok((verdict, body))
    }

    fn take_tokens(&mut self, verdict: Verdict) -> Result<()> {
        match verdict {
            Verdict {
                success: true, data: Some(Facts { token: Some(token), master_token, session_id, .. }), ..
            } => {
                self.token = token;
                self.master_token = master_token.unwrap_or_else(|| self.master_token.clone());
                self.session = session_id.or(self.session);
                Ok(())
            }
            other => Err(other.error()),
        }
    }

    fn log_in(&mut self) -> Result<()> {
        let Settings { database, warehouse, role, .. } = &self.settings;
        let (id, database) = (request_id(), Snowflake.quote(database));
        let mut parameters = vec![("requestId", id.as_str()), ("databaseName", &database)];
        let schema = Snowflake.quote(&self.settings.schema);
        parameters.extend(self.settings.enters_schema.then_some(("schemaName", schema.as_str())));
        parameters.extend(warehouse.as_deref().map(|name| ("warehouse", name)));
        parameters.extend(role.as_deref().map(|name| ("roleName", name)));
        let body = login::request(&self.settings)?;
        let (verdict, _) = self.send("/session/v1/login-request", &parameters, "", Some(&body), BRIEF)?;
        self.logins += 1;
        self.take_tokens(verdict)
    }

    /// A session's token lasts for an hour.
    fn ask(&mut self, path: &str, id: &str, body: Option<&Value>) -> Result<(Verdict, Reply)> {
        let answer = self.send(path, &[("requestId", id)], &self.token, body, PATIENT)?;
        if !answer.0.has(&[TOKEN_EXPIRED]) {
            return Ok(answer);
        }
        let renewal = json!({"oldSessionToken": self.token, "requestType": "RENEW"});
        let parameters = [("requestId", &*request_id())];
        match self.send("/session/token-request", &parameters, &self.master_token, Some(&renewal), PATIENT)? {
            refusal @ (Verdict { success: false, .. }, _) => return Ok(refusal),
            (verdict, _) => self.take_tokens(verdict)?,
        }
        self.send(path, &[("requestId", id)], &self.token, body, PATIENT)
    }

    fn complete(&mut self, id: &str, request: &Value, is_alone: bool) -> Result<Answer> {
        let (path, mut progress) = ("/queries/v1/query-request", None);
        let mut answer = self.ask(path, id, Some(request))?;
        if is_alone && answer.0.has(&SESSION_GONE) {
            answer = self.log_in().and_then(|()| self.ask(path, id, Some(request)))?;
        }
        while answer.0.has(&IN_PROGRESS) {
            progress = answer.0.data.and_then(|facts| facts.get_result_url).or(progress);
            let path = progress.as_deref().filter(|path| path.starts_with('/')).ok_or_else(crate::sql::odd_answer)?;
            answer = self.ask(path, &request_id(), None)?;
        }
        if answer.0.success { Answer::parse(answer.1) } else { Err(answer.0.error()) }
    }

    fn submit(&mut self, sql: &str, only_describes: bool, is_alone: bool) -> Result<Answer> {
        self.cancel.check()?;
        self.statements += 1;
        let request =
            json!({"sqlText": sql, "asyncExec": false, "sequenceId": self.statements, "describeOnly": only_describes});
        let id = request_id();
        self.complete(&id, &request, is_alone).inspect_err(|_| {
            self.has_failed = true;
            if self.cancel.is_cancelled() {
                self.tell("/queries/v1/abort-request", &[], &json!({"requestId": id}));
            }
        })
    }

    /// Runs a statement that needs nothing of the session, so that one which has ended can be replaced.
    pub fn run(&mut self, sql: &str) -> Result<Answer> {
        self.submit(sql, false, true)
    }

    /// Runs one that needs this very session, with its transaction and its stage.
    pub fn run_in_session(&mut self, sql: &str) -> Result<Answer> {
        self.submit(sql, false, false)
    }

    pub fn describe(&mut self, query: &str) -> Result<Answer> {
        self.submit(query, true, true)
    }

    /// A last word, which is not waited for long.
    fn tell(&mut self, path: &str, parameters: &[(&str, &str)], body: &Value) {
        let limit = Cancel::default();
        let (own, timer) = (std::mem::replace(&mut self.cancel, limit.clone()), limit.clone());
        std::thread::spawn(move || timer.sleep(BRIEF).map(|()| timer.cancel()));
        let id = request_id();
        let _ = self.send(path, &[parameters, &[("requestId", &id)]].concat(), &self.token, Some(body), Duration::ZERO);
        limit.cancel();
        self.cancel = own;
    }
}

impl Drop for Link {
    /// This also rolls its transaction back, and removes its stage with any files.
    fn drop(&mut self) {
        if !self.token.is_empty() {
            self.tell("/session", &[("delete", "true")], &json!({}));
        }
    }
}
