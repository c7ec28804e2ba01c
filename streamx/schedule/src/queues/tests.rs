//! Histories from a cluster of known capacity, simulated by code that shares none with the replay.

use clap::Parser;

use super::history::{History, Query, Sender};
use super::report::{Cure, Report};
use super::*;

const QUEUES: [&str; 3] = ["global.etl", "global.adhoc", "global.sla"];

/// What an event tells of a query's size.
#[derive(Clone, Copy, Debug)]
enum Clue {
    Cpu,
    NoisyCpu,
    Statement,
    None,
}

#[derive(Clone, Copy, Debug)]
struct World {
    capacity: f64,
    limit: usize,
    shared_limit: usize,
    /// Work that arrives each second, on average; it comes in bursts.
    load: f64,
    clue: Clue,
    seed: u64,
}

const BUSY: World = World { capacity: 4.0, limit: 3, shared_limit: 999, load: 3.2, clue: Clue::Cpu, seed: 1 };

impl World {
    fn arrivals(self) -> Vec<(Query, f64)> {
        let (mut random, mut arrival) = (fastrand::Rng::with_seed(self.seed), 0.0);
        let arrivals = (0..1500).map(|number| {
            let mut exponential = || -(1.0 - random.f64()).ln();
            let (gap, size, noise) =
                (exponential(), 10.0 * exponential(), (exponential() - exponential()) / 5.0);
            arrival += gap * 10.0 / self.load * if number / 50 % 2 == 0 { 0.6 } else { 1.4 };
            let statement = (size / 2.0) as u64;
            let (work, cpu, fingerprint) = match self.clue {
                Clue::Cpu => (size, 3.0 * size, number),
                Clue::NoisyCpu => (size, 3.0 * size * noise.exp(), number),
                Clue::Statement => ((2.0 * statement as f64 + 1.0) * (noise / 3.0).exp(), 0.0, statement),
                Clue::None => (size, 0.0, number),
            };
            let queue = [0, 0, 1, 1, 1, 2][random.usize(..6)];
            (Query { arrival, cpu, fingerprint, queue, sender: queue, ..Query::default() }, work)
        });
        arrivals.collect()
    }

    fn history(self) -> History {
        let (mut queries, mut left): (Vec<_>, Vec<_>) = self.arrivals().into_iter().unzip();
        let (mut now, mut next, mut waiting, mut running) = (0.0, 0, Vec::new(), Vec::<usize>::new());
        while next < queries.len() || !running.is_empty() {
            let speed = (self.capacity / running.len() as f64).min(1.0);
            let to_arrival = queries.get(next).map_or(f64::INFINITY, |query| query.arrival - now);
            let step = running.iter().map(|&at| left[at] / speed).fold(to_arrival, f64::min);
            now += step;
            running.retain(|&at| {
                (left[at], queries[at].end) = (left[at] - step * speed, now);
                left[at] > 1e-9
            });
            if step == to_arrival {
                now = queries[next].arrival;
                waiting.push(next);
                next += 1;
            }
            waiting.retain(|&at| {
                let peers =
                    running.iter().filter(|&&other| queries[other].queue == queries[at].queue).count();
                let starts = peers < self.limit && running.len() < self.shared_limit;
                queries[at].start = now;
                running.extend(starts.then_some(at));
                !starts
            });
        }
        let sender = |user: &str| Sender { user: user.into(), ..Sender::default() };
        let (queues, senders) = (QUEUES.map(String::from).into(), ["e.tl", "ann", "app"].map(sender).into());
        History { queues, senders, queries, ..History::default() }
    }

    fn ask(self, flags: &str) -> Report {
        ask(vec![self.history()], flags).unwrap()
    }
}

fn ask(histories: Vec<History>, flags: &str) -> anyhow::Result<Report> {
    #[derive(Parser)]
    #[command(no_binary_name = true)]
    struct Flags {
        #[command(flatten)]
        question: Question,
    }
    let clusters = histories.into_iter().map(|history| Advised::of(Model::learn(history))).collect();
    let study = Study {
        clusters,
        truncated: false,
        scope: Scope::default(),
        version: Version::default(),
        ends: None,
        warning: None,
    };
    study.answer(&Flags::try_parse_from(flags.split_whitespace())?.question)
}

#[track_caller]
fn assert_predicts(report: &Report, truth: World, tolerance: f64) {
    let (predicted, truth) = (report.predicted.unwrap().expected, truth.history());
    let truth = truth.times(&truth.runs());
    let errors = [predicted.mean_total_s - truth.mean_total_s, predicted.mean_queued_s - truth.mean_queued_s];
    assert!(
        errors.iter().all(|error| error.abs() <= tolerance * truth.mean_total_s),
        "{predicted:?} {truth:?}"
    );
}

#[test]
fn a_known_capacity_is_found_and_other_limits_predicted() {
    let clues = [(Clue::Cpu, 0.02), (Clue::NoisyCpu, 0.1), (Clue::Statement, 0.05), (Clue::None, 0.3)];
    for (seed, (clue, tolerance)) in (1..).zip(clues) {
        let world = World { clue, seed, capacity: 4.3, load: 3.5, ..BUSY };
        let report = world.ask("--limit 8");
        let capacity = &report.clusters[0].capacity;
        assert!(
            (capacity.queries.unwrap() / world.capacity - 1.0).abs() <= tolerance,
            "{clue:?}: {capacity:?}"
        );
        assert_predicts(&report, World { limit: 8, ..world }, tolerance);
    }
}

#[test]
fn fewer_slots_and_more_machines_are_predicted() {
    assert_predicts(&BUSY.ask(""), BUSY, 1e-6);
    assert_predicts(&BUSY.ask("--limit 2"), World { limit: 2, ..BUSY }, 0.03);
    assert_predicts(&BUSY.ask("--capacity 1.5"), World { capacity: 6.0, ..BUSY }, 0.03);
}

#[test]
fn a_cluster_that_never_slowed_has_no_capacity_and_a_range_that_holds_the_truth() {
    for clue in [Clue::Cpu, Clue::NoisyCpu, Clue::None] {
        let world = World { capacity: 7.0, limit: 2, load: 5.0, clue, ..BUSY };
        let (report, truth) =
            (world.ask("--limit 10"), World { limit: 10, ..world }.ask("").observed.unwrap());
        let (cluster, predicted) = (&report.clusters[0], report.predicted.unwrap());
        assert_eq!((cluster.capacity.queries, cluster.advice.cure), (None, Cure::HigherLimit), "{clue:?}");
        assert!((predicted.low.mean_total_s..predicted.high.mean_total_s).contains(&truth.mean_total_s));
    }
}

#[test]
fn limits_are_inferred_for_queues_and_for_their_parent() {
    for (limit, shared_limit, own, shared) in
        [(3, 999, Some(3), None), (999, 5, None, Some(5)), (3, 6, Some(3), Some(6))]
    {
        let cluster = &World { limit, shared_limit, ..BUSY }.ask("").clusters[0];
        let found = (cluster.queues[0].limit, cluster.shared_limits.first().map(|named| named.limit));
        assert_eq!(found, (own, shared));
    }
    let world = World { limit: 999, shared_limit: 5, ..BUSY };
    assert_predicts(&world.ask("--limit global=12"), World { shared_limit: 12, ..world }, 0.1);
}

#[test]
fn the_cure_fits_the_trouble() {
    let cure = |world: World| world.ask("").clusters[0].advice.cure;
    assert_eq!(cure(World { load: 0.5, ..BUSY }), Cure::None);
    assert_eq!(cure(World { capacity: 8.0, limit: 2, ..BUSY }), Cure::HigherLimit);
    assert_eq!(cure(World { load: 4.2, limit: 6, ..BUSY }), Cure::MoreMachines);
    assert_eq!(cure(World { capacity: 2.0, load: 1.45, ..BUSY }), Cure::IsolatedQueue);
}

#[test]
fn the_recommended_limit_meets_the_wait_target_and_no_lower_one_is_much_use() {
    let world = World { limit: 2, ..BUSY };
    let recommended = world.ask("--urgent SLA --wait-target 2s").clusters.remove(0).recommendation.unwrap();
    let limits =
        Vec::from_iter(recommended.limits.iter().map(|named| format!("{}={}", named.queue, named.limit)));
    let wait = |more: &str| {
        let report = world.ask(&format!("--limit {} {more}", limits.join(",")));
        report.clusters[0].queues[2].predicted.expected.p95_queued_s
    };
    let urgent = recommended.urgent.unwrap();
    assert!(urgent.met && wait("") <= 2.0);
    assert!(wait(&format!("--limit sla={}", urgent.limit - 2)) > 2.0);
    assert_eq!(recommended.selector_agreement, 1.0);
    let selectors = recommended.resource_groups["selectors"].as_array().unwrap();
    assert_eq!((&selectors[0]["user"], &selectors[1]["group"]), (&"app".into(), &"short".into()));
    assert!(selectors.iter().any(|selector| selector["user"] == r"e\.tl"));
}

#[test]
fn clusters_are_replayed_apart() {
    let both = ask(vec![BUSY.history(), BUSY.history()], "--limit 5").unwrap();
    let [both, one] =
        [both, BUSY.ask("--limit 5")].map(|report| report.predicted.unwrap().expected.mean_total_s);
    assert!((both - one).abs() < 1e-6);
}

#[test]
fn queue_names_are_taken_as_typed_or_refused_with_the_known_ones() {
    let history =
        || History { queues: ["a.etl", "b.ETL", "b.Sla"].map(String::from).into(), ..BUSY.history() };
    let refusal = |flags| ask(vec![history()], flags).unwrap_err().to_string();
    assert!(refusal("--limit etl=2").ends_with("could be any of: a.etl, b.ETL"));
    assert!(refusal("--urgent nightly").ends_with("its queues are: a.etl, b.ETL, b.Sla"));
    assert!(refusal("--limit 0").contains("from 1 to") && refusal("--capacity nan").contains("a factor"));
    let report = ask(vec![history()], "--limit sla=7 --limit 4 --limit B.etl=5").unwrap();
    let limits = Vec::from_iter(report.clusters[0].queues.iter().map(|queue| queue.predicted_limit));
    assert_eq!(limits, [Some(5), Some(4), Some(7)]);
}

#[test]
fn a_comma_separates_limits_unless_it_is_in_a_queues_name() {
    let limits = |flags| {
        let history = History { queues: ["g.a,b", "7,c", "d"].map(String::from).into(), ..BUSY.history() };
        let queues = ask(vec![history], flags).unwrap().clusters.remove(0).queues;
        Vec::from_iter(
            queues.iter().map(|queue| format!("{}={}", queue.queue, queue.predicted_limit.unwrap())),
        )
    };
    assert_eq!(limits("--limit 9,a,b=5,d=4"), ["7,c=9", "g.a,b=5", "d=4"]);
    assert_eq!(limits("--limit 7,c=5"), ["7,c=5", "g.a,b=3", "d=3"]);
}

#[test]
fn tiny_and_instant_histories_give_finite_answers() {
    for (count, length) in [(1, 0.0), (1, 2.0), (50, 0.0), (50, 2.0)] {
        let queries = vec![Query { end: length, ..Query::default() }; count];
        let history = History {
            queues: vec!["q".into()],
            senders: vec![Sender::default()],
            queries,
            ..History::default()
        };
        let report = ask(vec![history], "--limit 1 --urgent q").unwrap();
        assert!(!format!("{report:?}").contains("NaN"), "{report:?}");
    }
}

#[test]
fn waits_with_slots_free_are_kept_and_imply_no_lower_limit() {
    let (mut history, mut random) =
        (World { limit: 999, load: 0.5, ..BUSY }.history(), fastrand::Rng::with_seed(1));
    for query in &mut history.queries {
        let delay = 20.0 * random.f64().powi(4);
        (query.start, query.end) = (query.start + delay, query.end + delay);
    }
    let cluster = ask(vec![history], "--limit 50").unwrap().clusters.remove(0);
    assert!(cluster.queues.iter().all(|queue| queue.limit.is_none_or(|limit| limit >= queue.peak_running)));
    assert!(cluster.predicted.expected.mean_queued_s > 0.98 * cluster.observed.mean_queued_s);
    assert!(cluster.notes.iter().any(|note| note.contains("with slots free")));
}

#[test]
fn a_limit_that_was_raised_is_noticed_and_does_not_spoil_a_what_if() {
    let joined = |limits: [usize; 2]| {
        let [mut first, second] = limits.map(|limit| World { limit, ..BUSY }.history());
        let later = first.last_end() + 100.0;
        first.queries.extend(second.queries.iter().map(|query| Query {
            arrival: query.arrival + later,
            start: query.start + later,
            end: query.end + later,
            ..*query
        }));
        first
    };
    let report = ask(vec![joined([2, 3])], "--limit 6").unwrap();
    assert_predicts(&report, World { limit: 6, ..BUSY }, 0.03);
    assert!(report.clusters[0].notes.iter().any(|note| note.contains("A limit may have changed")));
}
