"""The tables. A database's `user_version` counts the migrations that it has had."""

APPLICATION_ID = int.from_bytes(b"grnr", "big")

_FIRST = """
-- The log. Each row holds an event exactly as clients get it.
CREATE TABLE event (
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    type TEXT NOT NULL,
    json BLOB NOT NULL,
    UNIQUE (session_id, seq)
) STRICT;
CREATE INDEX event_file_changes ON event (session_id, seq)
    WHERE type = 'session.next.files.changed';

-- `owner_id` is the daemon that has a run open, and `alive` the last time it was known to.
CREATE TABLE event_sequence (
    session_id TEXT PRIMARY KEY,
    seq INTEGER NOT NULL,
    owner_id TEXT,
    alive INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX event_sequence_owned ON event_sequence (owner_id) WHERE owner_id IS NOT NULL;

-- Projections, which the log can rebuild.
CREATE TABLE session (
    id TEXT PRIMARY KEY,
    parent_id TEXT,
    project_id TEXT NOT NULL,
    directory TEXT NOT NULL,
    created INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    archived INTEGER NOT NULL,
    folded_title TEXT NOT NULL,
    json BLOB NOT NULL
) STRICT;
CREATE INDEX session_created ON session (created, id);
CREATE INDEX session_parent ON session (parent_id) WHERE parent_id IS NOT NULL;

-- `json` is empty while a step is still writing the message.
CREATE TABLE session_message (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    type TEXT NOT NULL,
    json BLOB NOT NULL,
    UNIQUE (session_id, seq)
) STRICT;
CREATE INDEX session_message_compactions ON session_message (session_id, seq)
    WHERE type = 'compaction';

-- A row stays after its prompt has left the inbox, so that a resend is always recognised.
CREATE TABLE session_input (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    admitted_seq INTEGER NOT NULL,
    promoted_seq INTEGER,
    cancelled_seq INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX session_input_order ON session_input (session_id, admitted_seq);

CREATE TABLE session_context_epoch (
    session_id TEXT PRIMARY KEY,
    json BLOB NOT NULL
) STRICT;

CREATE TABLE session_ask (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    seq INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Its rowid is `session_message.number`.
CREATE VIRTUAL TABLE message_search USING fts5 (
    text, content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2'
);

-- Beside the log.
CREATE TABLE blob (hash TEXT PRIMARY KEY, content BLOB NOT NULL) STRICT;
CREATE TABLE blob_owner (
    session_id TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (session_id, hash)
) STRICT, WITHOUT ROWID;
CREATE INDEX blob_owner_hash ON blob_owner (hash);

CREATE TABLE saved_rule (
    id TEXT PRIMARY KEY,
    project_id TEXT NOT NULL,
    action TEXT NOT NULL,
    resource TEXT NOT NULL,
    UNIQUE (project_id, action, resource)
) STRICT;

-- Each of a project's folders can have config of its own, and so a digest of its own.
CREATE TABLE trust (
    project_id TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (project_id, digest)
) STRICT, WITHOUT ROWID;

CREATE TABLE process_group (pgid INTEGER PRIMARY KEY, started REAL NOT NULL) STRICT;
"""

MIGRATIONS: tuple[str, ...] = (_FIRST,)
"""Append to this, and never edit an entry that has been released."""

PROJECTIONS = {
    "session": "id",
    "session_message": "session_id",
    "session_input": "session_id",
    "session_context_epoch": "session_id",
    "session_ask": "session_id",
}
"""Each projection's table, and the column that names its session."""
