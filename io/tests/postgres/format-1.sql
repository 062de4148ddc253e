-- A dump of a store of format 1, for whichever schema is current. It must open for ever.
CREATE FUNCTION leaseq_write(keys text[], expected bigint[], versions bigint[], orders text[], timers text[], heads bytea[], bodies bytea[]) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE TABLE leaseq_documents (
    key text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    order_value text COLLATE pg_catalog."C",
    timer_value text COLLATE pg_catalog."C",
    head bytea NOT NULL,
    body bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='1000', vacuum_index_cleanup='true', vacuum_truncate='false');
ALTER TABLE ONLY leaseq_documents ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE SEQUENCE leaseq_numbers
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE leaseq_store (
    format integer NOT NULL
);
INSERT INTO leaseq_documents VALUES ('/queues/jobs', -1577875430057364389, NULL, NULL, '\x01040000006a6f627300000000000000000103000000307500000000000060ea000000000000000000', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/message/0000000000000002', -2937967608294150962, 'jobs/dead/0000000000000002', 'jobs/died/1a2aceb7658/0000000000000002', '\x01005176ebaca201000000ffffffffff030000010000000000045876ebaca20100000300000077687900000000', '\x64656164');
INSERT INTO leaseq_documents VALUES ('jobs/dedupe/6b', -7921448894496346778, NULL, NULL, '\x010500000000000000ffffffffff030000', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/message/0000000000000005', -4431551368508527128, 'jobs/delayed/', 'jobs/due/00000000000/0000000000000005', '\x01006176ebaca201000000ffffffffff030000000000000000020000000000000000190000000301000067040100006b050500007472616365060200006131', '\x6669727374');
INSERT INTO leaseq_documents VALUES ('jobs/message/0000000000000007', -4431551368508527128, 'jobs/delayed/', 'jobs/due/00000000000/0000000000000007', '\x01006176ebaca201000000ffffffffff030000000000000000020000000000000000050000000301000067', '\x7365636f6e64');
INSERT INTO leaseq_documents VALUES ('jobs/message/0000000000000008', -4431551368508527128, 'jobs/ready/2/0000000000000008', NULL, '\x01076176ebaca201000000ffffffffff0300000000000000000000000000', '\x');
INSERT INTO leaseq_store VALUES (1);
SELECT pg_catalog.setval('leaseq_numbers', 4, true);
ALTER TABLE ONLY leaseq_documents
    ADD CONSTRAINT leaseq_documents_pkey PRIMARY KEY (key);
CREATE INDEX leaseq_documents_order ON leaseq_documents USING btree (order_value) WHERE (order_value IS NOT NULL);
CREATE INDEX leaseq_documents_timer ON leaseq_documents USING btree (timer_value) WHERE (timer_value IS NOT NULL);
