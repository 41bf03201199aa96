//! Finding files by a part of their name.

use covey_model::{DrivePath, Principal, Vpath};
use unicode_normalization::UnicodeNormalization;

use crate::access::PAGE;
use crate::{Drive, DriveError, Entry};

/// One call looks at this many pages at most, so that it ends soon however large the drive is.
const PAGES_AT_ONCE: usize = 20;

impl Drive {
    /// Some of what is below a folder and has each of the `words` in its name, whatever the case. Also says
    /// where to go on, unless that was all.
    pub async fn search(
        &self,
        who: &Principal,
        at: &Vpath,
        words: &str,
        mut after: Option<DrivePath>,
    ) -> Result<(Vec<Entry>, Option<DrivePath>), DriveError> {
        let (words, mut found) = (words.nfc().collect::<String>().to_lowercase(), Vec::new());
        let has_words = |entry: &Entry| {
            let name = entry.path.name().to_lowercase();
            words.split_whitespace().all(|word| name.contains(word))
        };
        for _ in 0..PAGES_AT_ONCE {
            let page = self.walk(who, at, after.as_ref(), PAGE).await?;
            after = page.last().filter(|_| page.len() == PAGE).map(|last| last.path.clone());
            found.extend(page.into_iter().filter(has_words));
            if after.is_none() || found.len() >= PAGE / 4 {
                break;
            }
        }
        Ok((found, after))
    }
}
