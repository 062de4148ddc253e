-- Brings the tables of format 1, new or old, to format 2.
--
-- Each call of the store is one of these functions. They carry their own settings and keep their own plans, so the
-- store leaves nothing behind in a session, and works through a pooler in any mode.

-- They go where the tables are.
SELECT set_config('search_path', relnamespace::regnamespace::text, true) FROM pg_class WHERE oid = 'leaseq_store'::regclass;
UPDATE leaseq_store SET format = 2;
DROP FUNCTION IF EXISTS leaseq_write(text[], bigint[], bigint[], text[], text[], bytea[], bytea[]);

CREATE FUNCTION leaseq_channel() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'leaseq_' || 'leaseq_documents'::regclass::oid
$$;

-- Settings for the rest of a transaction that changes documents. timeout_ms is null in the application's own.
CREATE FUNCTION leaseq_begin(timeout_ms bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    old text;
BEGIN
    old := set_config('synchronous_commit',
        CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true);
    IF timeout_ms IS NOT NULL THEN
        -- A write soon gives way to an application's open transaction.
        old := set_config('lock_timeout', '250ms', true);
        -- A client that leaves the rows of a take unread must not keep its locks.
        old := set_config('tcp_user_timeout', timeout_ms::text, true);
        -- Only a warning tells that a commit has stopped waiting for its standby.
        old := set_config('client_min_messages', 'warning', true);
    END IF;
END $$;

CREATE FUNCTION leaseq_get(keys text[])
RETURNS TABLE (key text, version bigint, order_value text, timer_value text, head bytea, body bytea)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, ''::bytea
        FROM leaseq_documents d WHERE d.key = ANY (keys);
END $$;

CREATE FUNCTION leaseq_scan(by_column text, first text, beyond text, most bigint, with_bodies boolean)
RETURNS TABLE (key text, version bigint, order_value text, timer_value text, head bytea, body bytea)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF by_column = 'key' THEN
        RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, CASE WHEN with_bodies THEN d.body ELSE '' END
            FROM leaseq_documents d WHERE d.key >= first AND d.key < beyond ORDER BY d.key LIMIT most;
    ELSIF by_column = 'order' THEN
        RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, CASE WHEN with_bodies THEN d.body ELSE '' END
            FROM leaseq_documents d WHERE d.order_value >= first AND d.order_value < beyond ORDER BY d.order_value LIMIT most;
    ELSE
        RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, CASE WHEN with_bodies THEN d.body ELSE '' END
            FROM leaseq_documents d WHERE d.timer_value >= first AND d.timer_value < beyond ORDER BY d.timer_value LIMIT most;
    END IF;
END $$;

CREATE FUNCTION leaseq_tally(first text, beyond text, OUT documents bigint, OUT body_bytes bigint, OUT least_key text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT count(*), coalesce(sum(octet_length(body)), 0), min(key) INTO documents, body_bytes, least_key
        FROM leaseq_documents WHERE order_value >= first AND order_value < beyond;
END $$;

-- With timers, each row's `kind` is 'due' or 'taken', or there is one row 'empty' with the first of the later timers.
CREATE FUNCTION leaseq_take(
    timeout_ms bigint, first text, beyond text, most bigint, new_version bigint, new_order text, new_timer text,
    first_due text, first_later text, beyond_later text, most_due bigint
) RETURNS TABLE (key text, version bigint, order_value text, timer_value text, head bytea, body bytea, kind text)
LANGUAGE plpgsql AS $$
BEGIN
    IF first_due IS NOT NULL THEN
        RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, ''::bytea, 'due'::text
            FROM leaseq_documents d WHERE d.timer_value >= first_due AND d.timer_value < first_later
            ORDER BY d.timer_value LIMIT most_due;
        IF FOUND THEN
            RETURN;
        END IF;
    END IF;
    PERFORM leaseq_begin(timeout_ms);
    RETURN QUERY UPDATE leaseq_documents d SET version = new_version, order_value = new_order, timer_value = new_timer
        WHERE d.key = ANY (ARRAY(
            SELECT r.key FROM leaseq_documents r WHERE r.order_value >= first AND r.order_value < beyond
            ORDER BY r.order_value LIMIT most FOR UPDATE SKIP LOCKED))
        RETURNING d.key, d.version, d.order_value, d.timer_value, d.head, d.body, 'taken'::text;
    IF FOUND OR first_due IS NULL THEN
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

CREATE FUNCTION leaseq_append(
    timeout_ms bigint, keys text[], versions bigint[], orders text[], timers text[], heads bytea[], bodies bytea[], odd boolean[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    numbers bigint[] := '{}';
    channel text := leaseq_channel();
BEGIN
    PERFORM leaseq_begin(timeout_ms);
    FOR i IN 1 .. cardinality(keys) LOOP
        numbers[i] := nextval('leaseq_numbers');
    END LOOP;
    INSERT INTO leaseq_documents (key, version, order_value, timer_value, head, body)
        SELECT replace(n.key, '#', digits), n.version, replace(n.order_value, '#', digits), replace(n.timer_value, '#', digits),
            n.head, n.body
        FROM (SELECT *, lpad(to_hex(number << 1 | is_odd::int), 16, '0') AS digits
            FROM unnest(numbers, odd, keys, versions, orders, timers, heads, bodies)
                AS given (number, is_odd, key, version, order_value, timer_value, head, body)) n;
    -- PostgreSQL sends the same word only once.
    PERFORM pg_notify(channel, split_part(key, '/', 1)) FROM unnest(keys) AS key;
    RETURN numbers;
END $$;

-- Applies all the changes or none, and locks rows in the order given. An insert expects no version, and a delete has none.
CREATE FUNCTION leaseq_write(
    timeout_ms bigint, keys text[], expected bigint[], versions bigint[], orders text[], timers text[], heads bytea[], bodies bytea[]
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    c record;
    told text;
BEGIN
    PERFORM leaseq_begin(timeout_ms);
    IF cardinality(keys) = 1 AND versions[1] IS NULL THEN
        DELETE FROM leaseq_documents WHERE key = keys[1] AND version = expected[1];
        RETURN FOUND;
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
            IF (c.order_value IS NOT NULL OR c.timer_value IS NOT NULL OR c.topic = '') AND c.topic IS DISTINCT FROM told THEN
                told := c.topic;
                PERFORM pg_notify(leaseq_channel(), told);
            END IF;
        END LOOP;
    EXCEPTION WHEN no_data_found THEN
        RETURN false;
    END;
    RETURN true;
END $$;

-- A queue's table grows and shrinks faster than its statistics. So no statement has a join, and the planner is left
-- one way to run each, by its index, and plans it once.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['get', 'scan', 'tally', 'take', 'append', 'write'] LOOP
        EXECUTE format('ALTER FUNCTION %I SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off '
            'SET plan_cache_mode = force_generic_plan SET jit = off SET max_parallel_workers_per_gather = 0', 'leaseq_' || name);
    END LOOP;
END $$;
