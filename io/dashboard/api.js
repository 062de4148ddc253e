// The server's JSON, and the calls that fetch it. The shapes are made in src/server/http/api.

/** @typedef {[at: number, values: number[]]} Sample */
/** @typedef {{ready: number, delayed: number, leased: number, dead: number, age_ms: number, in_rate: number, out_rate: number}} Counts */
/** @typedef {"dead" | "paused_empty" | "held_back" | "behind" | "paused" | "no_acks" | "no_consumer" | "failing" | "full"} Trouble */
/** @typedef {{count: number, period_ms: number}} Rate */
/** @typedef {string | number | boolean | Rate | null} Setting */
/** @typedef {{payload: string | null, payload_base64?: string, payload_bytes: number, is_cut: boolean}} Payload */
/** @typedef {{name: string, value: string | null, value_base64?: string}} Header */
/** @typedef {{name: string, counts: Counts, trouble: Trouble | null, spark: number[]}} QueueRow */
/** @typedef {{name: string, messages: number, ready: number, leased: number, is_at_limit: boolean}} Tenant */
/**
 * @typedef {{counts: Counts, trouble: Trouble | null, is_paused: boolean, bytes: number, held_back: number, tenants: number,
 *   largest_tenants: Tenant[], settings: Record<string, Setting>, history: Sample[], may_read: boolean, may_change: boolean}} Queue
 */
/**
 * @typedef {Payload & {id: string, state: "ready" | "delayed" | "leased" | "dead", attempts: number, deliveries?: number,
 *   priority: number, tenant: string | null, group: string | null, dedupe_key: string | null, enqueued_at: number,
 *   headers: Header[], last_error: string | null, expires_at?: number | null, until?: number | null,
 *   consumer?: string | null, died_at?: number, reason?: string}} Message
 */
/**
 * @typedef {{events: number, bytes: number, tip: number, live_followers: number, named_followers: number, lag: number,
 *   missed: number, in_rate: number}} StreamCounts
 */
/** @typedef {Payload & {seq: number, appended_at: number, headers: Header[]}} StreamEvent */
/**
 * @typedef {Payload & {name: string, queue: string, cron: string | null, every_ms: number | null, zone: string | null,
 *   missed: string, next_at: number | null, error: string | null}} Schedule
 */
/** @typedef {{name: string, dead?: boolean, tenant?: string, group?: string, header?: string, reason?: string, after?: string}} Choice */
/** @typedef {"redrive" | "discard" | "cancel" | {move_to: string}} Action */
/** @typedef {"pause" | "resume" | "purge" | "drop" | {alter: Record<string, Setting>[]} | {edit: {id: string, payload: string}}} Change */

/**
 * @typedef {object} Pages
 * @property {{user: string | null, version: string, is_over_store: boolean}} session
 * @property {{rows: QueueRow[], matches: number, queues: number, stuck: number, totals: Counts, history: Sample[],
 *   disk_bytes: number | null, is_complete: boolean, is_outdated: boolean, is_over_store: boolean}} queues
 * @property {Queue} queue
 * @property {{connections: {name: string, user: string, peer: string | null, gets: number}[],
 *   holders: {name: string, leases: number, until: number}[], unseen_leases: number, now: number}} consumers
 * @property {{rows: Message[], scanned: number, after: string | null, now: number}} messages
 * @property {Message} message
 * @property {{rows: {name: string, counts: StreamCounts, spark: number[]}[], matches: number, is_complete: boolean}} streams
 * @property {{counts: StreamCounts, followers: {name: string, seq: number, lag: number, missed: number}[], history: Sample[],
 *   settings: {max_bytes: number | null, max_age_ms: number | null}, may_read: boolean}} stream
 * @property {{rows: StreamEvent[], before: number | null}} events
 * @property {{rows: Schedule[], after: string | null, now: number}} schedules
 */
/**
 * @typedef {object} Posts
 * @property {[{user: string, password: string}, {token: string}]} login
 * @property {[Record<string, never>, Record<string, never>]} logout
 * @property {[{name: string, change: Change}, {count?: number, id?: string}]} change
 * @property {[{action: Action, choice: Choice, ids?: string[], before?: number},
 *   {done: number, left: number, scanned: number, after?: string | null, before?: number, error?: string}]} apply
 */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

export const PAGE_ROWS = 50;
/** Fired on `window` when the server asks for a login. */
export const LOGGED_OUT = "leaseq-logged-out";
const TOKEN = "leaseq-token";
/** A read that takes longer has failed. A change is waited for, since its outcome would be unknown. */
const READ_TIMEOUT_MS = 10_000;

/** @type {(query: Query) => string} Empty values are left out. */
export const queryText = (query) =>
  String(new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []))));

/** @type {(path: string, request: RequestInit) => Promise<Response>} */
async function send(path, request) {
  const token = localStorage.getItem(TOKEN);
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${path}`, { ...request, headers }).catch(() => {
    throw new Error(`the server does not answer${request.body ? ", so it is not known whether this was done" : ""}`);
  });
  if (response.ok) return response;
  if (response.status === 401 && path !== "login") window.dispatchEvent(new Event(LOGGED_OUT));
  /** @type {{error?: string}} */
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `the server answered ${response.status}`);
}

/** @type {<P extends keyof Pages>(page: P, query?: Query) => Promise<Pages[P]>} */
export const get = async (page, query = {}) =>
  (await send(`${page}?${queryText(query)}`, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) })).json();

/** @type {<P extends keyof Posts>(path: P, body: Posts[P][0]) => Promise<Posts[P][1]>} */
export const post = async (path, body) => (await send(path, { method: "POST", body: JSON.stringify(body) })).json();

/** @type {(name: string, id: string) => Promise<Blob>} */
export const wholePayload = async (name, id) => (await send(`payload?${queryText({ name, id })}`, {})).blob();

/** @type {(user: string, password: string) => Promise<void>} */
export async function logIn(user, password) {
  localStorage.setItem(TOKEN, (await post("login", { user, password })).token);
}

/** @type {() => Promise<void>} */
export async function logOut() {
  await post("logout", {}).finally(() => localStorage.removeItem(TOKEN));
}
