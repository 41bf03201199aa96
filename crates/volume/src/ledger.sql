-- This node's own notes on its volumes. They commit with the index and are never replicated.

CREATE TABLE volumes (
    number INTEGER PRIMARY KEY,
    id     BLOB NOT NULL UNIQUE,
    cursor INTEGER NOT NULL DEFAULT 0, -- how far the index's feed has been carried out on the disk
    walked INTEGER NOT NULL DEFAULT 0, -- whether its folder has been walked to the end
    files  INTEGER NOT NULL DEFAULT 0,
    bytes  INTEGER NOT NULL DEFAULT 0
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
    PRIMARY KEY (volume, parent, name)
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
