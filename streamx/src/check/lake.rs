//! Whether the store does all that a worker asks of it. It creates no lake, and leaves nothing behind.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use metricsd_config::check::Finding;
use metricsd_config::process::random;
use streamx_lake::env::SystemEnv;
use streamx_lake::store::{self, DirectoryStore, Store};
use streamx_lake::{Error, Lake, layout};

use crate::commands::compact::compaction_setting;

/// For the first request. Reading a long log may take longer.
const ANSWER_WITHIN: Duration = Duration::from_secs(20);

pub(super) const AWS_CAUSES: &[(&[&str], &str)] = &[
    (&["NoSuchBucket"], "create the bucket, or correct its name in --lake"),
    (
        &[
            "InvalidAccessKeyId",
            "SignatureDoesNotMatch",
            "ExpiredToken",
            "InvalidToken",
            "UnrecognizedClient",
            "credential",
        ],
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the machine a role",
    ),
    (&["AccessDenied", "status 403"], "give these credentials the policy in docs/permissions.md"),
    (
        &["PermanentRedirect", "AuthorizationHeaderMalformed", "status 301"],
        "set AWS_REGION to the bucket's region",
    ),
    (&["RequestTimeTooSkewed"], "set this machine's clock"),
    (
        &["dispatch failure", "no answer"],
        "check AWS_ENDPOINT_URL and AWS_REGION, and that this machine can reach the store",
    ),
    (&["conditional writes"], "move the lake to such a store"),
    (&["there is no lake"], "correct --lake, or start a worker first"),
    (&["in the lake:"], "restore that object from a backup or the bucket's versions, or upgrade streamx"),
];

/// The right that a refused request to S3 lacks.
const RIGHTS: &[(&str, &str)] = &[
    (
        "cannot read ",
        "s3:GetObject, and s3:ListBucket, without which AWS refuses to say that a key is missing",
    ),
    ("cannot write ", "s3:PutObject"),
    ("cannot list ", "s3:ListBucket"),
    ("cannot delete ", "s3:DeleteObject"),
];

fn diagnose(cause: &str) -> Finding {
    match RIGHTS.iter().find(|(failed, _)| cause.starts_with(failed) && cause.contains("AccessDenied")) {
        Some((_, right)) => Finding::failed("lake", cause, format!("allow {right}; see docs/permissions.md")),
        None => Finding::diagnosed(
            "lake",
            cause,
            AWS_CAUSES,
            "give --lake a folder that this user may write, or s3://BUCKET/PREFIX",
        ),
    }
}

/// Also returns the lake, if there is one yet.
pub async fn inspect(location: &str, read_only: bool) -> (Finding, Option<Lake>) {
    let mut opened = None;
    let attempt = async {
        let store = store::open(location).await?;
        let first = tokio::time::timeout(ANSWER_WITHIN, store.get(&layout::entry_key(0))).await;
        first.ok().with_context(|| format!("no answer from the store of {location}"))??;
        opened = match Lake::open(store.clone(), Arc::new(SystemEnv)).await {
            Err(Error::NoLake(_)) if !read_only => None,
            lake => Some(lake?),
        };
        if read_only {
            // The audit lists.
            store.list(layout::STAGED).await?;
        } else {
            try_writing(&*store, opened.as_ref().map_or(0, Lake::position)).await?;
        }
        let (place, access) = (store.location(), if read_only { "read" } else { "written" });
        anyhow::Ok(match &opened {
            Some(lake) => format!(
                "{place} has {} tables, and can be {access}; it {}",
                lake.tables().len(),
                compaction_setting(lake)
            ),
            None => format!("{place} can be written; a worker creates the lake there"),
        })
    };
    match attempt.await {
        Ok(detail) => (Finding::ok("lake", detail), opened),
        // The store's errors hold their causes already.
        Err(error) => (diagnose(&error.to_string()), opened),
    }
}

async fn try_writing(store: &dyn Store, log_length: u64) -> Result<()> {
    let root = Path::new(store.location());
    if !root.is_absolute() {
        return try_operations(store, log_length).await;
    }
    // In a folder of its own: folders that root left in the lake would lock a worker's user out.
    let own = root.join(layout::OWN);
    let existing = own.ancestors().find(|place| place.exists()).unwrap_or(root);
    match tempfile::tempdir_in(existing) {
        Ok(trial) => try_operations(&DirectoryStore::new(trial.path())?, log_length).await,
        Err(error) => bail!("cannot write to {}: {}", existing.display(), error.kind()),
    }
}

/// Under staged names, which workers clear away if this is interrupted.
async fn try_operations(store: &dyn Store, log_length: u64) -> Result<()> {
    let [first, second] = [(); 2].map(|()| layout::staged_key(&layout::object_name(log_length, random())));
    let attempt = async {
        store.create(&first, "check".into()).await?;
        let is_overwritten = store.create(&first, "again".into()).await?;
        ensure!(!is_overwritten, Error::NoConditionalWrites(store.location().into()));
        store.rename(&first, &second).await?;
        store.list(layout::STAGED).await?;
        Ok(())
    };
    let result = attempt.await;
    let cleared = store.delete(&first).await.and(store.delete(&second).await);
    result.and(cleared.map_err(Into::into))
}
