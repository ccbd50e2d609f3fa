-- A SQL Server table, to plan without a server.
CREATE TABLE dbo.Orders (
    OrderId   int IDENTITY PRIMARY KEY,
    Total     money NOT NULL,
    PlacedAt  datetime2(7) NOT NULL,
    DeliverTo geography NULL
);
GO
