//! The pages that every node serves.
//!
//! A template gives each page its structure, in the user's language. A module of the same name in `ui/` then
//! fills it from `/api/v1/`, so the pages can do nothing that a program cannot. Only a share link's page is
//! drawn here in full, and runs no script at all.

mod assets;
mod page;
mod share;
mod words;

use std::sync::Arc;

use askama::Template;
use covey_drive::Drive;
use covey_identity::{Caller, Identity, Intent};
use covey_membership::Membership;
use covey_script::Scripts;
use http::request::Parts;
use http::{Method, Response, StatusCode, header};

use crate::page::{Page, redirect};

/// What a page or one of its files is sent as.
pub type Answer = Response<std::borrow::Cow<'static, str>>;

/// Answers whatever no other door does. Cheap to clone.
#[derive(Clone)]
pub struct Web(Arc<Services>);

/// What the pages look at.
pub struct Services {
    /// Says who is asking.
    pub identity: Identity,
    /// The files.
    pub drive: Drive,
    /// Says who may run scripts.
    pub scripts: Scripts,
    /// None with `--disable-cluster`.
    pub membership: Option<Membership>,
}

macro_rules! pages {
    ($($name:ident: $file:literal,)*) => {
        fn render(page: &Page) -> Option<askama::Result<String>> {
            $({
                #[derive(Template)]
                #[template(path = $file)]
                struct Drawn<'a> {
                    page: &'a Page,
                }
                if page.name == stringify!($name) {
                    return Some(Drawn { page }.render());
                }
            })*
            None
        }

        /// The pages that have a script, each at `/NAME`.
        pub const PAGES: &[&str] = &[$(stringify!($name)),*];
    };
}

pages! {
    login: "login.html",
    files: "files.html",
    trash: "trash.html",
    links: "links.html",
    conflicts: "conflicts.html",
    jobs: "jobs.html",
    workspaces: "workspaces.html",
    account: "account.html",
    start: "start.html",
    cluster: "cluster.html",
    settings: "settings.html",
}

impl Web {
    /// The pages over these services.
    pub fn new(services: Services) -> Self {
        Self(Arc::new(services))
    }

    /// Authenticates and answers a request.
    pub async fn handle(&self, head: &Parts, caller: Caller) -> Answer {
        let (name, query) = (
            head.uri.path().trim_start_matches('/'),
            head.uri.query().map(|it| format!("?{it}")).unwrap_or_default(),
        );
        if ![Method::GET, Method::HEAD].contains(&head.method) {
            let mut refusal = page::answer(
                StatusCode::METHOD_NOT_ALLOWED,
                "text/plain",
                "Mount /webdav/cluster/ with any WebDAV client.\n".into(),
            );
            refusal.headers_mut().insert(header::ALLOW, header::HeaderValue::from_static("GET, HEAD"));
            return refusal;
        } else if let Some(asset) =
            name.strip_prefix("ui/").and_then(|name| assets::answer(name, &head.headers))
        {
            return asset;
        } else if name == "share" {
            return share::visit(&self.0, head).await;
        }
        let who = self.0.identity.authenticate(&head.headers, Intent::Read, caller).await.ok();
        let page = Page::new(&self.0, head, PAGES.iter().find(|it| **it == name).unwrap_or(&""), who);
        match (name, &page.who) {
            ("login.html", _) => redirect(&format!("login{query}")),
            ("login", _) => page.answer(StatusCode::OK, render(&page)),
            ("", None) => redirect("login"),
            ("", Some(_)) => redirect(if self.is_new(&page) { "start" } else { "files" }),
            _ if page.name.is_empty() => page.notice(
                StatusCode::NOT_FOUND,
                page.t("There is no such page"),
                page.t("Check the address."),
            ),
            (_, None) => {
                let back: String =
                    form_urlencoded::byte_serialize(format!("{name}{query}").as_bytes()).collect();
                redirect(&format!("login?redirect={back}"))
            }
            ("start" | "cluster" | "settings", _) if !page.manages_cluster() => page.notice(
                StatusCode::FORBIDDEN,
                page.t("This page is not for you"),
                page.t("It is for the administrators of a cluster."),
            ),
            ("jobs" | "workspaces" | "conflicts", _) if !page.has_cluster => redirect("files"),
            _ => page.answer(StatusCode::OK, render(&page)),
        }
    }

    /// Whether an administrator has yet to give the drive a folder or a second machine.
    fn is_new(&self, page: &Page) -> bool {
        let roster = self.0.membership.as_ref().map(Membership::roster).filter(|_| page.manages_cluster());
        roster.is_some_and(|it| {
            it.members.len() == 1 || it.members.iter().all(|member| member.volumes.is_empty())
        })
    }
}
