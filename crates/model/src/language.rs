//! The languages of the pages.

use serde::{Deserialize, Serialize};

/// One of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each is named by its code")]
pub enum Language {
    #[default]
    EnUs,
    ZhTw,
    ZhHk,
    ZhCn,
    JaJp,
    KoKr,
}

impl Language {
    /// All of them.
    pub const ALL: [Self; 6] = [Self::EnUs, Self::ZhTw, Self::ZhHk, Self::ZhCn, Self::JaJp, Self::KoKr];

    /// Its tag for HTML.
    pub fn tag(self) -> &'static str {
        ["en-US", "zh-TW", "zh-HK", "zh-CN", "ja-JP", "ko-KR"][self as usize]
    }

    /// Its name in JSON and in file names.
    pub fn code(self) -> String {
        self.tag().to_ascii_lowercase()
    }

    /// What its speakers call it.
    pub fn own_name(self) -> &'static str {
        ["English", "繁體中文（台灣）", "繁體中文（香港）", "简体中文", "日本語", "한국어"][self as usize]
    }

    /// The one that an `Accept-Language` header likes best.
    pub fn accepted(header: &str) -> Self {
        let offer = |item: &str| {
            let (tag, weight) = item.split_once(';').unwrap_or((item, "q=1"));
            let weight: f32 = weight.trim().strip_prefix("q=")?.parse().ok()?;
            Self::of_tag(&tag.trim().to_ascii_lowercase()).zip(Some(weight).filter(|it| *it > 0.0))
        };
        // Of equals the last is taken, and the first should be.
        let best = header.rsplit(',').filter_map(offer).max_by(|one, other| one.1.total_cmp(&other.1));
        best.map(|(language, _)| language).unwrap_or_default()
    }

    fn of_tag(tag: &str) -> Option<Self> {
        let has = |wanted: &[&str]| tag.split('-').any(|part| wanted.contains(&part));
        Some(match tag.split('-').next()? {
            "en" => Self::EnUs,
            "ja" => Self::JaJp,
            "ko" => Self::KoKr,
            "zh" if has(&["hans"]) => Self::ZhCn,
            "zh" if has(&["hk", "mo"]) => Self::ZhHk,
            "zh" if has(&["tw", "hant"]) => Self::ZhTw,
            "zh" => Self::ZhCn,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_liked_language_that_there_is_wins() {
        for (header, code) in [
            ("", "en-us"),
            ("de, *;q=0.5", "en-us"),
            ("de-DE,ko;q=0.8,en;q=0.7", "ko-kr"),
            ("en;q=0.2, ja", "ja-jp"),
            ("ja,ko", "ja-jp"),
            ("ja;q=0,zh", "zh-cn"),
            ("zh-Hant-HK", "zh-hk"),
            ("zh-Hans-HK", "zh-cn"),
            ("ZH-hant;q=0.9,en;q=NaN", "zh-tw"),
        ] {
            assert_eq!(serde_json::json!(Language::accepted(header)), code, "{header}");
            assert_eq!(Language::accepted(header).code(), code);
        }
    }
}
