//! When a relay on its own does the directory's duties: as it opens, when a route asks, and when its alarm rings.

use std::rc::Rc;

use covey_directory::Gateway;

use crate::events::Output;
use crate::host::Hosted;
use crate::world::SECOND;

/// The pauses after passes that fail in a row. After the last, only a new cause brings another.
const RETRIES: [u64; 5] = [1, 2, 10, 60, 600];

/// Between passes, since anyone's long poll is a cause.
const REST: u64 = 100;

pub(crate) async fn run(gateway: Rc<Gateway<Hosted>>) {
    let (world, mut retries) = (&gateway.host().0, RETRIES.iter());
    loop {
        let due = world.until(None, |state| {
            let has_rows = !state.is_empty && state.witness.cluster().is_none();
            (std::mem::take(&mut state.has_duties) && has_rows).then_some(())
        });
        due.await;
        let pause = match gateway.do_duties().await {
            Ok(pause) => {
                retries = RETRIES.iter();
                pause
            }
            Err(_) => retries.next().map(|seconds| seconds * SECOND),
        };
        if let Some(pause) = pause {
            world.state().emit(Output::Alarm { at: world.now().saturating_add(pause) });
        }
        world.within(REST, |_| None::<()>).await;
    }
}
