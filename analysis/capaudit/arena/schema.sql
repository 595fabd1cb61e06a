-- Format 1. No caption or vote is ever deleted, and no text is ever changed.

CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- One row each time that a captions file is read.
CREATE TABLE inputs (id INTEGER PRIMARY KEY, path TEXT NOT NULL);

CREATE TABLE models (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);

CREATE TABLE images (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, file TEXT NOT NULL);

CREATE TABLE captions (
    id INTEGER PRIMARY KEY,
    image INTEGER NOT NULL REFERENCES images,
    model INTEGER NOT NULL REFERENCES models,
    text TEXT NOT NULL,
    replaced INTEGER NOT NULL DEFAULT 0  -- or withdrawn: the caption is inactive
);
CREATE INDEX captions_by_image ON captions (image, model);

CREATE TABLE voters (
    id INTEGER PRIMARY KEY,
    token TEXT NOT NULL UNIQUE,
    votes INTEGER NOT NULL DEFAULT 0
);

-- One showing of two captions to one voter. The pair of models is (low, high), by id.
CREATE TABLE battles (
    id INTEGER PRIMARY KEY,
    token TEXT NOT NULL UNIQUE,
    voter INTEGER NOT NULL REFERENCES voters,
    image INTEGER NOT NULL REFERENCES images,
    low INTEGER NOT NULL REFERENCES models,
    high INTEGER NOT NULL REFERENCES models,
    low_caption INTEGER NOT NULL REFERENCES captions,
    high_caption INTEGER NOT NULL REFERENCES captions,
    low_is_left INTEGER NOT NULL,
    probability REAL NOT NULL,  -- with which the pair was drawn,
    open_pairs INTEGER NOT NULL,  -- and among how many
    repeats INTEGER REFERENCES battles,
    awaits_second INTEGER NOT NULL,
    dealt_at REAL NOT NULL,
    is_open INTEGER NOT NULL DEFAULT 1,
    turn INTEGER NOT NULL DEFAULT 0,  -- counts undos, to detect stale requests
    UNIQUE (low, high, image, voter)
);
CREATE INDEX open_battles ON battles (voter) WHERE is_open;
CREATE INDEX battles_awaiting_second ON battles (voter) WHERE awaits_second;

CREATE TABLE votes (
    id INTEGER PRIMARY KEY,
    battle INTEGER NOT NULL REFERENCES battles,
    turn INTEGER NOT NULL,
    voter INTEGER NOT NULL REFERENCES voters,
    choice TEXT NOT NULL CHECK (choice IN ('left', 'right', 'tie', 'both_bad', 'skip')),
    seconds REAL NOT NULL,
    cast_at REAL NOT NULL,
    undone_at REAL,
    UNIQUE (battle, turn)
);
CREATE INDEX votes_by_voter ON votes (voter);

-- Running totals, so that assigning a battle never reads the votes.
CREATE TABLE tallies (
    low INTEGER NOT NULL,
    high INTEGER NOT NULL,
    low_wins REAL NOT NULL,
    high_wins REAL NOT NULL,
    PRIMARY KEY (low, high)
) WITHOUT ROWID;

-- Counts only battles whose models both have an active caption of the image.
CREATE TABLE dealt (
    voter INTEGER NOT NULL,
    low INTEGER NOT NULL,
    high INTEGER NOT NULL,
    battles INTEGER NOT NULL,
    PRIMARY KEY (voter, low, high)
) WITHOUT ROWID;
