//! Bulk load. The driver sends the statement and the columns' description, and the rows are encoded here.

use intact_core::dialect::tsql::literal;
use intact_core::domain::Domain;
use intact_core::plan::Load;
use intact_core::{Error, Result};
use mssql_tds::connection::bulk_copy::{BulkCopy, BulkLoadRow, ColumnMapping};
use mssql_tds::connection::tds_client::{ResultSet, TdsClient};
use mssql_tds::core::TdsResult;
use mssql_tds::datatypes::bulk_copy_metadata::{BulkCopyColumnMetadata, SqlDbType};
use mssql_tds::message::bulk_load::StreamingBulkLoadWriter;
use mssql_tds::test_client_support::MetadataRetriever;

use super::client::{Client, failure};
use super::code_page;
use super::encode::{DECIMAL_BYTES, Field, Framing};
use crate::sql::Connection;
use crate::target::{Inlet, Rows, WriteError};

const ROW_TOKEN: u8 = 0xd1;

/// A batch's rows, which pass with the driver for one row, so that it is not called for each value.
struct Encoded {
    bytes: Vec<u8>,
    columns: usize,
}

#[async_trait::async_trait]
impl BulkLoadRow for Encoded {
    async fn write_to_packet(&self, writer: &mut StreamingBulkLoadWriter<'_>, column: &mut usize) -> TdsResult<()> {
        *column = self.columns;
        // The driver has sent the first row's token.
        writer.write_raw_bytes(self.bytes.get(1..).unwrap_or_default()).await
    }
}

/// A table's columns. The driver's own query for them gathers their names in a variable, which no server promises to do.
struct Described(Vec<BulkCopyColumnMetadata>);

impl Described {
    fn read(client: &mut Client, table: &str) -> Result<Self> {
        let own = format!("object_id = OBJECT_ID({})", literal(table));
        let query = format!("SELECT collation_name, scale FROM sys.columns WHERE {own} ORDER BY column_id");
        let catalog = client.rows(&query)?;
        let driver = &mut client.driver;
        let described = async {
            driver.execute(format!("SELECT TOP 0 * FROM {table}"), ()).await?;
            let columns: Vec<_> = driver.get_metadata().iter().map(BulkCopyColumnMetadata::from).collect();
            driver.close_query().await.map(|()| columns)
        };
        let mut columns = client.link.wait(async { described.await.map_err(failure) })?;
        if columns.len() != catalog.len() {
            return Err(Error::failed("the server's catalog lacks columns of the staging table"));
        }
        for (column, [collation, scale]) in columns.iter_mut().zip(catalog) {
            match column.sql_type {
                SqlDbType::Decimal | SqlDbType::Numeric => column.length = DECIMAL_BYTES.into(),
                // A server that keeps fewer digits than were declared says so only here.
                SqlDbType::Time | SqlDbType::DateTime2 | SqlDbType::DateTimeOffset => {
                    column.scale = scale.parse().unwrap_or(column.scale)
                }
                _ => {}
            }
            column.collation_name = Some(collation).filter(|name| !name.is_empty());
        }
        Ok(Self(columns))
    }
}

#[async_trait::async_trait]
impl MetadataRetriever for Described {
    async fn retrieve_metadata(
        &mut self,
        _: &mut TdsClient,
        _: &str,
        _: u32,
    ) -> TdsResult<Vec<BulkCopyColumnMetadata>> {
        Ok(self.0.clone())
    }
}

/// How the server describes a column decides how its values are sent.
pub(super) fn field(column: &BulkCopyColumnMetadata, domain: &Domain) -> Option<(Field, Framing)> {
    let (precision, scale) = (column.precision, column.scale);
    let field = match column.sql_type {
        SqlDbType::Bit => Field::Bit,
        SqlDbType::TinyInt => Field::Int { bytes: 1 },
        SqlDbType::SmallInt => Field::Int { bytes: 2 },
        SqlDbType::Int => Field::Int { bytes: 4 },
        SqlDbType::BigInt => Field::Int { bytes: 8 },
        SqlDbType::Real | SqlDbType::Float => Field::Float { single: column.sql_type == SqlDbType::Real },
        SqlDbType::Decimal | SqlDbType::Numeric if domain.scaled()?.scale == u32::from(scale) => {
            Field::Decimal { precision, scale }
        }
        SqlDbType::Money | SqlDbType::SmallMoney => Field::Money { small: column.sql_type == SqlDbType::SmallMoney },
        SqlDbType::Date => Field::Date,
        SqlDbType::Time => Field::Time { scale },
        SqlDbType::DateTime2 => Field::DateTime2 { scale },
        SqlDbType::DateTimeOffset => Field::Offset { scale },
        SqlDbType::DateTime | SqlDbType::SmallDateTime => {
            Field::DateTime { small: column.sql_type == SqlDbType::SmallDateTime }
        }
        SqlDbType::UniqueIdentifier => Field::Guid,
        SqlDbType::Udt if *domain == Domain::Hierarchy => Field::Hierarchy,
        SqlDbType::Binary | SqlDbType::VarBinary | SqlDbType::Udt => Field::Bytes,
        SqlDbType::NChar | SqlDbType::NVarChar | SqlDbType::Xml | SqlDbType::Json => Field::Utf16,
        SqlDbType::Char | SqlDbType::VarChar => Field::Narrow(code_page::of(column.collation?)?),
        SqlDbType::Vector => Field::Vector,
        SqlDbType::Variant => Field::Variant,
        _ => return None,
    };
    let framing = match field {
        _ if column.is_plp() => Framing::Chunked,
        Field::Bytes | Field::Hierarchy | Field::Utf16 | Field::Narrow(_) | Field::Vector => Framing::Counted(2),
        Field::Variant => Framing::Counted(4),
        _ => Framing::Counted(1),
    };
    Some((field, framing))
}

/// `fields` has each column's type, and the most bytes that the server takes for it.
fn encode(rows: &Rows<'_>, fields: &[(Field, Framing, usize)], capacity: usize) -> Result<Encoded, WriteError> {
    let mut bytes = Vec::with_capacity(capacity);
    for row in 0..rows.len {
        bytes.push(ROW_TOKEN);
        for (column, (values, &(field, framing, most))) in rows.columns.iter().zip(fields).enumerate() {
            let start = bytes.len();
            let written = field.write(framing, values.get(row), &mut bytes);
            // In a code page with characters of two bytes, a length is not one of characters.
            let fits = written.and_then(|()| {
                (bytes.len() - start <= most).then_some(()).ok_or("it is longer than the column's limit")
            });
            fits.map_err(|reason| WriteError::Row { row, column: Some(column), reason: reason.to_owned() })?;
        }
    }
    Ok(Encoded { bytes, columns: fields.len() })
}

/// Loads a staging table, whose columns are the load's, and says how many rows were sent.
pub(super) fn load(client: &mut Client, table: &str, load: &Load, inlet: &mut dyn Inlet) -> Result<u64, WriteError> {
    let Described(described) = Described::read(client, table)?;
    let driver = &mut client.driver;
    client.link.wait(async {
        // Loads that lock the whole of a heap do not block each other, and are logged least.
        let mut bulk = BulkCopy::with_retriever(driver, table, Box::new(Described(described.clone())))
            .timeout(std::time::Duration::ZERO)
            .keep_nulls(true)
            .table_lock(true);
        let mut fields = Vec::new();
        for (index, column) in load.columns.iter().enumerate() {
            let found = described.get(index).and_then(|own| Some((own, field(own, &column.domain)?)));
            let unknown = || Error::failed(format!("the server describes the column {} as another type", column.name));
            let (own, (field, framing)) = found.ok_or_else(unknown)?;
            let most = usize::try_from(own.length).ok().filter(|_| framing == Framing::Counted(2));
            fields.push((field, framing, most.map_or(usize::MAX, |most| most + 2)));
            bulk = bulk.add_column_mapping(ColumnMapping::by_ordinal(index, &own.column_name));
        }
        let (mut sent, mut capacity, mut stopped) = (0, 0, None);
        let batches = std::iter::from_fn(|| {
            let next = stopped.is_none().then(|| inlet.next().map_err(WriteError::from).transpose())??;
            let encoded = next.and_then(|rows| encode(&rows, &fields, capacity).inspect(|_| sent += rows.len as u64));
            encoded.inspect(|encoded| capacity = encoded.bytes.len()).map_err(|error| stopped = Some(error)).ok()
        });
        // After a failure the stream ends in order, and its transaction is never committed.
        let outcome = bulk.write_to_server_zerocopy(batches.fuse()).await;
        stopped.map_or_else(|| outcome.map(|_| sent).map_err(|error| failure(error).into()), Err)
    })
}
