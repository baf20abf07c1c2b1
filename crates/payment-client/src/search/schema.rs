//! The index's tables.

use stellar_agent_database::Migrations;

/// A page's `name` is an agent's id, or a URL. Its `version` goes up when the chain gives it
/// another URI, which voids a visit that is under way.
pub(super) const MIGRATIONS: Migrations = Migrations {
    component: "index",
    sqlite: &["
        CREATE TABLE state (
            scope TEXT NOT NULL,
            validators TEXT NOT NULL DEFAULT '',
            is_built INTEGER NOT NULL DEFAULT 0,
            agents INTEGER NOT NULL DEFAULT 0,
            ledger INTEGER,
            ledger_closed_ms INTEGER,
            cursor TEXT,
            registry_read_ms INTEGER
        ) STRICT;
        INSERT INTO state (scope) VALUES ('');

        CREATE TABLE pages (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            kind TEXT NOT NULL CHECK (kind IN ('agent', 'catalog', 'manifest')),
            name TEXT NOT NULL,
            version INTEGER NOT NULL DEFAULT 0,
            due_ms INTEGER NOT NULL DEFAULT 0,
            read_ms INTEGER,
            failures INTEGER NOT NULL DEFAULT 0,
            quick_tries INTEGER NOT NULL DEFAULT 0,
            quick_after_ms INTEGER NOT NULL DEFAULT 0,
            problem TEXT,
            uri TEXT,
            UNIQUE (kind, name)
        ) STRICT;
        CREATE INDEX due_pages ON pages (due_ms);

        CREATE TABLE links (
            source INTEGER NOT NULL REFERENCES pages ON DELETE CASCADE,
            manifest INTEGER NOT NULL REFERENCES pages ON DELETE CASCADE,
            PRIMARY KEY (source, manifest)
        ) STRICT, WITHOUT ROWID;
        CREATE INDEX links_to ON links (manifest);

        CREATE TABLE manifests (
            page INTEGER PRIMARY KEY REFERENCES pages ON DELETE CASCADE,
            sha256 BLOB NOT NULL,
            pay_to TEXT NOT NULL,
            claimed_agent INTEGER,
            level INTEGER NOT NULL DEFAULT 0,
            validators TEXT,
            audited_ms INTEGER
        ) STRICT;

        CREATE TABLE services (
            seq INTEGER PRIMARY KEY,
            page INTEGER NOT NULL REFERENCES manifests ON DELETE CASCADE,
            price TEXT NOT NULL,
            charge TEXT NOT NULL,
            name TEXT NOT NULL,
            title TEXT,
            tags TEXT NOT NULL,
            provider TEXT NOT NULL,
            description TEXT NOT NULL
        ) STRICT;
        CREATE INDEX services_of ON services (page);

        CREATE VIRTUAL TABLE words USING fts5 (
            name, title, tags, provider, description,
            content = services, content_rowid = seq,
            tokenize = 'porter unicode61 remove_diacritics 2'
        );
        CREATE TRIGGER service_added AFTER INSERT ON services BEGIN
            INSERT INTO words (rowid, name, title, tags, provider, description)
            VALUES (new.seq, new.name, new.title, new.tags, new.provider, new.description);
        END;
        CREATE TRIGGER service_removed AFTER DELETE ON services BEGIN
            INSERT INTO words (words, rowid, name, title, tags, provider, description)
            VALUES ('delete', old.seq, old.name, old.title, old.tags, old.provider, old.description);
        END;
    "],
    postgres: &[],
};
