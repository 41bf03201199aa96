-- This node's own notes on its volumes. They commit with the index and are never replicated.

CREATE TABLE volumes (
    number INTEGER PRIMARY KEY,
    id     BLOB NOT NULL UNIQUE,
    cursor INTEGER NOT NULL DEFAULT 0, -- how far the index's feed has been carried out on the disk
    walked INTEGER NOT NULL DEFAULT 0, -- whether its folder has been walked to the end
    files  INTEGER NOT NULL DEFAULT 0,
    bytes  INTEGER NOT NULL DEFAULT 0,
    enrolled INTEGER NOT NULL, -- when `checks` last took in what was new
    passed   INTEGER NOT NULL  -- when the last whole pass of the scrub began
);

-- Each file as it was when last checked.
CREATE TABLE ledger (
    volume INTEGER NOT NULL,
    parent TEXT NOT NULL,
    name   TEXT NOT NULL,
    born   INTEGER NOT NULL,
    line   BLOB NOT NULL,
    PRIMARY KEY (volume, parent, name)
) WITHOUT ROWID;
CREATE INDEX ledger_by_born ON ledger (volume, born);

-- Paths that the cursor has passed and that are not in step yet.
CREATE TABLE chores (
    volume INTEGER NOT NULL,
    parent TEXT NOT NULL,
    name   TEXT NOT NULL,
    chore  BLOB NOT NULL,
    likeness INTEGER, -- of a file that has vanished, to know it by under another name
    PRIMARY KEY (volume, parent, name)
) WITHOUT ROWID;
CREATE INDEX chores_by_likeness ON chores (volume, likeness, name) WHERE likeness IS NOT NULL;

-- When each body was last read and found as it should be, or found damaged.
CREATE TABLE checks (
    volume  INTEGER NOT NULL,
    born    INTEGER NOT NULL,
    checked INTEGER NOT NULL,
    PRIMARY KEY (volume, born)
) WITHOUT ROWID;
CREATE INDEX checks_by_age ON checks (volume, checked, born);

-- The copies that are damaged, so that they can be counted.
CREATE TABLE damaged (
    volume INTEGER NOT NULL,
    body   BLOB NOT NULL,
    PRIMARY KEY (volume, body)
) WITHOUT ROWID;

-- Names that are spelt otherwise on the disk than on the drive.
CREATE TABLE spellings (
    volume  INTEGER NOT NULL,
    parent  TEXT NOT NULL,
    name    TEXT NOT NULL,
    on_disk BLOB NOT NULL,
    PRIMARY KEY (volume, parent, name),
    UNIQUE (volume, parent, on_disk)
) WITHOUT ROWID;
