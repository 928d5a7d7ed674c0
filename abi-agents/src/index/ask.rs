//! Chooses a skill for a request, and ranks its sellers.

use std::sync::Arc;

use super::{Index, skills::endpoint, view::View};
use crate::{
    Error,
    ask::{Choice, MAX_REQUEST_CHARS, Merit, Question, rank},
    metadata,
    report::{Candidate, Routing, Usdg, Via, out_of_100},
};

const CANDIDATES: usize = 3;
/// With more skills than this on sale, a model is shown those that keywords suggest, and then others.
const CHOICES: usize = 200;
const CHOICE_DESCRIPTION_BYTES: usize = 200;
/// Past this many questions to the model at once, keywords decide.
pub(super) const MODEL_CALLS: usize = 32;

impl Index {
    /// The skill on sale that fits a request, and up to three of its sellers. Nothing is paid.
    /// `origin` is where the gateway is.
    pub async fn ask(&self, question: Question<'_>, origin: &str) -> Result<Routing, Error> {
        let view = self.view()?;
        let end = question.request.char_indices().nth(MAX_REQUEST_CHARS).map(|(end, _)| end);
        let request = &question.request[..end.unwrap_or(question.request.len())];
        let (via, chosen) = match question.skill {
            Some(given) => {
                let skill =
                    metadata::skill(given).filter(|it| !view.directory.offers_of(it).is_empty());
                (Via::Given, skill.map(|skill| (format!("{skill} was asked for."), skill)))
            }
            None => match self.ask_model(&view, request).await {
                Some(skill) => {
                    (Via::Claude, skill.map(|skill| (format!("Claude chose {skill}."), skill)))
                }
                None => {
                    let found = view.directory.keywords().matches(request, 1).pop().map(|found| {
                        (
                            format!(
                                "Matched \"{}\" with {}.",
                                found.words.join("\", \""),
                                found.skill
                            ),
                            found.skill,
                        )
                    });
                    (Via::Keywords, found)
                }
            },
        };
        let Some((mut reason, skill)) = chosen else {
            return Ok(Routing {
                skill: None,
                reason: "No skill on sale fits.".into(),
                via,
                candidates: Vec::new(),
            });
        };
        let candidates = candidates(&view, &skill, &question, origin);
        if candidates.is_empty() {
            reason += " Each of its sellers asks more than maxPrice, or takes no calls.";
        }
        Ok(Routing { skill: Some(skill), reason, via, candidates })
    }

    /// `None` if there is no model, or it gave no answer.
    async fn ask_model(&self, view: &View, request: &str) -> Option<Option<Arc<str>>> {
        let (setup, directory) = (self.setup(), &view.directory);
        let (model, _turn) = (setup.model.as_ref()?, self.0.model_calls.try_acquire().ok()?);
        let suggested =
            directory.keywords().matches(request, CHOICES / 2).into_iter().map(|it| it.skill);
        let mut choices: Vec<Choice> = Vec::new();
        for skill in suggested.chain(directory.skills().take(CHOICES).cloned()) {
            if choices.len() < CHOICES && choices.iter().all(|choice| choice.skill != skill) {
                let (agent, _) = *directory.offers_of(&skill).first()?;
                let about = directory.get(agent)?.description_of(&skill);
                let description =
                    about[..about.floor_char_boundary(CHOICE_DESCRIPTION_BYTES)].to_owned();
                choices.push(Choice { skill, description });
            }
        }
        choices.first()?;
        let choosing = self
            .0
            .parts
            .clock
            .timeout(model.timeout, model.choose(&*setup.transport, request, &choices));
        let outcome = choosing.await.unwrap_or_else(|| Err("no answer in time".into()));
        outcome
            .inspect_err(|cause| tracing::warn!(cause, "the model gave no answer; using keywords"))
            .ok()
    }
}

fn candidates(
    view: &View,
    skill: &Arc<str>,
    question: &Question<'_>,
    origin: &str,
) -> Vec<Candidate> {
    let offers = view.directory.offers_of(skill).iter();
    let affordable =
        offers.filter(|(_, price)| question.max_price.is_none_or(|most| *price <= most));
    let sellers = affordable.filter_map(|&(id, price)| {
        let profile = view
            .directory
            .get(id)
            .filter(|it| !question.needs_endpoint || it.metadata.endpoint.is_some())?;
        let (record, calls) =
            (view.trials.of(id, Some(skill)).record(), view.week.of(Some(id), Some(skill)).calls);
        Some((Merit { score: profile.record.last_score, record, price, calls }, profile))
    });
    let mut sellers: Vec<_> = sellers.collect();
    rank(&mut sellers);
    let best = sellers.into_iter().zip(1..=CANDIDATES).map(|((merit, profile), rank)| {
        let (score, price) = (merit.score.map(out_of_100), Usdg::from(merit.price));
        let scored = score.map_or("no arena score".into(), |score| format!("arena score {score}"));
        let tried = merit
            .record
            .map(|(successes, attempts)| format!(", {}% success", successes * 100 / attempts));
        Candidate {
            agent_id: profile.id(),
            ticker: profile.ticker.clone(),
            name: profile.name.clone(),
            role: profile.metadata.role.clone().unwrap_or_default(),
            skill: skill.clone(),
            price,
            score,
            reliability: view.reliability(profile.id(), Some(skill)),
            rank,
            why: format!("{scored}{}, {price} USDG", tried.unwrap_or_default()),
            avatar: profile.metadata.avatar.clone(),
            endpoint: endpoint(origin, profile.id(), skill),
        }
    });
    best.collect()
}
