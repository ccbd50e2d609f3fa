-- An Oracle schema, as a SQL*Plus script. Its rows are in exports/.
CREATE TABLE customers (
    customer_id NUMBER(9) PRIMARY KEY,
    name        VARCHAR2(60 CHAR) NOT NULL,
    credit      NUMBER,
    created_by  VARCHAR2(30) DEFAULT USER
);

CREATE TABLE orders (
    order_id    NUMBER(18) PRIMARY KEY,
    customer_id NUMBER(9) NOT NULL REFERENCES customers,
    total       NUMBER(12, 2) NOT NULL,
    placed      DATE NOT NULL,
    changed_at  TIMESTAMP(9) NOT NULL
);
