// The pipeline's health: how fresh the lake is, its tables, and its agents.

import { find, html, put } from "../lib/dom.js";
import { ago, bytes, counted, seconds, short, whole } from "../lib/format.js";
import { Panel } from "../lib/panel.js";
import { badge, empty, name, table, tile } from "../lib/parts.js";

/**
 * @typedef {import("../lib/parts.js").Tone} Tone
 * @typedef {"complete" | "running" | "delayed" | "parked" | "unknown_tail" | "lost"} Verdict
 * @typedef {{ agent: string, verdict: Verdict, arrived: number, missing: number, last_heard: string }} Agent
 * @typedef {{ name: string, holds_events: boolean, columns: number, rows: number, files: number,
 *   bytes: number, newest_event: string | null, last_commit: string | null }} Table
 * @typedef {{ agents: number, verdicts: Partial<Record<Verdict, number>>, missing: number,
 *   older_losses: number, offset: number, next_offset: number | null }} Fleet
 * @typedef {{ lake: string, version: string, now: string, outage: string | null, tables: Table[],
 *   behind_s: number | null, lost_offsets: number, agents: Agent[], fleet: Fleet }} Report
 */

/** Three flushes of a worker with default settings. */
const STALE_AFTER_S = 900;
const AGENTS_A_PAGE = 100;

/** @type {Record<Verdict, [Tone, string]>} */
const VERDICTS = {
  lost: ["critical", "Lost events"],
  unknown_tail: ["warning", "Ended uncleanly"],
  parked: ["warning", "Events parked"],
  delayed: ["warning", "Delayed"],
  running: ["good", "Running"],
  complete: ["plain", "Stopped"],
};

const health = find("#health", HTMLElement);
const element = find("#pipeline .panel", HTMLElement);
element.addEventListener("failed", () => showHealth("critical", "The pipeline's state is unknown"));

export const pipeline = new Panel(element, "pipeline", render);

/** @param {number} offset how many agents to pass over */
export function loadPipeline(offset) {
  return pipeline.load([
    ["limit", `${AGENTS_A_PAGE}`],
    ["offset", `${offset}`],
  ]);
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
function showHealth(tone, text) {
  health.className = `health ${tone}`;
  health.textContent = text;
}

/** @param {Report} report */
function render(report) {
  const { behind_s, tables, agents, fleet } = report;
  showHealth(...judge(report));
  put(find("#about", HTMLElement), `MetricsD ${report.version} · `, html("bdi", {}, report.lake));

  /** @param {"rows" | "bytes" | "files"} field */
  const total = (field) => tables.reduce((sum, table) => sum + table[field], 0);
  const rejected = tables.find((table) => table.name === "rejected")?.rows ?? 0;
  const tiles = [
    tile("Freshness", behind_s === null ? "–" : seconds(behind_s), "older events are in the tables"),
    tile("Agents running", whole(fleet.verdicts.running ?? 0), `of ${whole(fleet.agents)} recent ones`),
    tile("Missing events", whole(fleet.missing), "by the agents' own counts"),
    tile("Rejected records", whole(rejected), "kept with their reasons"),
    tile("Rows", short(total("rows")), `in ${counted(tables.length, "table")}`),
    tile("Stored", bytes(total("bytes")), `in ${counted(total("files"), "file")}`),
  ];
  return [
    report.outage && html("p", { class: "notice critical" }, `The lake is out of reach: ${report.outage}`),
    html("dl", { class: "tiles" }, ...tiles),
    tables.length ? tableList(report) : empty("No tables yet", "The first event that is flushed makes one."),
    fleet.older_losses > 0 && html("p", { class: "notice critical" }, olderLosses(fleet)),
    agents.length > 0 && agentList(report),
    (fleet.offset > 0 || fleet.next_offset !== null) && pager(report),
  ];
}

/**
 * @param {Report} report
 * @returns {[Tone, string]}
 */
function judge({ outage, fleet, lost_offsets, behind_s }) {
  /** @param {Verdict} verdict */
  const having = (verdict) => fleet.verdicts[verdict] ?? 0;
  if (outage) return ["critical", "The lake is out of reach"];
  if (having("lost")) return ["critical", `${counted(having("lost"), "agent")} lost events`];
  if (fleet.older_losses) return ["critical", "Earlier agents lost events"];
  if (lost_offsets) return ["critical", "Kafka deleted unread events"];
  if (behind_s === null) return ["plain", "Waiting for the first flush"];
  if (behind_s > STALE_AFTER_S) return ["warning", `The tables are ${seconds(behind_s)} behind`];
  const unwell = having("unknown_tail") + having("parked");
  if (unwell) return ["warning", `${counted(unwell, "agent needs", "agents need")} a look`];
  return ["good", `Pipeline healthy · ${seconds(behind_s)} behind`];
}

/** @param {Report} report */
function tableList({ tables, now }) {
  const eventsFirst = tables.toSorted((a, b) => +b.holds_events - +a.holds_events || b.bytes - a.bytes);
  return table("Tables", eventsFirst, [
    ["Table", (table) => name(table.name)],
    ["Rows", (table) => whole(table.rows), "number"],
    ["Size", (table) => bytes(table.bytes), "number"],
    ["Files", (table) => whole(table.files), "number"],
    ["Columns", (table) => whole(table.columns), "number"],
    ["Newest event", (table) => (table.newest_event ? ago(table.newest_event, now) : "–"), "number"],
    ["Last commit", (table) => (table.last_commit ? ago(table.last_commit, now) : "–"), "number"],
  ]);
}

/** @param {Report} report */
function agentList({ agents, now }) {
  return table("Agents", agents, [
    ["Agent", (agent) => name(agent.agent)],
    ["State", (agent) => badge(...VERDICTS[agent.verdict])],
    ["Events arrived", (agent) => whole(agent.arrived), "number"],
    ["Missing", (agent) => whole(agent.missing), "number"],
    ["Last heard", (agent) => ago(agent.last_heard, now), "number"],
  ]);
}

/** @param {Fleet} fleet */
function olderLosses({ older_losses }) {
  return `Events are also missing from ${counted(older_losses, "earlier start")}; streamx audit names them.`;
}

/** @param {Report} report */
function pager({ agents, fleet }) {
  /**
   * @param {string} label
   * @param {number} offset
   */
  const button = (label, offset) => {
    const made = html("button", { type: "button" }, label);
    made.addEventListener("click", () => loadPipeline(offset));
    return made;
  };
  const shown = `Agents ${whole(fleet.offset + 1)} to ${whole(fleet.offset + agents.length)}`;
  return html(
    "nav",
    { class: "pager", "aria-label": "Pages of agents" },
    fleet.offset > 0 && button("Previous", Math.max(fleet.offset - AGENTS_A_PAGE, 0)),
    agents.length > 0 && html("span", {}, `${shown} of ${whole(fleet.agents)}, the worst first`),
    fleet.next_offset !== null && button("Next", fleet.next_offset),
  );
}
