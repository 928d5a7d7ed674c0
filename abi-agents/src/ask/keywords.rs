//! Matches a request's words with skills. Its cost does not grow with the number of skills.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

/// How much a word counts in a skill's name, its description, and its seller's role.
pub(crate) const NAME: u8 = 4;
pub(crate) const DESCRIPTION: u8 = 2;
pub(crate) const ROLE: u8 = 1;

/// Of the skills that share a word, only those in which it counts most are looked at for its sake.
const SKILLS_PER_WORD: usize = 16;
const PAIRED_WORDS: usize = 4;
const WORDS_PER_REQUEST: usize = 64;
/// So that a description that lists every word wins no more than an honest one.
const WORDS_PER_TEXT: usize = 32;

#[rustfmt::skip]
const FILLERS: &[&str] = &[
    "a", "about", "an", "and", "any", "are", "as", "at", "be", "between", "by", "can", "could", "do", "does",
    "for", "from", "get", "give", "how", "i", "if", "in", "into", "is", "it", "me", "my", "need", "of", "on",
    "or", "our", "please", "s", "some", "such", "that", "the", "these", "this", "to", "us", "want", "was",
    "we", "what", "when", "which", "who", "why", "will", "with", "would", "you", "your",
];

#[derive(Default)]
pub(crate) struct Keywords {
    /// Each skill, and how much each of its words counts, by the word's number.
    skills: Vec<(Arc<str>, HashMap<usize, u8>)>,
    words: HashMap<String, Word>,
    /// The skills with both words in their name, so that two common words find them too.
    pairs: HashMap<(usize, usize), Vec<usize>>,
}

struct Word {
    number: usize,
    /// Higher for a word that fewer skills have.
    rarity: u32,
    skills: Vec<usize>,
}

/// A skill, and the request's words that it has.
pub(crate) struct Match {
    pub(crate) skill: Arc<str>,
    pub(crate) words: Vec<String>,
}

/// Each word that says something, in lower case.
fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    words.filter(|word| !word.is_empty() && FILLERS.binary_search(&word.as_str()).is_err())
}

impl Keywords {
    /// From any number of texts about each skill, with how much their words count.
    pub(crate) fn new<'a>(texts: impl Iterator<Item = (&'a Arc<str>, &'a str, u8)>) -> Self {
        let (mut index, mut skills) = (Self::default(), BTreeMap::<_, HashMap<_, u8>>::new());
        for (skill, text, weight) in texts {
            let known = skills.entry(skill.clone()).or_default();
            for word in words(text).take(WORDS_PER_TEXT) {
                let fresh = Word { number: index.words.len(), rarity: 0, skills: Vec::new() };
                let most = known
                    .entry(index.words.entry(stem(&word)).or_insert(fresh).number)
                    .or_default();
                *most = weight.max(*most);
            }
        }
        index.skills = skills.into_iter().collect();
        let mut having = vec![Vec::new(); index.words.len()];
        for (position, (_, words)) in index.skills.iter().enumerate() {
            words.iter().for_each(|(word, weight)| {
                having[*word].push((Reverse(*weight), words.len(), position))
            });
        }
        for (position, (_, words)) in index.skills.iter().enumerate() {
            let mut named: Vec<_> =
                words.iter().filter(|it| *it.1 == NAME).map(|it| *it.0).collect();
            named.sort_unstable();
            named.truncate(PAIRED_WORDS);
            for pair in pairs_of(&named) {
                let skills = index.pairs.entry(pair).or_default();
                skills.extend((skills.len() < SKILLS_PER_WORD).then_some(position));
            }
        }
        for word in index.words.values_mut() {
            let having = &mut having[word.number];
            having.sort_unstable();
            word.rarity = (2 * index.skills.len() / having.len()).ilog2();
            word.skills = having.iter().take(SKILLS_PER_WORD).map(|it| it.2).collect();
        }
        index
    }

    /// The skills that fit best, in order.
    pub(crate) fn matches(&self, request: &str, limit: usize) -> Vec<Match> {
        let mut asked: Vec<(String, &Word)> = Vec::new();
        for typed in words(request) {
            let word = self.words.get(&stem(&typed));
            let is_new = |word: &&Word| asked.iter().all(|(_, seen)| seen.number != word.number);
            asked.extend(
                word.filter(is_new)
                    .filter(|_| asked.len() < WORDS_PER_REQUEST)
                    .map(|it| (typed, it)),
            );
        }
        let mut fitting: Vec<_> =
            asked.iter().flat_map(|(_, word)| &word.skills).copied().collect();
        let numbers: Vec<_> = asked.iter().map(|(_, word)| word.number).collect();
        fitting.extend(pairs_of(&numbers).filter_map(|pair| self.pairs.get(&pair)).flatten());
        fitting.sort_unstable();
        fitting.dedup();
        // Of equals, the skill that says less else.
        fitting.sort_by_cached_key(|position| {
            let weights = &self.skills[*position].1;
            let score =
                |(_, word): &(_, &Word)| Some(word.rarity * u32::from(*weights.get(&word.number)?));
            (Reverse(asked.iter().filter_map(score).sum::<u32>()), weights.len())
        });
        let found = fitting.into_iter().take(limit).map(|position| {
            let (skill, weights) = &self.skills[position];
            let words = asked.iter().filter(|(_, word)| weights.contains_key(&word.number));
            Match { skill: skill.clone(), words: words.map(|(typed, _)| typed.clone()).collect() }
        });
        found.collect()
    }
}

fn pairs_of(words: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    words
        .iter()
        .enumerate()
        .flat_map(|(at, &a)| words[..at].iter().map(move |&b| (a.min(b), a.max(b))))
}

/// What a word's plural and its other forms share.
fn stem(word: &str) -> String {
    rust_stemmers::Stemmer::create(rust_stemmers::Algorithm::English).stem(word).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best(skills: &[(String, &str)], request: &str) -> Option<(String, Vec<String>)> {
        let skills: Vec<(Arc<str>, _)> =
            skills.iter().map(|(name, it)| (name.as_str().into(), *it)).collect();
        let texts =
            skills.iter().flat_map(|(name, it)| [(name, &**name, NAME), (name, *it, DESCRIPTION)]);
        Keywords::new(texts).matches(request, 1).pop().map(|it| (it.skill.to_string(), it.words))
    }

    #[test]
    fn plurals_case_and_punctuation_do_not_matter() {
        assert!(FILLERS.is_sorted());
        let skills = [
            ("code.audit".into(), "Finds bugs in Solidity contracts"),
            ("text.translate".into(), "Between languages"),
            ("sql_query".into(), "Writes code for a database"),
        ];
        let audit = best(&skills, "AUDITS, please: my (Solidity) contract's code!").unwrap();
        assert_eq!(
            (&*audit.0, audit.1),
            ("code.audit", ["audits", "solidity", "contract", "code"].map(String::from).into())
        );
        assert_eq!(best(&skills, "two queries").unwrap().0, "sql_query");
        assert_eq!(best(&skills, "a translation").unwrap().0, "text.translate");
        assert_eq!(best(&skills, "What is the weather in Oslo?"), None);
    }

    #[test]
    fn two_common_words_find_the_skill_that_has_both() {
        let skills: Vec<_> =
            (0..1600).map(|it| (format!("verb{}.noun{}", it / 40, it % 40), "")).collect();
        assert_eq!(best(&skills, "noun9 verb9").unwrap().0, "verb9.noun9");
    }

    #[test]
    fn a_rare_word_finds_its_skill_among_thousands_that_share_the_rest() {
        let skills: Vec<_> =
            (0..3000).map(|it| (format!("report.topic{it}"), "Writes a daily report")).collect();
        assert_eq!(
            best(&skills, "write the daily report on topic2999").unwrap().0,
            "report.topic2999"
        );
    }
}
