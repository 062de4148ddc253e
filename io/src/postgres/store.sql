CREATE TABLE leaseq_store (format integer NOT NULL);
INSERT INTO leaseq_store VALUES (1);

-- With a larger cache, a later draw on another connection could be a smaller number.
CREATE SEQUENCE leaseq_numbers CACHE 1;

CREATE TABLE leaseq_documents (
    key text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL,
    order_value text COLLATE "C",
    timer_value text COLLATE "C",
    head bytea NOT NULL,
    body bytea NOT NULL
) WITH (
    -- Dead entries gather at the front of an index, where every take has to pass them.
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_threshold = 1000,
    vacuum_index_cleanup = true,
    -- Truncating locks the whole table.
    vacuum_truncate = false
);
ALTER TABLE leaseq_documents ALTER body SET STORAGE EXTERNAL;

CREATE INDEX leaseq_documents_order ON leaseq_documents (order_value) WHERE order_value IS NOT NULL;
CREATE INDEX leaseq_documents_timer ON leaseq_documents (timer_value) WHERE timer_value IS NOT NULL;
