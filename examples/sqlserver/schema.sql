-- A SQL Server database. Its rows are in exports/, in bcp's character format and UTF-8.
CREATE TABLE [dbo].[Customers] (
    [CustomerId] int IDENTITY(1, 1) NOT NULL PRIMARY KEY,
    [Name]       nvarchar(60) NOT NULL,
    [Location]   geography NULL
);
GO
CREATE TABLE [dbo].[Orders] (
    [OrderId]    int IDENTITY(1, 1) NOT NULL PRIMARY KEY,
    [CustomerId] int NOT NULL REFERENCES [dbo].[Customers] ([CustomerId]),
    [Total]      money NOT NULL,
    [PlacedAt]   datetime2(7) NOT NULL
);
GO
CREATE INDEX [IX_Orders_CustomerId] ON [dbo].[Orders] ([CustomerId]);
GO
