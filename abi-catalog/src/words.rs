//! Text as the words that are searched. Any text is a valid query.

use crate::listing::Listing;

const MAX_QUERY_WORDS: usize = 12;
const MAX_WORD_CHARS: usize = 48;
const FILLERS: &[&str] = &[
    "a", "an", "and", "any", "are", "as", "at", "be", "by", "can", "do", "for", "from", "i", "in",
    "into", "is", "it", "me", "my", "need", "of", "on", "or", "please", "some", "that", "the",
    "this", "to", "want", "with",
];

fn split(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| {
        word.chars()
            .flat_map(char::to_lowercase)
            .filter(|c| c.is_alphanumeric())
            .take(MAX_WORD_CHARS)
            .collect()
    })
}

/// Lower-case words of letters and digits, each once.
pub(crate) fn of_query(text: &str) -> Vec<String> {
    let has_more = split(text).any(|word| !FILLERS.contains(&&*word));
    let mut words = Vec::new();
    for word in split(text).filter(|word| !has_more || !FILLERS.contains(&&**word)) {
        if words.len() < MAX_QUERY_WORDS && !words.contains(&word) {
            words.push(word);
        }
    }
    words
}

/// Those of its name, of its tags and category, and of its description, with spaces between.
pub(crate) fn of_listing(listing: &Listing) -> [String; 3] {
    let tags = format!("{} {}", listing.tags.join(" "), listing.category);
    [&listing.name, &tags, listing.description.as_deref().unwrap_or_default()]
        .map(|text| split(text).collect::<Vec<_>>().join(" "))
}
