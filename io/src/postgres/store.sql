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

-- Applies all the changes or none, in one round trip, and locks rows in the order given. An insert
-- expects no version, and a delete has none.
CREATE FUNCTION leaseq_write(
    keys text[], expected bigint[], versions bigint[],
    orders text[], timers text[], heads bytea[], bodies bytea[]
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    c record;
BEGIN
    FOR c IN
        SELECT * FROM unnest(keys, expected, versions, orders, timers, heads, bodies)
            AS change (key, expected, version, order_value, timer_value, head, body)
    LOOP
        IF c.expected IS NULL THEN
            INSERT INTO leaseq_documents (key, version, order_value, timer_value, head, body)
                VALUES (c.key, c.version, c.order_value, c.timer_value, c.head, c.body)
                ON CONFLICT DO NOTHING;
        ELSIF c.version IS NULL THEN
            DELETE FROM leaseq_documents WHERE key = c.key COLLATE "C" AND version = c.expected;
        ELSE
            UPDATE leaseq_documents
                SET version = c.version, order_value = c.order_value, timer_value = c.timer_value,
                    head = c.head
                WHERE key = c.key COLLATE "C" AND version = c.expected;
        END IF;
        IF NOT FOUND THEN
            RAISE no_data_found;
        END IF;
    END LOOP;
    RETURN true;
EXCEPTION WHEN no_data_found THEN
    RETURN false;
END $$;
