//! Running a script, for `covey run`.

use axum::Json;
use covey_script::{Launched, MAX_SOURCE_BYTES, Program, Reply, Request, Source};

use super::wire::{self, ScriptResult};
use crate::error::ApiError;
use crate::route::Call;

/// Room for a script and those that it names.
const MAX_BODY_BYTES: usize = 8 * MAX_SOURCE_BYTES;

pub(super) async fn run(mut call: Call) -> Result<Json<ScriptResult>, ApiError> {
    call.node.scripts.permit(&call.who)?;
    let wire::RunScript { script, source, files, params } = call.json_within(MAX_BODY_BYTES).await?;
    let program = match source {
        Some(text) => Program::Sent(Source::from_bytes(script, text.as_bytes())?, files),
        None => Program::Stored(script.parse()?),
    };
    let form: Vec<_> = params.into_iter().collect();
    let request = Request { query: form.clone(), form, globals: true, ..Request::default() };
    let Launched { reply, console } = call.node.scripts.launch(&call.who, program, request).await?;
    let result = ScriptResult { console, ..ScriptResult::default() };
    Ok(Json(match reply {
        Ok(Reply { body, content_type, .. }) => ScriptResult { body, content_type, ..result },
        Err(error) => {
            ScriptResult { error: Some(error.to_string()), stack: error.stack().map(Into::into), ..result }
        }
    }))
}
