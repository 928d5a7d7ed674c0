//! The words of listings, in each database's own search engine.

use abi_catalog::store::Reach;

/// Which search engine a database has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FullText {
    /// SQLite's FTS5.
    Fts5,
    /// PostgreSQL's `tsvector`.
    TsVector,
}

impl FullText {
    pub(crate) fn schema(self) -> &'static str {
        match self {
            Self::Fts5 => "CREATE VIRTUAL TABLE listing_words USING fts5(name, tags, description,
                content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2')",
            Self::TsVector => "CREATE TABLE listing_words (serial BIGINT PRIMARY KEY, words TSVECTOR NOT NULL);
                CREATE INDEX listing_words_index ON listing_words USING GIN (words) WITH (fastupdate = off)",
        }
    }

    /// Takes a listing's id, and the words of its name, tags and description.
    pub(super) fn put(self) -> &'static str {
        match self {
            Self::Fts5 => "INSERT OR REPLACE INTO listing_words (rowid, name, tags, description)
                VALUES ((SELECT serial FROM listings WHERE id = $1), $2, $3, $4)",
            Self::TsVector => "INSERT INTO listing_words (serial, words)
                SELECT serial, setweight(to_tsvector('english', $2::text), 'A') || setweight(to_tsvector('english', $3::text), 'B')
                    || setweight(to_tsvector('english', $4::text), 'C')
                FROM listings WHERE id = $1
                ON CONFLICT (serial) DO UPDATE SET words = excluded.words",
        }
    }

    /// Takes what [`FullText::query`] gives, and a limit. The limit comes first, so that only so many are ranked.
    pub(super) fn search(self) -> &'static str {
        match self {
            // BM25 reads every match of each word, so with common words a match in the name is all that counts.
            Self::Fts5 => "WITH candidates AS MATERIALIZED (
                    SELECT rowid AS serial, CASE
                        WHEN EXISTS (SELECT 1 FROM listing_words
                            WHERE listing_words MATCH replace(replace($1, '{name tags}: ', ''), ' AND ', ' OR ') LIMIT 1 OFFSET 2000)
                        THEN rowid NOT IN (SELECT rowid FROM listing_words WHERE listing_words MATCH 'name: (' || $1 || ')' LIMIT $2)
                        ELSE bm25(listing_words, 8, 4, 1) END AS badness
                    FROM listing_words WHERE listing_words MATCH $1 LIMIT $2
                ) SELECT serial FROM candidates ORDER BY badness, serial",
            Self::TsVector => "SELECT serial FROM (
                    SELECT serial, words FROM listing_words WHERE words @@ (SELECT to_tsquery('english', $1::text)) LIMIT $2
                ) AS candidates ORDER BY ts_rank(words, (SELECT to_tsquery('english', $1::text)), 1) DESC, serial",
        }
    }

    /// Takes what [`FullText::query`] gives.
    pub(super) fn all_matches(self) -> &'static str {
        match self {
            Self::Fts5 => "SELECT rowid FROM listing_words WHERE listing_words MATCH $1",
            Self::TsVector => {
                "SELECT serial FROM listing_words WHERE words @@ (SELECT to_tsquery('english', $1::text))"
            }
        }
    }

    pub(super) fn query(self, words: &[String], reach: Reach) -> String {
        let terms = words
            .iter()
            .map(|word| word.replace(|c: char| !c.is_alphanumeric(), ""))
            .filter(|word| !word.is_empty());
        let terms = terms.map(|word| match (self, reach) {
            (Self::Fts5, Reach::Headline) => format!("{{name tags}}: \"{word}\""),
            (Self::Fts5, _) => format!("\"{word}\""),
            (Self::TsVector, Reach::Headline) => format!("'{word}':AB"),
            (Self::TsVector, _) => format!("'{word}'"),
        });
        let (all, any) = if self == Self::Fts5 { (" AND ", " OR ") } else { (" & ", " | ") };
        terms.collect::<Vec<_>>().join(if reach == Reach::Any { any } else { all })
    }
}
