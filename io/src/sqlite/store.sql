CREATE TABLE leaseq_store (format INTEGER NOT NULL, last_number INTEGER NOT NULL);
INSERT INTO leaseq_store VALUES (1, 0);

CREATE TABLE leaseq_documents (
    key TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    order_value TEXT,
    timer_value TEXT,
    -- Null for an empty body.
    body_id INTEGER,
    head BLOB NOT NULL
) WITHOUT ROWID;

-- Apart from the documents, because an update writes its whole row again.
CREATE TABLE leaseq_bodies (id INTEGER PRIMARY KEY, body BLOB NOT NULL);

CREATE INDEX leaseq_documents_order ON leaseq_documents (order_value) WHERE order_value IS NOT NULL;
CREATE INDEX leaseq_documents_timer ON leaseq_documents (timer_value) WHERE timer_value IS NOT NULL;
