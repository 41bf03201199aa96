//! Making the copies that this node is asked to hold.

use covey_model::{Body, VolumeId};

use super::{STOPPING, Worker};
use crate::wire::{Outcome, Task};

/// The right to copy one body to one volume, which two leaders may both ask for.
struct Claim<'a>(&'a Worker, (Body, VolumeId));

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.arriving.lock().remove(&self.1);
    }
}

impl Worker {
    pub(super) async fn fetch(&self, tasks: Vec<Task>) -> Vec<Outcome> {
        let Ok(_turn) = self.fetches.acquire().await else {
            return vec![Err(STOPPING.to_owned()); tasks.len()];
        };
        let (mut claims, mut files) = (Vec::new(), Vec::new());
        for task in tasks {
            let key = (task.body, task.volume);
            let claimed = self.arriving.lock().insert(key);
            claims.push(claimed.then(|| Claim(self, key)));
            files.extend(claimed.then(|| (task.into_file(), key.1)));
        }
        let mut copied = self.drive.copy_here(files).await.into_iter();
        let outcome = |claim: &Option<Claim<'_>>| match claim.as_ref().and_then(|_| copied.next()) {
            Some(copied) => copied.map_err(|error| error.to_string()),
            None => Err("the file is being copied already".to_owned()),
        };
        claims.iter().map(outcome).collect()
    }
}
