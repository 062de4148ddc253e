-- IF NOT EXISTS does not keep two sessions from racing. The number is "leaseq" in ASCII.
SELECT pg_advisory_xact_lock(119182682449265);

CREATE TABLE IF NOT EXISTS leaseq_inbox (
    consumer text COLLATE "C" NOT NULL CHECK (consumer <> ''),
    source text COLLATE "C" NOT NULL CHECK (source <> ''),
    id text COLLATE "C" NOT NULL CHECK (id <> ''),
    claimed_at timestamptz NOT NULL DEFAULT statement_timestamp(),
    PRIMARY KEY (consumer, source, id)
);

-- CREATE INDEX would wait for every open claim, and hold up new ones, even if the index is there.
DO $$ BEGIN
    IF to_regclass(format('%I.leaseq_inbox_claimed_at', current_schema())) IS NULL THEN
        CREATE INDEX leaseq_inbox_claimed_at ON leaseq_inbox (claimed_at);
    END IF;
END $$;
