// The agent's Thrift API (--thrift-listen). It takes the binary and compact protocols, framed or
// buffered, on one port. docs/agent.md is its reference.

namespace java io.metricsd.thrift
namespace py metricsd
namespace * metricsd

struct Event {
  /** Names the table. `events` if unset. */
  1: string event_type
  2: map<string, string> dimensions
  /** Any bytes. The fields of a JSON or MessagePack object become columns. */
  3: binary payload
  /** When it happened, in epoch milliseconds. */
  4: optional i64 event_time
  /** `application/msgpack` for a MessagePack payload. Pipeline rules can match on it. */
  5: optional string content_type
}

/** The events are synced to the agent's disk. */
struct Accepted {
  1: i32 accepted
  /** The other ids follow it in order. Unset if no event was accepted. */
  2: optional string first_id
  /** Events that a pipeline rule dropped. */
  3: i32 dropped
}

/** None of the call's events was accepted. */
exception Refused {
  /** As HTTP would answer. After 503 the same call may succeed. */
  1: i32 status
  2: string message
}

service MetricsD {
  /** Accepts all of the events or none. */
  Accepted send(1: list<Event> events) throws (1: Refused refused)

  /** As `send`, and safe to retry: a repeat of the key gets the first reply and makes no second row. */
  Accepted sendOnce(1: list<Event> events, 2: string idempotency_key) throws (1: Refused refused)

  /** Comes first on each connection, if the agent has a token. */
  void authenticate(1: string token) throws (1: Refused refused)
}
