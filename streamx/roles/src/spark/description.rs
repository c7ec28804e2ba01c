//! What only `physicalPlanDescription` has: an aggregate's results, and lists that are not cut short.

use foldhash::HashMap;

use super::node::MOST_TEXT_BYTES;
use super::pieces::{self, Piece};
use crate::tally::Tally;

/// Later lines are not read.
const MOST_LINES: usize = 500_000;

#[derive(Default)]
pub struct Description<'a> {
    /// By an aggregate's keys and functions.
    results: HashMap<(&'a str, &'a str), &'a str>,
    /// Output lists, by what precedes their first comma.
    outputs: HashMap<&'a str, Vec<&'a str>>,
    /// The arguments of the first command that creates a table.
    pub created: Option<&'a str>,
}

impl<'a> Description<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut description = Description::default();
        let (mut keys, mut functions, mut creating) = ("[]", "[]", false);
        for line in text.lines().take(MOST_LINES).filter(|line| line.len() <= MOST_TEXT_BYTES) {
            // From Spark 3 each list has a line, such as `Keys [2]: [a#1, b#2]`, or `Keys: []`.
            match line.split_once(": ").map(|(label, list)| (label.split(' ').next().unwrap_or(label), list))
            {
                Some(("Keys", list)) => keys = list,
                Some(("Functions", list)) => functions = list,
                Some(("Results", list)) => drop(description.results.insert((keys, functions), list)),
                Some(("Output", list)) => description.outputs.entry(first(list)).or_default().push(list),
                Some(("Arguments", list)) if creating => {
                    description.created = description.created.or(Some(list))
                }
                _ if line.starts_with('(') => creating = line.contains("AsSelect"),
                _ => {
                    if let Some((keys, functions, Some(results))) = aggregate(line) {
                        description.results.insert((keys, functions), results);
                    }
                }
            }
        }
        description
    }

    pub fn results(&self, keys: &str, functions: &str) -> Option<&'a str> {
        self.results.get(&(keys, functions)).copied()
    }

    /// The pieces of the first list in an operator's text, in full if just one list here starts as it does.
    pub fn output<'t>(&self, text: &'t str, tally: &mut Tally) -> Vec<Piece<'t>>
    where
        'a: 't,
    {
        let mut in_full = || {
            let list = &text[text.find('[')?..];
            let kept = list[..list[..list.find(" more fields]")?].rfind("... ")?].trim_end();
            let letters = |text: &'t str| text.bytes().filter(|&byte| byte != b' ');
            let length = letters(kept).count();
            let candidates = self.outputs.get(first(kept)).into_iter().flatten();
            let candidates = candidates.take_while(|full| tally.spend(1) && tally.read(full.len()));
            let mut matches = candidates.filter(|full| letters(full).take(length).eq(letters(kept)));
            matches.next().filter(|first| matches.all(|other| other == *first)).copied()
        };
        pieces::split(in_full().unwrap_or(text))
    }
}

fn first(list: &str) -> &str {
    list.split(',').next().unwrap_or(list)
}

/// The lists in `HashAggregate(keys=[...], functions=[...], output=[...])`. Only Spark 2 prints the last.
pub fn aggregate(text: &str) -> Option<(&str, &str, Option<&str>)> {
    let (_, rest) = text.split_once("(keys=").or_else(|| text.split_once("(key="))?;
    let (keys, rest) = rest.strip_suffix(')').unwrap_or(rest).split_once(", functions=")?;
    Some(match rest.split_once(", output=") {
        Some((functions, results)) => (keys, functions, Some(results)),
        None => (keys, rest, None),
    })
}
