"""Runs one Python peer on `lineitem`, in a process of its own: peers.py NAME SOURCE TARGET"""

import sys

QUERY = "SELECT * FROM lineitem"


def connectorx(source: str, target: str, partitions: int) -> None:
    import connectorx
    import pyarrow.parquet

    split = {"partition_on": "l_id", "partition_num": partitions} if partitions > 1 else {}
    pyarrow.parquet.write_table(connectorx.read_sql(source, QUERY, return_type="arrow", **split), target)


def adbc(source: str, target: str) -> None:
    import adbc_driver_postgresql.dbapi
    import pyarrow.parquet

    with adbc_driver_postgresql.dbapi.connect(source) as connection, connection.cursor() as cursor:
        cursor.execute(QUERY)
        batches = cursor.fetch_record_batch()
        with pyarrow.parquet.ParquetWriter(target, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)


def apitap(source: str, target: str) -> None:
    import apitap

    apitap.transfer(source, target, table="lineitem", dest_table="lineitem")


if __name__ == "__main__":
    name, source, target = sys.argv[1:]
    if name.startswith("connectorx"):
        connectorx(source, target, partitions=int(name.removeprefix("connectorx-")))
    else:
        {"adbc": adbc, "apitap": apitap}[name](source, target)
