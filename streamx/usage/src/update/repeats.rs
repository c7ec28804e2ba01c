//! Leaves out queries that have a row already.
//!
//! Two reports of one query agree on when it ended, so only the files that span that moment are read. Those that
//! are damaged are added to `unread`.

use foldhash::{HashMap, HashSet};
use metricsd_schemas::time::DAY_MS;
use streamx_lake::{Lake, Result};

use crate::engines::hive::{Hive, may_have_later_try};
use crate::scan::Files;
use crate::unread::Unread;
use crate::{QUERIES, Query, Scope};

/// What is left is sorted by time.
pub(super) async fn remove(
    lake: &Lake,
    queries: &mut Vec<Query>,
    hive: &Hive,
    unread: &mut Vec<Unread>,
) -> Result<()> {
    queries.sort_by(|one, other| (one.end_time, &one.query_id).cmp(&(other.end_time, &other.query_id)));
    queries.dedup_by(|one, other| (one.end_time, &one.query_id) == (other.end_time, &other.query_id));
    let (mut times, mut files) = (Vec::from_iter(queries.iter().map(|query| query.end_time)), Vec::new());

    // The tries of a Hive statement end at different times, and any of them may have its row.
    let (given_up, mut tries) = (HashMap::from_iter(hive.given_up()), HashMap::default());
    let mut searched_to = i64::MIN;
    for (place, query) in queries.iter().enumerate() {
        let earlier = given_up.get(&*query.query_id);
        times.extend(earlier);
        if earlier.is_some() || may_have_later_try(query) {
            tries.insert(&*query.query_id, place);
        }
        if may_have_later_try(query) && query.end_time + DAY_MS > searched_to {
            let from = query.end_time.max(searched_to);
            searched_to = query.end_time + 2 * DAY_MS;
            files.extend(
                Files::within(lake, QUERIES, &Scope::default().within(from..searched_to)).await?.list,
            );
        }
    }
    times.sort_unstable();
    files.extend(Files::holding(lake, QUERIES, &times).await?.list);
    files.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    files.dedup_by(|one, other| one.name == other.name);

    let repeated = found_in(&Files::new(lake, QUERIES, files), queries, &tries, unread).await?;
    let mut places = 0_usize..;
    queries.retain(|_| places.next().is_some_and(|place| !repeated.contains(&place)));
    Ok(())
}

/// Those of the new `queries` that have no rows in `table`, where theirs may have outlived a drop from `queries`.
pub(super) async fn lacking_in<'a>(
    lake: &Lake,
    table: &str,
    queries: &'a [Query],
    unread: &mut Vec<Unread>,
) -> Result<Vec<&'a Query>> {
    let may_have_outlived = match (lake.table(QUERIES), lake.table(table)) {
        (Some(parent), Some(child)) => parent.last_removal.max(parent.created) > child.created,
        (_, child) => child.is_some(),
    };
    let mut repeated = HashSet::default();
    if may_have_outlived {
        let times = Vec::from_iter(queries.iter().map(|query| query.end_time));
        let files = Files::holding(lake, table, &times).await?;
        repeated = found_in(&files, queries, &HashMap::default(), unread).await?;
    }
    Ok(queries
        .iter()
        .enumerate()
        .filter(|(place, _)| !repeated.contains(place))
        .map(|(_, query)| query)
        .collect())
}

/// The places of the `queries` that have a row in `files`: with their id and end, or for `tries` just their id.
async fn found_in(
    files: &Files<'_>,
    queries: &[Query],
    tries: &HashMap<&str, usize>,
    unread: &mut Vec<Unread>,
) -> Result<HashSet<usize>> {
    let mut found = HashSet::default();
    let scope = Scope::default();
    let reading = files.readable_rows(&scope, &["query_id"], |row| {
        let (time, id) = (row.time(), row.text(0).unwrap_or_default());
        found.extend(queries.binary_search_by_key(&(time, id), |query| (query.end_time, &query.query_id)));
        found.extend(tries.get(id));
    });
    unread.extend(reading.await?);
    Ok(found)
}
