//! What every template is given, and the headers that keep a page to itself.

use std::borrow::Cow;

use askama::Template;
use covey_model::{Language, Principal};
use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Response, StatusCode};

use crate::{Answer, Services, words};

pub(crate) struct Page {
    /// Empty for one that has no script.
    pub(crate) name: &'static str,
    pub(crate) who: Option<Principal>,
    pub(crate) language: Language,
    /// Marks the scripts and styles that this answer names. Users' files come from the same origin.
    pub(crate) nonce: String,
    pub(crate) node: String,
    pub(crate) has_cluster: bool,
    pub(crate) may_script: bool,
    /// What leads from the address that was asked for to the top, also below a proxy's sub-path.
    pub(crate) top: String,
    chosen: Option<Language>,
    can_cluster: bool,
}

#[derive(Template)]
#[template(path = "notice.html")]
struct Notice<'a> {
    page: &'a Page,
    title: &'a str,
    text: &'a str,
}

impl Page {
    pub(crate) fn new(services: &Services, head: &Parts, name: &'static str, who: Option<Principal>) -> Self {
        let chosen = who.as_ref().and_then(|who| services.identity.language(who));
        let accepted =
            head.headers.get(header::ACCEPT_LANGUAGE).and_then(|it| it.to_str().ok()).unwrap_or_default();
        Self {
            name,
            language: chosen.unwrap_or_else(|| Language::accepted(accepted)),
            nonce: hex::encode(rand::random::<[u8; 16]>()),
            node: services.membership.as_ref().map(|it| it.roster().local().name.clone()).unwrap_or_default(),
            has_cluster: services.drive.has_cluster(),
            may_script: who.as_ref().is_some_and(|who| services.scripts.permit(who).is_ok()),
            top: "../".repeat(head.uri.path().matches('/').count().clamp(1, 32) - 1),
            chosen,
            can_cluster: services.membership.is_some(),
            who,
        }
    }

    /// A text in the user's language, by its English wording.
    pub(crate) fn t(&self, english: &'static str) -> &'static str {
        words::of(self.language, english)
    }

    pub(crate) fn has_chosen(&self, language: Language) -> bool {
        self.chosen == Some(language)
    }

    pub(crate) fn manages_cluster(&self) -> bool {
        self.can_cluster && self.who.as_ref().is_some_and(|who| who.admin)
    }

    pub(crate) fn is_about_files(&self) -> bool {
        ["files", "trash", "links", "conflicts"].contains(&self.name)
    }

    pub(crate) fn notice(&self, status: StatusCode, title: &str, text: &str) -> Answer {
        self.answer(status, Some(Notice { page: self, title, text }.render()))
    }

    pub(crate) fn answer(&self, status: StatusCode, html: Option<askama::Result<String>>) -> Answer {
        let Some(Ok(html)) = html else {
            tracing::error!(page = self.name, "a page cannot be drawn");
            return answer(
                StatusCode::INTERNAL_SERVER_ERROR,
                "text/plain",
                "The page cannot be drawn.\n".into(),
            );
        };
        let policy = format!(
            "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src 'self'; media-src 'self'; \
             connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; \
             require-trusted-types-for 'script'; trusted-types 'none'",
            self.nonce
        );
        let mut answer = answer(status, "text/html", html.into());
        set(&mut answer, header::CONTENT_SECURITY_POLICY, &policy);
        set(&mut answer, header::CONTENT_LANGUAGE, self.language.tag());
        // A share link's secret is in its address.
        set(&mut answer, header::REFERRER_POLICY, "same-origin");
        set(&mut answer, HeaderName::from_static("x-robots-tag"), "noindex");
        answer
    }
}

pub(crate) fn answer(status: StatusCode, kind: &str, text: Cow<'static, str>) -> Answer {
    let mut answer = Response::new(text);
    *answer.status_mut() = status;
    set(&mut answer, header::CONTENT_TYPE, &format!("{kind}; charset=utf-8"));
    set(&mut answer, header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    set(&mut answer, header::CACHE_CONTROL, "private, no-store");
    answer
}

pub(crate) fn redirect(page: &str) -> Answer {
    let mut answer = answer(StatusCode::TEMPORARY_REDIRECT, "text/plain", "".into());
    set(&mut answer, header::LOCATION, page);
    answer
}

pub(crate) fn set(answer: &mut Answer, name: HeaderName, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        answer.headers_mut().insert(name, value);
    }
}
