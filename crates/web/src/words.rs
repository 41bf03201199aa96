//! The translations in `ui/words/`, which the templates share with the scripts.

use std::collections::HashMap;
use std::sync::OnceLock;

use covey_model::Language;

use crate::assets;

/// Each is read when it is first asked for. English has none.
static CATALOGUES: [OnceLock<HashMap<String, String>>; Language::ALL.len()] = [const { OnceLock::new() }; _];

pub(crate) fn of(language: Language, english: &'static str) -> &'static str {
    let catalogue = CATALOGUES[language as usize].get_or_init(|| {
        let text = assets::text(&format!("words/{}.json", language.code()));
        let parts: Option<HashMap<&str, _>> = text.and_then(|text| serde_json::from_str(text).ok());
        parts.and_then(|mut parts| parts.remove("page")).unwrap_or_default()
    });
    catalogue.get(english).map_or(english, String::as_str)
}
