//! What a planner reads, and what is in its plans, as another process changes the lake.

use std::collections::BTreeMap;
use std::time::Duration;

use metricsd_schemas::time::{DAY_MS, HOUR_MS};
use streamx_lake::schema::Timestamps;
use streamx_lake::{ALL_HOURS, DataFile, Lake};
use streamx_splits::Planner;

use crate::{START, TABLE, add, maintain, new_lake, new_planner, options, plan};

const FIRST_DAY: &[&str] = &["--from=2026-03-01", "--to=2026-03-02"];
const ALL: &[&str] = &[];

async fn files(lake: &Lake) -> Vec<DataFile> {
    lake.files(TABLE, &ALL_HOURS).await.unwrap()
}

async fn rows(planner: &Planner, flags: &[&str]) -> u64 {
    plan(planner, flags).await.unwrap().rows
}

#[tokio::test]
async fn only_the_days_and_footers_that_a_plan_needs_are_read_and_only_once() {
    let (store, lake) = new_lake(Timestamps::Int64).await;
    add(&lake, (0..5).map(|day| START + day * DAY_MS), &[1]).await;
    maintain(&lake).await;
    let planner = new_planner(&store).await;
    store.take_reads();
    for (flags, planned, reads) in [
        // The month's object leads to the day's.
        (FIRST_DAY, 1, (2, 0)),
        (&["--where=dt=2026-03-01", "--where=dt=2026-03-03", "--where=hour=0"], 2, (1, 0)),
        (&["--where=n=1"], 5, (3, 5)),
        (&["--where=n=2", "--target-size=1"], 0, (0, 0)),
        (&["--where=name=x"], 0, (0, 5)),
        (&["--where=n>0"], 5, (0, 0)),
    ] {
        assert_eq!((rows(&planner, flags).await, store.take_reads()), (planned, reads), "{flags:?}");
    }

    add(&lake, [START], &[1]).await;
    assert_eq!((rows(&planner, FIRST_DAY).await, store.take_reads()), (2, (0, 0)), "a commit is a delta");
    maintain(&lake).await;
    store.take_reads();
    assert_eq!(
        (rows(&planner, ALL).await, store.take_reads()),
        (6, (2, 0)),
        "one day and its month were rewritten"
    );
    assert_eq!(planner.memory().files, 6);
}

#[tokio::test]
async fn a_new_file_is_planned_from_when_its_path_opens() {
    let (store, lake) = new_lake(Timestamps::Int64).await;
    add(&lake, [START], &[1]).await;
    store.take_history();
    add(&lake, [START, START + HOUR_MS], &[1]).await;
    let mut counts = Vec::new();
    for moment in store.take_history() {
        let plan = plan(&new_planner(&moment).await, ALL).await.unwrap();
        counts.push((plan.files, plan.unpublished_files));
    }
    counts.dedup();
    assert_eq!(counts, [(1, 0), (1, 2), (2, 1), (3, 0)]);
}

#[tokio::test]
async fn plans_follow_removals_and_a_new_table_of_the_same_name() {
    let (store, lake) = new_lake(Timestamps::Int64).await;
    add(&lake, [START, START + HOUR_MS], &[1]).await;
    let last = files(&lake).await.remove(1);
    let planner = new_planner(&store).await;
    assert_eq!(rows(&planner, ALL).await, 2);

    lake.remove(TABLE, &(ALL_HOURS.start..last.hour), Duration::ZERO).await.unwrap();
    let paths = Vec::from_iter(plan(&planner, ALL).await.unwrap().paths());
    assert_eq!(paths, [format!("s3://memory/{}", last.key(TABLE))]);
    lake.drop_table(TABLE, Duration::ZERO).await.unwrap();
    assert!(plan(&planner, ALL).await.err().unwrap().to_string().contains("no table t"));
    assert_eq!(planner.memory().files, 0);
    maintain(&lake).await;
    add(&lake, [START + HOUR_MS], &[1, 2, 3]).await;
    assert_eq!(rows(&planner, ALL).await, 3);
}

#[tokio::test]
async fn a_plan_from_an_outdated_state_passes_over_what_was_removed() {
    let (store, lake) = new_lake(Timestamps::Int64).await;
    add(&lake, (0..3).map(|hour| START + hour * HOUR_MS), &[1]).await;
    let before_the_index = new_planner(&store).await;
    maintain(&lake).await;
    let with_a_replaced_index = new_planner(&store).await;
    lake.remove(TABLE, &(ALL_HOURS.start..files(&lake).await[1].hour), Duration::ZERO).await.unwrap();
    maintain(&lake).await;
    for outdated in [before_the_index, with_a_replaced_index] {
        let plan = outdated.plan(TABLE, &options(&["--where=n=1"])).await.unwrap();
        assert_eq!((plan.files, plan.unreadable_files.len()), (2, 0));
    }
}

#[tokio::test]
async fn a_file_that_is_lost_cut_short_or_rewritten_is_planned_whole_and_named() {
    let (store, lake) = new_lake(Timestamps::Int64).await;
    add(&lake, (0..4).map(|hour| START + hour * HOUR_MS), &[1, 2]).await;
    let keys = Vec::from_iter(files(&lake).await.iter().map(|file| file.key(TABLE)));
    let content = lake.store.get(&keys[1]).await.unwrap().unwrap();
    lake.store.delete(&keys[0]).await.unwrap();
    lake.store.put(&keys[1], content.slice(..100)).await.unwrap();
    lake.store.put(&keys[2], vec![b'x'; content.len() * 2].into()).await.unwrap();

    let plan = plan(&new_planner(&store).await, &["--where=n=1"]).await.unwrap();
    assert_eq!(Vec::from_iter(plan.splits().map(|split| split.rows)), [2, 2, 2, 1]);
    let named = plan.unreadable_files.iter().map(|file| file.path.clone());
    assert_eq!(Vec::from_iter(named), Vec::from_iter(plan.paths().take(3)));
}

#[tokio::test]
async fn text_that_looks_like_syntax_is_found_as_typed() {
    let (store, lake) = new_lake(Timestamps::Int64).await;
    add(&lake, [START], &[0, 1, 2]).await;
    let planner = new_planner(&store).await;
    for value in ["null", "'null'", " a ", "' a '", "'b'", "\"'b'\""] {
        assert_eq!(rows(&planner, &[&format!("--where=name={value}")]).await, 1, "{value}");
    }
}

#[tokio::test]
async fn splits_fill_the_target_and_keep_their_worker_under_another_filter() {
    let (store, lake) = new_lake(Timestamps::Int64).await;
    add(&lake, (0..4).map(|hour| START + hour * HOUR_MS), &Vec::from_iter(0..200)).await;
    let files = files(&lake).await;
    let (planner, target) = (new_planner(&store).await, files[0].bytes / 50);
    let flags = [format!("--target-size={target}"), "--workers=a,b".into(), "--where=n!=101".into()];
    let (whole, holed) = (plan(&planner, &flags[..2]).await.unwrap(), plan(&planner, &flags).await.unwrap());
    assert_eq!((whole.bytes, whole.rows, holed.rows), (files.iter().map(|file| file.bytes).sum(), 800, 796));
    // A file's last group brings the footer along.
    assert!(whole.splits().all(|split| split.rows == 1 || split.length <= target));
    assert!(whole.splits().filter(|split| split.length < target / 2).count() <= files.len());

    let workers = BTreeMap::from_iter(whole.splits().map(|split| ((split.path, split.offset), split.worker)));
    let stays = |split: &streamx_splits::Split| {
        workers.range(..=(split.path.clone(), split.offset)).next_back().unwrap().1 == &split.worker
    };
    assert!(holed.splits().filter(stays).count() * 10 > holed.splits().count() * 7);
}
