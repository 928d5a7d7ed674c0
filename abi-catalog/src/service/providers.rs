//! Providers, and how one shows that an origin is its own.

use std::collections::BTreeSet;

use abi_core::{
    input::{self, MAX_NAME_CHARS},
    members::{Member, MemberId},
};
use futures_util::future::join_all;
use http::{Request, header::LOCATION};
use url::Url;

use super::{
    Catalog,
    probe::{TIMEOUT, unanswered},
    revise,
};
use crate::{
    Error, endpoint,
    listing::ResourceId,
    report::{Provider, VerificationHint, Verified},
    store::{Edit, Owner},
};

/// Where an origin serves the tokens of its providers, one on each line.
pub const VERIFICATION_PATH: &str = "/.well-known/animica-x402-verify.txt";
const FIRST: ResourceId = ResourceId(abi_core::id::parts::B128::ZERO);
const PAGE: usize = 100;
const MAX_ORIGINS: usize = 8;
const MAX_REDIRECTS: usize = 3;
const MAX_FILE_BYTES: usize = 16 * 1024;

/// It need not be secret, since only an origin's owner can serve it there.
pub(super) fn hint(provider: MemberId) -> VerificationHint {
    VerificationHint { path: VERIFICATION_PATH.into(), token: format!("x402-verify={provider}") }
}

impl Catalog {
    /// Makes a provider with no listing. The answer is the only place where its key appears.
    pub async fn register(&self, name: Option<&str>) -> Result<Provider, Error> {
        self.rotate_key(Member::new(input::text("name", name, MAX_NAME_CHARS)?, self.now())).await
    }

    /// Replaces a provider's key. The old one stops working at once.
    pub async fn rotate_key(&self, mut provider: Member) -> Result<Provider, Error> {
        let shown = self.introduce(&provider, None).await?;
        loop {
            let old_key = provider.key_digest;
            if let api_key @ Some(_) = provider.issue_key(self.store()).await? {
                return Ok(Provider { api_key, ..shown });
            }
            // By its key, so that one which has just been replaced can change nothing.
            provider = self.store().member_with_key(old_key).await?.ok_or(Error::NotOwner)?;
        }
    }

    /// A provider, and a page of its listings.
    pub async fn provider(
        &self,
        id: MemberId,
        after: Option<ResourceId>,
    ) -> Result<Provider, Error> {
        self.introduce(&self.store().member(id).await?.ok_or(Error::NotFound("provider"))?, after)
            .await
    }

    async fn introduce(
        &self,
        member: &Member,
        after: Option<ResourceId>,
    ) -> Result<Provider, Error> {
        let listings = self
            .store()
            .listings_by(Owner::Provider(member.id), after.unwrap_or(FIRST), PAGE)
            .await?;
        Ok(Provider {
            provider_id: member.id.into(),
            name: member.name.clone(),
            created_at: member.joined_at.seconds(),
            verification: hint(member.id),
            next: listings.get(PAGE - 1).map(|last| last.id.into()),
            resources: self.shown(listings).await?,
            api_key: None,
        })
    }

    /// Looks for a provider's token at the origin of `url`, or else at those of its own listings. Every
    /// listing on an origin that has it becomes the provider's.
    pub async fn verify(&self, provider: MemberId, url: Option<&str>) -> Result<Verified, Error> {
        self.store().member(provider).await?.ok_or(Error::NotFound("provider"))?;
        let origins: BTreeSet<_> = match url {
            Some(url) => {
                let origin = endpoint::origin(&endpoint::parse("origin", url)?);
                self.store()
                    .listings_by(Owner::Origin(&origin), FIRST, 1)
                    .await?
                    .into_iter()
                    .map(|it| it.origin)
                    .collect()
            }
            None => {
                let mut own =
                    self.store().listings_by(Owner::Provider(provider), FIRST, 10 * PAGE).await?;
                let has_unverified = own.iter().any(|it| !it.is_verified);
                own.retain(|it| it.is_verified != has_unverified);
                own.into_iter().map(|it| it.origin).collect()
            }
        };
        let origins = Vec::from_iter(origins.into_iter().take(MAX_ORIGINS));
        let mut done = Verified {
            provider_id: provider.into(),
            verified: true,
            origins: vec![],
            taken_over: 0,
            failures: vec![],
        };
        let token = hint(provider).token;
        for (origin, found) in origins
            .iter()
            .zip(join_all(origins.iter().map(|it| self.fetch_token(it, &token))).await)
        {
            match found {
                Ok(()) => {
                    done.taken_over += self.hand_over(origin, provider).await?;
                    done.origins.push(origin.clone());
                }
                Err(fault) => done.failures.push(format!("{origin}{VERIFICATION_PATH}: {fault}")),
            }
        }
        match (&done.origins[..], &done.failures[..]) {
            ([], []) => Err(Error::VerificationFailed(
                "nothing is listed there; give the `origin` of a listed endpoint".into(),
            )),
            ([], failures) => Err(Error::VerificationFailed(failures.join("; "))),
            _ => Ok(done),
        }
    }

    async fn fetch_token(&self, origin: &str, token: &str) -> Result<(), String> {
        let mut url = Url::parse(&format!("{origin}{VERIFICATION_PATH}"))
            .map_err(|error| error.to_string())?;
        for _ in 0..=MAX_REDIRECTS {
            let request = Request::get(url.as_str())
                .body(Default::default())
                .map_err(|_| "it redirects to no usable URL")?;
            let response = self
                .send(request, TIMEOUT / 2, MAX_FILE_BYTES)
                .await
                .map_err(|error| unanswered(&error).1)?;
            if response.status().is_success() {
                let text = String::from_utf8_lossy(response.body());
                let has_token = text
                    .trim_start_matches('\u{feff}')
                    .lines()
                    .any(|line| line.trim().eq_ignore_ascii_case(token));
                return has_token.then_some(()).ok_or_else(|| format!("it needs the line {token}"));
            }
            let target =
                response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let target = target.ok_or_else(|| {
                format!("it answered {}; serve the line {token} there", response.status())
            })?;
            let target = target
                .to_str()
                .ok()
                .and_then(|it| url.join(it).ok())
                .filter(|it| endpoint::origin(it) == origin);
            url = target.ok_or("it redirects to another origin; serve it from this one")?;
        }
        Err("it redirects too often".into())
    }

    /// Returns how many listings were someone else's.
    pub(super) async fn hand_over(&self, origin: &str, owner: MemberId) -> Result<usize, Error> {
        self.store().put_origin_owner(origin, owner).await?;
        let take = |Edit { listing, .. }: &mut Edit| {
            // Or the one who listed it would be paid, and on the owner's word.
            if listing.provider != Some(owner) {
                listing.adopt_live_terms();
            }
            (listing.provider, listing.is_verified) = (Some(owner), true);
            Ok(())
        };
        let (mut after, mut taken) = (FIRST, 0);
        while let page @ [.., last] =
            &self.store().listings_by(Owner::Origin(origin), after, PAGE).await?[..]
        {
            let mut taking = Vec::new();
            for listing in page {
                taken += usize::from(listing.provider != Some(owner));
                if listing.provider != Some(owner) || !listing.is_verified {
                    taking.push(revise(self.store(), listing.id, take));
                }
            }
            for outcome in join_all(taking).await {
                outcome.map(drop).or_else(|error| {
                    matches!(error, Error::NotFound(_)).then_some(()).ok_or(error)
                })?;
            }
            after = last.id;
        }
        Ok(taken)
    }
}
