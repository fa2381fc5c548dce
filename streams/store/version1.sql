-- Every event once. `place` orders them by time, and is their rowid in `terms`. A deletion has the id of the event that
-- it deletes. `reposts` is what the event reports of its cascade's root. `heads` marks a reply or a quote that also
-- heads a cascade of its own. A `former` row is from an earlier scan, and is kept as the evidence of an action.
CREATE TABLE events (
    place INTEGER PRIMARY KEY, id TEXT NOT NULL, deletion INTEGER NOT NULL, cascade TEXT NOT NULL,
    author TEXT NOT NULL, reposts INTEGER, heads INTEGER NOT NULL, former INTEGER NOT NULL, received INTEGER NOT NULL,
    body BLOB NOT NULL, UNIQUE (id, deletion)
);
CREATE INDEX events_by_cascade ON events (cascade) WHERE id != cascade AND NOT deletion;
CREATE VIRTUAL TABLE terms USING fts5 (hashes, content = '', columnsize = 0, tokenize = 'ascii');
-- Authors who asked not to be shown to people who are not signed in.
CREATE TABLE restricted (account TEXT PRIMARY KEY) WITHOUT ROWID;
-- How many events of a cascade are kept besides its root, and the most reposts that any of them reports of the root.
CREATE TABLE cascade_sizes (cascade TEXT PRIMARY KEY, events INTEGER NOT NULL, reposts INTEGER NOT NULL) WITHOUT ROWID;
CREATE TRIGGER size_in AFTER INSERT ON events WHEN new.id != new.cascade AND NOT new.deletion BEGIN
    INSERT INTO cascade_sizes VALUES (new.cascade, 1, coalesce(new.reposts, 0))
    ON CONFLICT DO UPDATE SET events = events + 1, reposts = max(reposts, excluded.reposts);
END;
CREATE TRIGGER size_out AFTER DELETE ON events WHEN old.id != old.cascade AND NOT old.deletion BEGIN
    UPDATE cascade_sizes SET events = events - 1 WHERE cascade = old.cascade;
    DELETE FROM cascade_sizes WHERE cascade = old.cascade AND events = 0;
END;

-- Everything that the steps put out, in order. The last record of an id stands. Its line takes up `size` bytes at
-- `offset` of its stream's file. A former record has no line.
CREATE TABLE records (
    seq INTEGER PRIMARY KEY, stream TEXT NOT NULL, id TEXT NOT NULL, subject TEXT NOT NULL, offset INTEGER,
    size INTEGER NOT NULL, received INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX records_by_subject ON records (subject, stream);
CREATE INDEX records_by_offset ON records (stream, offset);
-- Deleted posts; whose records hold each post's words; and the records whose lines still hold deleted words.
CREATE TABLE erased (number INTEGER PRIMARY KEY AUTOINCREMENT, event TEXT NOT NULL UNIQUE, received INTEGER NOT NULL);
CREATE TABLE quoted (event TEXT NOT NULL, subject TEXT NOT NULL, PRIMARY KEY (event, subject)) WITHOUT ROWID;
CREATE TABLE unscrubbed (seq INTEGER PRIMARY KEY);

-- The latest records as rows, so that no page reads more than it shows.
-- `snapshot` is the seq of a cascade's largest. The archived copy of a cascade has no `id`.
CREATE TABLE cascades (
    case_id TEXT PRIMARY KEY, id TEXT UNIQUE, snapshot INTEGER NOT NULL, size INTEGER NOT NULL, time REAL NOT NULL,
    lot INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX cascades_by_lot ON cascades (lot) WHERE id NOTNULL;
CREATE TABLE accounts (case_id TEXT NOT NULL, account TEXT NOT NULL, PRIMARY KEY (case_id, account)) WITHOUT ROWID;
CREATE INDEX accounts_by_account ON accounts (account);
CREATE TABLE acts (
    id TEXT PRIMARY KEY, case_id TEXT NOT NULL, former INTEGER NOT NULL, push TEXT NOT NULL, signal TEXT NOT NULL,
    target TEXT NOT NULL, account TEXT NOT NULL, handle TEXT, event TEXT NOT NULL, cascade TEXT NOT NULL,
    time REAL NOT NULL, source TEXT, link TEXT, tags TEXT NOT NULL
);
CREATE INDEX acts_by_case ON acts (case_id, push);
CREATE INDEX acts_by_account ON acts (account, case_id);
CREATE INDEX acts_by_cascade ON acts (cascade, case_id);
CREATE TABLE claim_posts (
    id TEXT PRIMARY KEY, case_id TEXT NOT NULL, former INTEGER NOT NULL, cascade TEXT NOT NULL, disputes REAL NOT NULL,
    stance TEXT NOT NULL
);
CREATE INDEX claim_posts_by_case ON claim_posts (case_id, cascade);
CREATE INDEX claim_posts_by_cascade ON claim_posts (cascade);

-- The lists, which follow from the records and the analysts' actions. `stale` holds the cases to be worked out again.
-- `incident` is what the detector folded the case into. `row` is where the lists show it, if anywhere.
-- `size` is as its records have it, and `posts` as the events have it. `list` is "alerts" or "claims".
CREATE TABLE stale (case_id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE cases (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, cascade TEXT UNIQUE, incident TEXT, row TEXT, open INTEGER NOT NULL,
    notable INTEGER NOT NULL, urgency REAL NOT NULL, size INTEGER NOT NULL, posts INTEGER NOT NULL,
    first REAL NOT NULL, time REAL NOT NULL, arrived REAL NOT NULL, tags TEXT NOT NULL, words TEXT NOT NULL
);
CREATE INDEX cases_by_incident ON cases (incident);
CREATE INDEX cases_by_row ON cases (row);
CREATE INDEX cases_by_size ON cases (max(size, posts) DESC, cascade) WHERE cascade NOTNULL;
CREATE INDEX notable_cases ON cases (row) WHERE notable;
CREATE TABLE rows (
    id TEXT PRIMARY KEY, list TEXT NOT NULL, lead TEXT NOT NULL, state TEXT NOT NULL, urgency REAL NOT NULL,
    time REAL NOT NULL, cascades INTEGER NOT NULL, groups INTEGER NOT NULL
);
CREATE INDEX rows_by_state_urgency ON rows (list, state, urgency DESC, id);
CREATE INDEX rows_by_state_time ON rows (list, state, time DESC, id);
CREATE INDEX rows_by_urgency ON rows (list, urgency DESC, id);
CREATE INDEX rows_by_time ON rows (list, time DESC, id);
CREATE TABLE counts (list TEXT, state TEXT, rows INTEGER NOT NULL, PRIMARY KEY (list, state)) WITHOUT ROWID;
CREATE TRIGGER count_in AFTER INSERT ON rows BEGIN
    INSERT INTO counts VALUES (new.list, new.state, 1) ON CONFLICT DO UPDATE SET rows = rows + 1;
END;
CREATE TRIGGER count_out AFTER DELETE ON rows BEGIN
    UPDATE counts SET rows = rows - 1 WHERE list = old.list AND state = old.state;
END;

-- What a console asks of the flow. The evidence of a pinned case outlasts a rescan and any retention. `action` is the
-- number of the latest action on it whose evidence has no archived copy yet.
CREATE TABLE pinned (case_id TEXT PRIMARY KEY, action INTEGER) WITHOUT ROWID;
CREATE TABLE archives (id TEXT PRIMARY KEY, case_id TEXT NOT NULL, action INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE summaries (case_id TEXT PRIMARY KEY, summary BLOB NOT NULL);
CREATE TABLE corrections (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, body BLOB NOT NULL);

-- Each step's state is in `keyed`. `before_the_end` has the rows that the end of the input changed, as they were: with
-- no value if they did not exist. `segments` has the state that 0.2.0 saved, until its step is next opened.
CREATE TABLE before_the_end (name TEXT NOT NULL, key TEXT NOT NULL, time REAL, value BLOB, UNIQUE (name, key));
CREATE TABLE segments (seq INTEGER PRIMARY KEY, step TEXT NOT NULL, body BLOB NOT NULL);
-- The items that wait for a step. Each is its `body`, or else the `record` with that seq.
CREATE TABLE queue (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, step TEXT NOT NULL, kind TEXT NOT NULL, record INTEGER, body BLOB
);
CREATE INDEX queue_by_step ON queue (step, kind);
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL);
