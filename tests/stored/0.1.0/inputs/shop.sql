CREATE TYPE mood AS ENUM ('glad', 'sad');
CREATE TABLE orders (id bigint PRIMARY KEY, feeling mood, total numeric(12,2), placed timestamptz(3), note varchar(20));
CREATE TABLE lines (number serial, product text, day text, price numeric, spare text, old text, touched timestamp);
CREATE TABLE scratch (id int);
CREATE TABLE drafts (id int);
