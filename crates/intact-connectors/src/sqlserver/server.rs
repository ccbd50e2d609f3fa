//! What one server and database can do.

use intact_core::dialect::tsql::{self, TSql};
use intact_core::dialect::{Engine, SqlDialect};
use intact_core::schema::TableName;
use intact_core::{Error, Result};

use super::babelfish;
use super::catalog::folded;
use super::client::Client;
use crate::sql::Connection;

/// The last two say whether the catalog has what later versions added.
const SERVER: &str = "SELECT SERVERPROPERTY('ProductVersion'), SERVERPROPERTY('EngineEdition'), @@VERSION, @@SERVERNAME, \
    DB_NAME(), SCHEMA_NAME(), COL_LENGTH('sys.columns', 'vector_dimensions'), OBJECT_ID('sys.security_predicates')";

const DATABASES: &str = "SELECT name, snapshot_isolation_state, is_read_committed_snapshot_on FROM sys.databases";

const PREVIEW: &str = "SELECT 1 FROM sys.database_scoped_configurations WHERE name = 'PREVIEW_FEATURES' AND CAST(value AS nvarchar(20)) = '1'";

/// What a transaction can count on in the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Isolation {
    Snapshot,
    /// Each statement sees one moment.
    StatementSnapshot,
    Locking,
}

pub(super) struct Server {
    pub dialect: TSql,
    pub default_schema: String,
    pub isolation: Isolation,
    pub is_babelfish: bool,
    identity: String,
    pub has_policies: bool,
}

impl Server {
    pub fn read(client: &mut Client) -> Result<Self> {
        let [version, edition, product, name, database, schema, vectors, policies] = client.row(SERVER)?;
        let own = client.rows(DATABASES)?.into_iter().find(|[name, ..]: &[String; 3]| *name == database);
        let [_, snapshot, statement_snapshot] = own.unwrap_or_default();
        let is_babelfish = babelfish::is(&product);
        let engine = match edition.as_str() {
            _ if is_babelfish => Engine::SqlServer,
            "5" => Engine::AzureSql,
            "12" => Engine::FabricSql,
            "6" | "11" => {
                return Err(Error::failed(
                    "it is a Synapse pool or a Fabric warehouse, whose types and loads are not SQL Server's",
                ));
            }
            _ => Engine::SqlServer,
        };
        let year = match version.split('.').next().and_then(|major| major.parse::<u32>().ok()) {
            _ if !vectors.is_empty() || engine != Engine::SqlServer => tsql::NEWEST,
            Some(13) => 2016,
            Some(14) => 2017,
            Some(15) => 2019,
            // A managed instance, like Babelfish, calls itself 12.
            major if major > Some(15) || edition == "8" || is_babelfish => 2022,
            _ => {
                return Err(Error::failed(format!(
                    "it is version {version}, and Intact needs SQL Server 2016 or later"
                )));
            }
        };
        let mut dialect = TSql { version: year, ..TSql::new(engine) };
        dialect.preview_features |= engine == Engine::SqlServer && year >= 2025 && client.any(PREVIEW)?;
        let isolation = match (snapshot.as_str(), statement_snapshot.as_str()) {
            ("1", _) => Isolation::Snapshot,
            (_, "1") => Isolation::StatementSnapshot,
            _ => Isolation::Locking,
        };
        Ok(Self {
            dialect,
            default_schema: if schema.is_empty() { "dbo".to_owned() } else { schema },
            isolation,
            identity: format!("{name} {database}"),
            is_babelfish,
            has_policies: !policies.is_empty(),
        })
    }

    pub fn read_collations(&mut self, client: &mut Client) -> Result<()> {
        let names = client.rows("SELECT name FROM sys.fn_helpcollations()")?.into_iter();
        self.dialect.collations = Some(names.map(|[name]| babelfish::collation(name).to_lowercase()).collect());
        Ok(())
    }

    pub fn place(&self, table: &TableName) -> String {
        format!("sqlserver {} {:?}", self.identity.to_lowercase(), folded(table))
    }

    pub fn sql(&self, table: &TableName) -> String {
        self.dialect.qualified(table)
    }
}
