-- Brings the tables of format 1, new or old, to format 2.
--
-- Each call of the store is one of these functions. They carry their own settings and keep their own plans, so the
-- store need leave nothing behind in a session, and works through a pooler in any mode.
--
-- timeout_ms is null in the application's own transaction, and 0 in a session that has had leaseq_begin for good.

-- They go where the tables are.
SELECT set_config('search_path', relnamespace::regnamespace::text, true) FROM pg_class WHERE oid = 'leaseq_store'::regclass;
UPDATE leaseq_store SET format = 2;
DROP FUNCTION IF EXISTS leaseq_write(text[], bigint[], bigint[], text[], text[], bytea[], bytea[]);

CREATE FUNCTION leaseq_channel() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT 'leaseq_' || 'leaseq_documents'::regclass::oid
$$;

-- Settings for changing documents, for the rest of the transaction or else of the session.
CREATE FUNCTION leaseq_begin(timeout_ms bigint, is_local boolean) RETURNS void LANGUAGE plpgsql AS $$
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

CREATE FUNCTION leaseq_get(keys text[])
RETURNS TABLE (key text, version bigint, order_value text, timer_value text, head bytea, body bytea)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY SELECT d.key, d.version, d.order_value, d.timer_value, d.head, ''::bytea
        FROM leaseq_documents d WHERE d.key = ANY (keys);
END $$;

-- The keys, the scans and the tallies of one read, from one snapshot. `part` is 0 for the keys, and counts the scans from 1 up
-- and the tallies from -1 down. A tally's row has its least key as `key`, and its count as `version`.
CREATE FUNCTION leaseq_read(
    keys text[], by_columns text[], firsts text[], beyonds text[], mosts bigint[], with_bodies boolean[],
    tally_firsts text[], tally_beyonds text[]
) RETURNS TABLE (key text, version bigint, order_value text, timer_value text, head bytea, body bytea, part int, body_bytes bigint)
LANGUAGE plpgsql STABLE AS $$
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

-- One of the two advisory locks of a topic. See leaseq_tell.
CREATE FUNCTION leaseq_lock(topic text, which bigint) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT hashtextextended(topic COLLATE "C", 'leaseq_documents'::regclass::oid::bigint * 2 + which)
$$;

-- Tells listeners of a write to a topic. Commits that notify pass one at a time, each with its own wait for the disk and the
-- standby, so of those that overlap only one does. It holds lock 1, and all share lock 0. While that is held no take answers
-- 'empty', so a receiver whom the first has woken goes on asking until the others have ended too.
--
-- It answers false to those that stay silent, and their clients notify a moment later, in case the first has failed. An
-- application's transaction may stay open, so it always notifies and takes no lock.
CREATE FUNCTION leaseq_tell(timeout_ms bigint, topic text) RETURNS boolean LANGUAGE plpgsql AS $$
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

-- With timers, each row's `kind` is 'due' or 'taken', or there is one row 'empty' with the first of the later timers.
-- A taken row also has the last of the orders that were taken, and how many index entries the search has read.
CREATE FUNCTION leaseq_take(
    timeout_ms bigint, first text, beyond text, most bigint, most_bytes bigint, new_version bigint, new_order text, new_timer text,
    first_due text, first_later text, beyond_later text, most_due bigint
) RETURNS TABLE (
    key text, version bigint, order_value text, timer_value text, head bytea, body bytea, kind text, last_order text, entries bigint
) LANGUAGE plpgsql AS $$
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

CREATE FUNCTION leaseq_append(
    timeout_ms bigint, keys text[], versions bigint[], orders text[], timers text[], heads bytea[], bodies bytea[], odd boolean[],
    OUT untold text[], OUT numbers bigint[]
) LANGUAGE plpgsql AS $$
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

-- Applies all the changes or none, and locks rows in the order given. An insert expects no version, and a delete has none.
-- It returns the topics that it has not told of, or null if it has changed nothing.
CREATE FUNCTION leaseq_write(
    timeout_ms bigint, keys text[], expected bigint[], versions bigint[], orders text[], timers text[], heads bytea[], bodies bytea[]
) RETURNS text[] LANGUAGE plpgsql AS $$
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

-- A queue's table grows and shrinks faster than its statistics. So no statement has a join, and the planner is left
-- one way to run each, by its index, and plans it once.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['get', 'read', 'take', 'append', 'write'] LOOP
        EXECUTE format('ALTER FUNCTION %I SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off '
            'SET plan_cache_mode = force_generic_plan SET jit = off SET max_parallel_workers_per_gather = 0', 'leaseq_' || name);
    END LOOP;
END $$;
