-- A dump of a store of format 2, for whichever schema is current. It must open for ever.
SET check_function_bodies = false;
CREATE FUNCTION leaseq_append(timeout_ms bigint, keys text[], versions bigint[], orders text[], timers text[], heads bytea[], bodies bytea[], odd boolean[], OUT untold text[], OUT numbers bigint[]) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    AS $$
DECLARE
    new_key text;
    told text;
BEGIN
    IF timeout_ms IS DISTINCT FROM 0 THEN
        PERFORM leaseq_begin(timeout_ms, true);
    END IF;
    untold := '{}';
    FOR i IN 1 .. cardinality(keys) LOOP
        numbers[i] := nextval('leaseq_numbers');
    END LOOP;
    INSERT INTO leaseq_documents (key, version, order_value, timer_value, head, body)
        SELECT replace(n.key, '#', digits), n.version, replace(n.order_value, '#', digits), replace(n.timer_value, '#', digits),
            n.head, n.body
        FROM (SELECT *, lpad(to_hex(number << 1 | is_odd::int), 16, '0') AS digits
            FROM unnest(numbers, odd, keys, versions, orders, timers, heads, bodies)
                AS given (number, is_odd, key, version, order_value, timer_value, head, body)) n;
    FOREACH new_key IN ARRAY keys LOOP
        IF split_part(new_key, '/', 1) IS DISTINCT FROM told THEN
            told := split_part(new_key, '/', 1);
            IF NOT leaseq_tell(timeout_ms, told) THEN
                untold := untold || told;
            END IF;
        END IF;
    END LOOP;
END $$;
CREATE FUNCTION leaseq_begin(timeout_ms bigint, is_local boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    old text;
BEGIN
    old := set_config('synchronous_commit',
        CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, is_local);
    IF timeout_ms IS NOT NULL THEN
        -- A write soon gives way to an application's open transaction.
        old := set_config('lock_timeout', '250ms', is_local);
        -- A client that leaves the rows of a take unread must not keep its locks.
        old := set_config('tcp_user_timeout', timeout_ms::text, is_local);
        -- Only a warning tells that a commit has stopped waiting for its standby.
        old := set_config('client_min_messages', 'warning', is_local);
    END IF;
END $$;
CREATE FUNCTION leaseq_channel() RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT 'leaseq_' || 'leaseq_documents'::regclass::oid
$$;
CREATE FUNCTION leaseq_get(keys text[]) RETURNS TABLE(key text, version bigint, order_value text, timer_value text, head bytea, body bytea)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    AS $$
BEGIN
    RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, ''::bytea
        FROM leaseq_documents d WHERE d.key = ANY (keys);
END $$;
CREATE FUNCTION leaseq_lock(topic text, which bigint) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT hashtextextended(topic COLLATE "C", 'leaseq_documents'::regclass::oid::bigint * 2 + which)
$$;
CREATE FUNCTION leaseq_read(keys text[], by_columns text[], firsts text[], beyonds text[], mosts bigint[], with_bodies boolean[], tally_firsts text[], tally_beyonds text[]) RETURNS TABLE(key text, version bigint, order_value text, timer_value text, head bytea, body bytea, part integer, body_bytes bigint)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    AS $$
DECLARE
    first text COLLATE "C";
    beyond text COLLATE "C";
    most bigint;
    whole boolean;
BEGIN
    IF cardinality(keys) > 0 THEN
        RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, ''::bytea, 0, 0::bigint
            FROM leaseq_documents d WHERE d.key = ANY (keys);
    END IF;
    FOR i IN 1 .. cardinality(firsts) LOOP
        first := firsts[i];
        beyond := beyonds[i];
        most := mosts[i];
        whole := with_bodies[i];
        IF by_columns[i] = 'key' THEN
            RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, CASE WHEN whole THEN d.body ELSE '' END, i, 0::bigint
                FROM leaseq_documents d WHERE d.key >= first AND d.key < beyond ORDER BY d.key LIMIT most;
        ELSIF by_columns[i] = 'order' THEN
            RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, CASE WHEN whole THEN d.body ELSE '' END, i, 0::bigint
                FROM leaseq_documents d WHERE d.order_value >= first AND d.order_value < beyond ORDER BY d.order_value LIMIT most;
        ELSE
            RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, CASE WHEN whole THEN d.body ELSE '' END, i, 0::bigint
                FROM leaseq_documents d WHERE d.timer_value >= first AND d.timer_value < beyond ORDER BY d.timer_value LIMIT most;
        END IF;
    END LOOP;
    FOR i IN 1 .. cardinality(tally_firsts) LOOP
        first := tally_firsts[i];
        beyond := tally_beyonds[i];
        part := -i;
        SELECT min(d.key), count(*), coalesce(sum(octet_length(d.body)), 0) INTO key, version, body_bytes
            FROM leaseq_documents d WHERE d.order_value >= first AND d.order_value < beyond;
        RETURN NEXT;
    END LOOP;
END $$;
CREATE FUNCTION leaseq_take(timeout_ms bigint, first text, beyond text, most bigint, most_bytes bigint, new_version bigint, new_order text, new_timer text, first_due text, first_later text, beyond_later text, most_due bigint) RETURNS TABLE(key text, version bigint, order_value text, timer_value text, head bytea, body bytea, kind text, last_order text, entries bigint)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    AS $$
DECLARE
    chosen text[];
    earlier bigint := pg_stat_get_xact_tuples_returned('leaseq_documents_order'::regclass)
        + pg_stat_get_xact_tuples_returned('leaseq_documents_timer'::regclass);
BEGIN
    IF first_due IS NOT NULL THEN
        RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, ''::bytea, 'due'::text, NULL::text, 0::bigint
            FROM leaseq_documents d WHERE d.timer_value >= first_due AND d.timer_value < first_later
            ORDER BY d.timer_value LIMIT most_due;
        IF FOUND THEN
            RETURN;
        END IF;
    END IF;
    IF timeout_ms IS DISTINCT FROM 0 THEN
        PERFORM leaseq_begin(timeout_ms, true);
    END IF;
    -- Sized before any row is locked, since other takes would pass over those that this one then left.
    IF most_bytes IS NOT NULL AND most > 1 THEN
        SELECT greatest(count(*), 1) INTO most FROM (
            SELECT sum(r.bytes) OVER (ROWS UNBOUNDED PRECEDING) - r.bytes AS earlier_bytes FROM (
                SELECT octet_length(d.head) + octet_length(d.body) AS bytes FROM leaseq_documents d
                WHERE d.order_value >= first AND d.order_value < beyond ORDER BY d.order_value LIMIT most) r) s
            WHERE s.earlier_bytes < most_bytes;
    END IF;
    SELECT array_agg(r.key), max(r.order_value) INTO chosen, last_order FROM (
        SELECT d.key, d.order_value FROM leaseq_documents d WHERE d.order_value >= first AND d.order_value < beyond
        ORDER BY d.order_value LIMIT most FOR UPDATE SKIP LOCKED) r;
    IF chosen IS NOT NULL THEN
        entries := pg_stat_get_xact_tuples_returned('leaseq_documents_order'::regclass)
            + pg_stat_get_xact_tuples_returned('leaseq_documents_timer'::regclass) - earlier;
        RETURN QUERY UPDATE leaseq_documents d SET version = new_version, order_value = new_order, timer_value = new_timer
            WHERE d.key = ANY (chosen)
            RETURNING d.key, d.version, d.order_value, d.timer_value, d.head, d.body, 'taken'::text, last_order, entries;
        RETURN;
    END IF;
    IF first_due IS NULL THEN
        RETURN;
    END IF;
    IF NOT pg_try_advisory_xact_lock(leaseq_lock(split_part(first, '/', 1), 0)) THEN
        RETURN;
    END IF;
    -- A row that another take holds may yet come back, and the deadline of its lease cannot be seen.
    PERFORM FROM leaseq_documents d WHERE d.order_value >= first AND d.order_value < beyond ORDER BY d.order_value LIMIT 1;
    IF NOT FOUND THEN
        kind := 'empty';
        SELECT d.timer_value INTO timer_value FROM leaseq_documents d
            WHERE d.timer_value >= first_due AND d.timer_value < beyond_later ORDER BY d.timer_value LIMIT 1;
        RETURN NEXT;
    END IF;
END $$;
CREATE FUNCTION leaseq_tell(timeout_ms bigint, topic text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF timeout_ms IS NOT NULL AND topic <> '' THEN
        IF pg_try_advisory_xact_lock_shared(leaseq_lock(topic, 0)) THEN
            IF NOT pg_try_advisory_xact_lock(leaseq_lock(topic, 1)) THEN
                RETURN false;
            END IF;
        END IF;
    END IF;
    PERFORM pg_notify(leaseq_channel(), topic);
    RETURN true;
END $$;
CREATE FUNCTION leaseq_write(timeout_ms bigint, keys text[], expected bigint[], versions bigint[], orders text[], timers text[], heads bytea[], bodies bytea[]) RETURNS text[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    AS $$
DECLARE
    c record;
    untold text[] := '{}';
    topics text[] := '{}';
    told text;
BEGIN
    IF timeout_ms IS DISTINCT FROM 0 THEN
        PERFORM leaseq_begin(timeout_ms, true);
    END IF;
    IF cardinality(keys) = 1 AND versions[1] IS NULL THEN
        DELETE FROM leaseq_documents WHERE key = keys[1] AND version = expected[1];
        RETURN CASE WHEN FOUND THEN untold END;
    END IF;
    BEGIN
        FOR c IN
            SELECT *, split_part(key, '/', 1) AS topic FROM unnest(keys, expected, versions, orders, timers, heads, bodies)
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
                    SET version = c.version, order_value = c.order_value, timer_value = c.timer_value, head = c.head
                    WHERE key = c.key COLLATE "C" AND version = c.expected;
            END IF;
            IF NOT FOUND THEN
                RAISE no_data_found;
            END IF;
            IF (c.order_value IS NOT NULL OR c.timer_value IS NOT NULL OR c.topic = '') AND c.topic <> ALL (topics) THEN
                topics := topics || c.topic;
            END IF;
        END LOOP;
    EXCEPTION WHEN no_data_found THEN
        RETURN NULL;
    END;
    -- Last, since other writers rely on a notification once it has been promised.
    FOREACH told IN ARRAY topics LOOP
        IF NOT leaseq_tell(timeout_ms, told) THEN
            untold := untold || told;
        END IF;
    END LOOP;
    RETURN untold;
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
INSERT INTO leaseq_documents VALUES ('/queues/jobs', -1515688147728823871, NULL, NULL, '\x02040000006a6f627300000000000000000108000000a0bb0d0000000000000000000000000000000001070000000000000001840300000000000001010900000001020000000164000000e803000000000000010100000010270000000000000100000000000000', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/has-tenants/', -2438685224603886534, NULL, NULL, '\x02', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/message/0000000000000009', -8295950189576760969, 'jobs/parked/YQ.67/9/0000000000000009', NULL, '\x0200007c291f9401000000ffffffffff0300000000000000000112000000090400000200000003010000670701000061', '\x6133');
INSERT INTO leaseq_documents VALUES ('jobs/credit/', 765950187478387694, NULL, NULL, '\x02002d88c17e68161800000000000000000000', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/tenant/', 4188234895923215009, NULL, NULL, '\x0200e4621481681618000000000000000000010600000000000000', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/gone/01', -1613289501393022268, NULL, NULL, '\x02010000000000000005000000000000000000000000000000', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/gone/02', -7835025173483367672, NULL, NULL, '\x02010000000000000002000000000000000000000000000000', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/group/YQ.67', 8459160529605745924, NULL, NULL, '\x010907000000000000000100000000000000', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/message/0000000000000007', -8596699790079037333, 'jobs/offered/YQ/9/0000000000000007', NULL, '\x0200007c291f9401000000ffffffffff0300000000000000000012000000090400000200000003010000670701000061', '\x6132');
INSERT INTO leaseq_documents VALUES ('jobs/tenant/YQ', -7845163477161499933, 'jobs/tenant-held/0000000000000001', 'jobs/due/1941f29a310', '\x0200e4621481681618000000000000000000010700000000000000', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/dedupe/6b', 7679481797559520535, NULL, NULL, '\x011300000000000000ffffffffff030000', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/message/0000000000000013', -4323418476498604501, 'jobs/delayed/9/1941f2b02a0/0000000000000013', 'jobs/due/1941f2b02a0/0000000000000013', '\x0100007c291f9401000000ffffffffff03000000000000000002a0022b1f9401000019000000090400000300000008080000007c291f94010000040100006b', '\x6f6c64');
INSERT INTO leaseq_documents VALUES ('jobs/room/', -2273322649473620667, NULL, NULL, '\x02c1895afca831f7ea007c291f94010000e87f291f94010000060000000000000010000000000000000000000000000000000000000000000000000000000000000000000000000000', '\x');
INSERT INTO leaseq_documents VALUES ('/schedules/beat', -4487423964415113130, '/schedules/', NULL, '\x02230000006a6f62732f7363686564756c652f626561742f36346438316435303631393764336633', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/schedule/beat/64d81d506197d3f3', 7231496997421475369, '/ticks/1941f2c8940/jobs/schedule/beat/64d81d506197d3f3', 'jobs/due/1941f2c8940', '\x0240892c1f9401000000', '\x02400d03000000000000020000000000000000040000006a6f62731000000000000000000000000000000000000000000000000000040000007469636b0100000063');
INSERT INTO leaseq_documents VALUES ('jobs/group/Yg.67', -5017813151700566315, NULL, NULL, '\x010911000000000000000000000000000000', '\x');
INSERT INTO leaseq_documents VALUES ('jobs/message/0000000000000011', 7124253804350483402, 'jobs/offered/Yg/9/0000000000000011', NULL, '\x0200007c291f9401000000ffffffffff0300000000000000000012000000090400000200000003010000670701000062', '\x6231');
INSERT INTO leaseq_documents VALUES ('jobs/tenant/Yg', 1487636181264858364, NULL, 'jobs/due.line/9/000000000000000a', '\x020000000000000000000000000000000000010a00000000000000', '\x');
INSERT INTO leaseq_store VALUES (2);
SELECT pg_catalog.setval('leaseq_numbers', 10, true);
ALTER TABLE ONLY leaseq_documents
    ADD CONSTRAINT leaseq_documents_pkey PRIMARY KEY (key);
CREATE INDEX leaseq_documents_order ON leaseq_documents USING btree (order_value) WHERE (order_value IS NOT NULL);
CREATE INDEX leaseq_documents_timer ON leaseq_documents USING btree (timer_value) WHERE (timer_value IS NOT NULL);
