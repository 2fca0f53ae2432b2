// Calls the HTTP API, with the token that this tab was given.

import { learnFrom } from "./server.js";

const TOKEN_KEY = "graymq-token";
/** How long an answer may take. A name server needs 10 s to give up on a broker. */
const ANSWER_SECONDS = 30;

/** The server's refusal, whose message is its cause. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} cause
   */
  constructor(status, cause) {
    super(cause);
    this.status = status;
  }
}

/** @param {string} token */
export function keepToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token);
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/**
 * A template tag for routes, which percent-encodes the names put into them.
 * @param {TemplateStringsArray} parts
 * @param {string[]} names
 */
export function route(parts, ...names) {
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/**
 * A query string of the values that are not empty.
 * @param {Record<string, string | null | undefined>} values
 */
export function queryOf(values) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) if (value) query.set(name, value);
  return query.toString();
}

/**
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {{ signal?: AbortSignal, waitSeconds?: number }} [options] `waitSeconds` is how long the
 *   request asks the server to wait.
 * @returns {Promise<T>}
 */
export async function call(method, path, body, { signal, waitSeconds = 0 } = {}) {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  const seconds = ANSWER_SECONDS + waitSeconds;
  const timeout = AbortSignal.timeout(seconds * 1000);
  /** @param {unknown} cause */
  const noAnswer = (cause) => {
    const problem = timeout.aborted
      ? `graymq did not answer within ${seconds} s`
      : "graymq does not answer; check that it is running";
    const doubt = method === "GET" ? "" : ". The change may still have been made";
    throw new Error(problem + doubt, { cause });
  };
  const response = await fetch(`api/v1${path}`, {
    method,
    headers,
    body: body && JSON.stringify(body),
    signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
  }).catch(noAnswer);
  if (response.ok) {
    learnFrom(response);
    return response.json().catch(noAnswer);
  }
  // A proxy's refusal need not be JSON.
  const { error } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, error ?? `the server answered ${response.status}`);
}

/**
 * Reads something that may not exist.
 * @template T
 * @param {string} path
 * @returns {Promise<T | undefined>}
 */
export async function find(path) {
  try {
    return await call("GET", path);
  } catch (error) {
    if (error instanceof Refusal && error.status === 404) return undefined;
    throw error;
  }
}
