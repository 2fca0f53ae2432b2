// The parts of the HTTP API's answers that the console reads. Only the type checker loads this.

interface Topic {
  topic: string;
  queues: number;
  gray_queues: number;
  system: boolean;
}

interface Group {
  group: string;
  broadcasting: boolean;
  lanes: Lane[];
}

interface Lane {
  lane: string;
  strict: boolean;
  owed: number;
  waiting_retries: number;
  members: Member[];
  topics: LaneTopic[];
  differences: { change: "added" | "dropped" | "changed"; topic: string }[];
}

interface Member {
  client_id: string;
  address: string;
  language: string;
  protocol: "remoting" | "grpc" | "amqp" | "kafka";
  subscriptions: Record<string, string>;
  changing_lane: boolean;
}

interface LaneTopic {
  topic: string;
  filter: string;
  owed: number;
  waits_for: Wait | null;
  queues: Queue[];
}

interface Queue {
  broker?: string;
  queue: number;
  offset: number | null;
  end: number;
  owed: number;
}

interface Wait {
  kind: string;
  seconds_left?: number;
  holder?: string;
}

interface Finding {
  /** Null if it is about a gateway as a whole. */
  group: string | null;
  problem: string;
  advice: string;
}

interface Diagnosis {
  findings: Finding[];
  gateway?: Finding[];
}

interface Flag {
  client: string;
  group: string | null;
  lane: string;
}

interface Rule {
  topic: string;
  lane: string;
  percent?: number;
  where?: string;
}

interface Policy {
  switched_on: boolean;
  flags: Flag[];
  rules: Rule[];
}

interface Traffic {
  uptime_millis: number;
  stored: { topic: string | null; lane: string | null; messages: number }[];
  delivered: { group: string; lane: string | null; messages: number }[];
}

interface Mark {
  lane: string;
  source: "property" | "sender" | "rule" | "queue";
}

interface Message {
  id: string;
  offset_id: string;
  broker?: string;
  queue: number;
  offset: number;
  store_time: number;
  reconsume_times: number;
  tag: string | null;
  keys: string[];
  mark: Mark | null;
  properties: Record<string, string>;
  body: string | null;
  body_base64: string | null;
  compression: string | null;
}

interface MessagePage {
  messages: Message[];
  next: number | string | null;
}

interface Explanation {
  broker?: string;
  queue: { topic: string; id: number };
  offset: number;
  delivery: {
    lane: string | null;
    reason: Reason;
    filter: string | null;
    passes_filter: boolean | null;
    committed: boolean;
  };
  failed: "retry_waits" | "dead_letter" | null;
}

interface Reason {
  kind: string;
  start?: number;
  end?: number | null;
  copy_offset?: number;
}

interface RollbackReport {
  handed_over: number;
  skipped: { topic: string; messages: number; normal_filter: string | null }[];
}

interface Release {
  group: string;
  state: "open" | "aborted" | "finished" | "cleared";
  lane: string;
  weight: number;
  auto: boolean;
  paused: { client_id: string; reason: string }[];
  check: Check | null;
  history: { time_millis: number; command: string; detail: string }[];
}

interface Check {
  verdict: "healthy" | "unhealthy" | "too_early";
  reasons: string[];
  stable: Side;
  canary: Side;
}

interface Side {
  members: number;
  delivered: number;
  consumed: number;
  failed: number;
  failure_rate: number;
  dead_letters: number;
  handed_over: number;
  lag: number;
  lag_millis: number;
}

interface ReleaseChange extends Release, RollbackReport {}

interface Timers {
  pending: number;
  timers: {
    id: string | null;
    topic: string;
    half: boolean;
    mark: Mark | null;
    due_in_millis: number;
  }[];
}

interface Fault {
  requests: string;
  effect: "disconnect" | { code: number } | { delay_millis: number };
  topic?: string | null;
  times?: number | null;
}

/** One reading of what every page needs. */
interface Snapshot {
  groups: Group[];
  findings: Finding[];
  policy: Policy;
  topics: Topic[];
  releases: Release[];
  /** The brokers of a cluster that did not answer. */
  unreachable: string[];
  /** The server has not answered since, so nothing may be concluded from it. */
  isOutdated: boolean;
}

/** What an element can hold. A string always becomes a text node. */
type Child = Node | string | false | null | undefined | Child[];

type Page = (snapshot: Snapshot, query: URLSearchParams) => Child;

type AsyncPage = (snapshot: Snapshot, query: URLSearchParams) => Promise<Child>;
