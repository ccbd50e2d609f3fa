-- The example database. Rebuild it with: rm examples/shop.db && sqlite3 examples/shop.db < examples/shop.sql
PRAGMA page_size = 1024;

CREATE TABLE customers (
  id INTEGER PRIMARY KEY,
  name VARCHAR(60) NOT NULL,
  postcode VARCHAR(10),
  joined DATE NOT NULL
);
INSERT INTO customers VALUES
  (1, 'Bäckerei Süd', '01067', '2019-04-01'),
  (2, '喫茶 さくら', '100-0001', '2020-02-29'),
  (3, 'The "Corner" Café', '', '2023-11-30'),
  (4, 'Walk-in', NULL, '0001-01-01');

CREATE TABLE products (
  sku VARCHAR(12) PRIMARY KEY NOT NULL,
  title TEXT NOT NULL,
  price NUMERIC(10,2) NOT NULL,
  kilograms REAL,
  in_stock BOOLEAN NOT NULL,
  swatch BLOB
);
INSERT INTO products VALUES
  ('007', 'Espresso beans', 19.99, 1.0, 1, x'4b2e1e'),
  ('7', 'Filter papers', 0.10, 0.1, 1, x'ffffff'),
  ('tea', 'Sencha 🍵', 8.50, 0.25, 0, x'00ff00'),
  ('TEA', 'Assam', 6.00, 0.5, 1, x''),
  ('roaster', 'Drum roaster', 12345678.90, NULL, 0, NULL);

CREATE TABLE orders (
  id INTEGER PRIMARY KEY,
  customer_id INTEGER NOT NULL REFERENCES customers,
  sku VARCHAR(12) NOT NULL REFERENCES products,
  quantity INTEGER NOT NULL,
  placed_at DATETIME NOT NULL,
  valid_until DATETIME
);
INSERT INTO orders VALUES
  (1, 1, '007', 12, '2025-03-30 02:30:00', '9999-12-31 23:59:59.999999'),
  (2, 2, 'tea', 3, '2025-06-01 12:00:00.123456', NULL),
  (3, 3, 'TEA', 1, '2025-06-01 12:00:01', '2025-07-01 00:00:00'),
  (9007199254740993, 4, '7', 200, '2025-12-31 23:59:59', NULL);
