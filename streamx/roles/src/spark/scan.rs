//! Scans, where attributes get their base columns.

use foldhash::HashMap;

use super::node::Node;
use super::operators::{Output, Walk, outputs};
use super::pieces::Piece::{self, Attribute, Comma, Group};
use super::pieces::{attributes, column_name, groups, list, named, separated, split};
use super::{SparkScan, tables};
use crate::lineage::{Lineage, Reference};

/// What a scanned column costs of the tally's budget, apart from its name.
const COLUMN_STEPS: usize = 10;

impl Walk<'_> {
    pub fn scan(&mut self, node: &Node) -> Output {
        let pieces = self.description.output(&node.text, &mut self.tally);
        let lists = groups(&pieces, b'[');
        let items =
            lists.iter().find(|list| attributes(list).next().is_some()).map(|list| separated(list, Comma));
        let columns: Vec<(&str, String)> =
            items.iter().flatten().filter_map(|item| named(item).1.zip(column_name(item))).collect();
        let scan = tables::scan(node, columns.iter().map(|(_, name)| name.clone()).collect());
        let (item, table) = (self.tally.item(false), scan.as_ref().map(|scan| self.tally.name(&scan.table)));
        // A Hive scan may filter on partition columns that it does not output.
        let hive = node.text.starts_with("Scan hive") || node.operator() == "HiveTableScan";
        let text = if hive { split(&node.text) } else { Vec::new() };
        let declared = text.len() - hive_filters(&text).iter().map(|filter| filter.len() + 1).sum::<usize>();
        let others = attributes(&text[..declared])
            .filter_map(|attribute| Some((attribute, column_name(&[Attribute(attribute)])?)));
        for (attribute, name) in &others.chain(columns.iter().cloned()).collect::<Vec<_>>() {
            let lineage =
                table.map(|table| Lineage::of(Some(table), self.tally.name(name))).unwrap_or_default();
            if !self.define(attribute, Reference { item: Some(item), lineage }) {
                return Output::new();
            }
        }
        let name =
            scan.as_ref().map_or_else(|| node.operator().to_owned(), |scan| tables::recurring(&scan.table));
        self.step(
            &format!("scan {name}"),
            columns.iter().filter(|_| scan.is_some()).map(|(_, name)| name.clone()).collect(),
        );
        // A reused exchange repeats the scans beneath it.
        let is_new = |scan: &SparkScan| scan.rows_accumulator.is_none_or(|id| self.counted.insert(id));
        self.scans.extend(scan.filter(is_new));
        // The results hold each column several times, even if its attribute is known.
        self.tally.spend(columns.iter().map(|(_, name)| COLUMN_STEPS + name.len()).sum());

        // Other filters have an operator of their own.
        let partitions = split(node.detail("PartitionFilters").unwrap_or_default());
        let mut tests = Vec::new();
        for filter in list(&partitions, 0).into_iter().chain(hive_filters(&text)) {
            self.test(filter, false, &mut tests);
        }
        self.end_step("filter", tests, 0..usize::MAX);
        columns.into_iter().map(|(attribute, _)| attribute.to_owned()).collect()
    }

    /// A scan of a cached result gives that result's columns new ids.
    pub fn cached(&mut self, node: &Node, input: &[String]) -> Output {
        let name = |attribute: &str| column_name(&[Attribute(attribute)]);
        let mut by_name = HashMap::default();
        for (attribute, column) in input.iter().zip(self.columns(input)) {
            by_name
                .entry(name(attribute))
                .and_modify(|twice| *twice = Reference::default())
                .or_insert(column);
        }
        let output = outputs(&split(&node.text), 0);
        for attribute in &output {
            let column = by_name.get(&name(attribute)).cloned().unwrap_or_default();
            if !self.attributes.contains_key(attribute) {
                self.define(attribute, column);
            }
        }
        output
    }
}

/// A Hive scan ends with its partition filters, if it has any. The lists before them hold only columns.
fn hive_filters<'p, 'a>(text: &'p [Piece<'a>]) -> Vec<&'p [Piece<'a>]> {
    let last = separated(text, Comma).pop().filter(|last| matches!(last, [Group(b'[', _), ..]));
    let mut filters = list(last.unwrap_or_default(), 0);
    filters.retain(|filter| filter.len() > 1);
    filters
}
