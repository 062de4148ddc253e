CREATE TABLE IF NOT EXISTS leaseq_inbox (
    consumer TEXT NOT NULL CHECK (consumer <> ''),
    source TEXT NOT NULL CHECK (source <> ''),
    id TEXT NOT NULL CHECK (id <> ''),
    -- Milliseconds since 1970.
    claimed_at INTEGER NOT NULL
        DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)),
    PRIMARY KEY (consumer, source, id)
) WITHOUT ROWID;

CREATE INDEX IF NOT EXISTS leaseq_inbox_claimed_at ON leaseq_inbox (claimed_at);
