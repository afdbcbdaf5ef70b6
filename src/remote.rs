//! Messages to and from worker processes that hold the same rows as the fit.
//!
//! A batch is one setup, from which a worker builds its kernel, and many independent tasks. Workers
//! are stateless between batches, so any worker can run or retry any task.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::parallel::{Job, Workers};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// MessagePack round-trips floats exactly.
pub(crate) fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    Ok(rmp_serde::to_vec_named(&(VERSION, message)).map_err(std::io::Error::other)?)
}

pub(crate) fn decode<M: DeserializeOwned>(bytes: &[u8]) -> Result<M> {
    let cause = match rmp_serde::from_slice(bytes) {
        Ok((VERSION, message)) => return Ok(message),
        Ok((other, _)) => format!("it comes from version {other}"),
        Err(error) => error.to_string(),
    };
    Err(Error::Data(format!(
        "probsvm {VERSION} cannot read a message of the cluster ({cause}); install the same version \
         on the client and on every worker"
    )))
}

/// Runs `tasks` on the `workers`, and returns their results in order.
pub(crate) fn map_tasks<R: DeserializeOwned>(
    workers: &Workers,
    setup: &impl Serialize,
    tasks: Vec<impl Serialize>,
    job: &Job,
) -> Result<Vec<R>> {
    let tasks = tasks.into_iter().map(|task| encode(&task)).collect::<Result<_>>()?;
    workers(encode(setup)?, tasks, job)?.into_iter().map(|result| decode(&result)).collect()
}
