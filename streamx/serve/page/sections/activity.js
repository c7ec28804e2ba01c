// The overview: the period's totals, and query volume and queue time over time.

import { timeChart } from "../lib/chart.js";
import { find, html } from "../lib/dom.js";
import { change, offerClusters, suggestPeriod, zoom } from "../lib/filters.js";
import { bytes, counted, moment, percent, period, seconds, short, whole } from "../lib/format.js";
import { Panel } from "../lib/panel.js";
import { empty, tile } from "../lib/parts.js";

/**
 * @typedef {{ queries: number, failed: number, spilling: number, queued_us: number, longest_queued_us: number,
 *   running_us: number, cpu_us: number, read_bytes: number }} Load
 * @typedef {{ from: string, to: string, newest_query: string | null, clusters: string[], total: Load,
 *   previous: Load | null, first_step: string, step_s: number, steps: Load[], warnings: string[] }} Report
 */

const MICROS = 1e6;
const element = find("#activity", HTMLElement);
const periodLine = find("#period", HTMLElement);
element.addEventListener("failed", () => periodLine.replaceChildren());

let hasNoQueries = false;

export const activity = new Panel(element, "activity", render);
export const isWaitingForQueries = () => hasNoQueries;

/** @param {Load} load */
const meanWait = (load) => load.queued_us / MICROS / load.queries;

/** @param {Report} report */
function render(report) {
  const [from, to] = [Date.parse(report.from), Date.parse(report.to)];
  periodLine.textContent = period(from, to);
  offerClusters(report.clusters);
  suggestPeriod(from, to);
  hasNoQueries = !report.newest_query;
  const warnings = report.warnings.map((warning) => html("p", { class: "notice" }, warning));
  if (!report.total.queries) return [...warnings, nothing(report.newest_query)];

  const { steps } = report;
  const axis = { from: Date.parse(report.first_step), step: report.step_s * 1000, zoom };
  const volume = timeChart({
    ...axis,
    title: "Query volume",
    note: `Queries that ended, per ${seconds(report.step_s)}`,
    kind: "bars",
    unit: "count",
    series: [
      { label: "Finished", colour: "blue", values: steps.map((load) => load.queries - load.failed) },
      { label: "Failed", colour: "red", values: steps.map((load) => load.failed) },
    ],
  });
  /** @param {(load: Load) => number} measure */
  const over = (measure) => steps.map((load) => (load.queries ? measure(load) : null));
  const waits = timeChart({
    ...axis,
    title: "Queue time",
    note: "Mean of a query, beside its run time",
    kind: "lines",
    unit: "seconds",
    series: [
      { label: "Running", colour: "blue", values: over((load) => load.running_us / MICROS / load.queries) },
      { label: "Queued", colour: "orange", values: over(meanWait) },
    ],
  });
  const charts = [volume, waits].map((chart) => html("div", { class: "card" }, chart));
  const totals = html("dl", { class: "tiles card" }, ...tiles(report));
  return [...warnings, totals, html("div", { class: "halves" }, ...charts)];
}

/** @param {Report} report */
function tiles({ total, previous, from, to }) {
  /**
   * @param {string} label
   * @param {(load: Load) => number} measure
   * @param {(value: number) => string} format
   * @param {string} note for when there is nothing to compare with
   */
  function compared(label, measure, format, note) {
    const change = previous ? measure(total) / measure(previous) - 1 : Number.NaN;
    const trend = `${change < 0 ? "↓" : "↑"} ${percent(Math.abs(change))} on the period before`;
    return tile(label, format(measure(total)), Number.isFinite(change) ? trend : note);
  }
  const hours = (Date.parse(to) - Date.parse(from)) / 3_600_000;
  const cpuEach = seconds(total.cpu_us / MICROS / total.queries);
  return [
    compared("Queries", (load) => load.queries, whole, `${short(total.queries / hours)} an hour`),
    compared(
      "Failed",
      (load) => load.failed / load.queries,
      percent,
      counted(total.failed, "query", "queries"),
    ),
    compared("Mean queue time", meanWait, seconds, `longest ${seconds(total.longest_queued_us / MICROS)}`),
    compared("CPU time", (load) => load.cpu_us / MICROS, seconds, `${cpuEach} a query`),
    compared(
      "Data read",
      (load) => load.read_bytes,
      bytes,
      `${bytes(total.read_bytes / total.queries)} a query`,
    ),
    compared(
      "Spilled",
      (load) => load.spilling / load.queries,
      percent,
      counted(total.spilling, "query", "queries"),
    ),
  ];
}

/** @param {string | null} newest */
function nothing(newest) {
  if (!newest) {
    const demo = html("code", {}, "streamx local --demo");
    return empty("No queries yet", "Point Trino, Presto, Spark or Hive at the agent, or try ", demo, ".");
  }
  const state = empty(
    "No queries match",
    `The lake's newest query ended on ${moment(Date.parse(newest))} UTC.`,
  );
  const all = html("button", { type: "button" }, "Show everything");
  all.addEventListener("click", () => change({ from: "all", to: "", cluster: "" }));
  state.append(all);
  return state;
}
