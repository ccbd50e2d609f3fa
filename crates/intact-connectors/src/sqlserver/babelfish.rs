//! Everything in which Babelfish for PostgreSQL needs other treatment than SQL Server.

/// Its collations have names of their own. The default one is what a script would call this.
pub(super) fn collation(name: String) -> String {
    if name == "bbf_unicode_cp1_ci_as" { "SQL_Latin1_General_CP1_CI_AS".to_owned() } else { name }
}
