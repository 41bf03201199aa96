//! The page that a share link leads to.

use askama::Template;
use covey_drive::{DriveError, Entry, ErrorKind, Visit};
use covey_model::DrivePath;
use http::StatusCode;
use http::request::Parts;

use crate::page::Page;
use crate::{Answer, Services};

const PAGE: usize = 500;

#[derive(Template)]
#[template(path = "share.html")]
struct Shared<'a> {
    page: &'a Page,
    terms: String,
    item: Item,
    children: Vec<Item>,
    parent: Option<String>,
    more: Option<String>,
}

/// A file or folder, with the addresses that lead to it.
struct Item {
    name: String,
    /// Also the name of its icon.
    kind: &'static str,
    size: String,
    page: String,
    download: String,
    thumbnail: String,
}

pub(crate) async fn visit(services: &Services, head: &Parts) -> Answer {
    let page = Page::new(services, head, "", None);
    match draw(services, &page, head.uri.query().unwrap_or_default()).await {
        Ok(html) => page.answer(StatusCode::OK, Some(html)),
        Err(error) if error.kind() == ErrorKind::Unavailable => page.notice(
            StatusCode::SERVICE_UNAVAILABLE,
            page.t("That did not work"),
            page.t("Try again in a moment."),
        ),
        Err(_) => page.notice(
            StatusCode::NOT_FOUND,
            page.t("This link leads nowhere"),
            page.t("It has expired or was revoked, or what it led to is gone. Ask its sender for a new one."),
        ),
    }
}

async fn draw(services: &Services, page: &Page, query: &str) -> Result<askama::Result<String>, DriveError> {
    let given = |name: &str| {
        form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value)
    };
    let (token, below) =
        (given("token").unwrap_or_default(), given("path").unwrap_or_default().parse::<DrivePath>()?);
    let Visit { who, at, entry, expires } =
        services.drive.visit(&token, &below, |id| services.identity.link_owner(id)).await?;
    let listed = match entry.is_folder() {
        true => services.drive.list(&who, &at, given("after").as_deref(), PAGE).await?,
        false => Vec::new(),
    };
    let more = listed
        .last()
        .filter(|_| listed.len() == PAGE)
        .map(|last| address("share", &token, &below, last.path.name()));
    let children = listed.iter().map(|child| Ok(Item::new(child, &token, &below.join(child.path.name())?)));
    let mut children = children.collect::<Result<Vec<_>, DriveError>>()?;
    children.sort_by_key(|child| child.kind != "folder");
    let until = expires.format("%Y-%m-%d %H:%M UTC").to_string();
    let terms = page.t("Shared by {0}, until {1}").replace("{1}", &until).replace("{0}", &who.user);
    let (item, parent) = (
        Item::new(&entry, &token, &below),
        below.parent().map(|parent| address("share", &token, &parent, "")),
    );
    Ok(Shared { page, terms, item, children, parent, more }.render())
}

fn address(route: &str, token: &str, below: &DrivePath, after: &str) -> String {
    let pairs = [("token", token), ("path", below.as_str()), ("after", after)]
        .into_iter()
        .filter(|(_, value)| !value.is_empty());
    format!("{route}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

impl Item {
    fn new(entry: &Entry, token: &str, below: &DrivePath) -> Self {
        let (name, at) = (entry.path.name(), |route| address(route, token, below, ""));
        let guess = mime_guess::from_path(name).first_or_octet_stream();
        let kind = ["image", "video", "audio", "text"]
            .into_iter()
            .find(|kind| guess.type_() == *kind)
            .unwrap_or("file");
        Self {
            name: name.to_owned(),
            kind: if entry.is_folder() { "folder" } else { kind },
            size: if entry.is_folder() { String::new() } else { size(entry.size()) },
            page: at("share"),
            download: at("api/shared/download"),
            thumbnail: at("api/shared/thumbnail"),
        }
    }

    /// A zip brings its own name.
    fn saved_as(&self) -> &str {
        if self.kind == "folder" { "" } else { &self.name }
    }
}

fn size(bytes: u64) -> String {
    match bytes.max(1).ilog2() / 10 {
        0 => format!("{bytes} B"),
        power => format!(
            "{:.1} {}iB",
            bytes as f64 / 1024_f64.powi(power.cast_signed()),
            char::from(b" KMGTPE"[power as usize])
        ),
    }
}
