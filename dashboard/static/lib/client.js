// The token is kept in localStorage, which belongs to this origin, port included. A cookie
// would be sent to every other port of the same host.

const key = `loopscope.token:${location.pathname}`;

/** Dispatches "refused" when the server wants another token. */
export const session = new EventTarget();

export function token() {
  return localStorage.getItem(key);
}

/** @param {string | null} value */
export function setToken(value) {
  if (value) localStorage.setItem(key, value.trim());
  else localStorage.removeItem(key);
}

export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Params */

/** @param {Params} params Empty ones are left out. */
export function queryString(params) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) if (value) query.set(name, String(value));
  return query.size ? `?${query}` : '';
}

/**
 * @param {string} path Below api/v1.
 * @param {RequestInit} [init]
 */
export async function request(path, init = {}) {
  const headers = new Headers(init.headers);
  if (token()) headers.set('Authorization', `Bearer ${token()}`);
  const response = await fetch(`api/v1/${path}`, { ...init, headers });
  if (response.ok) return response;
  if (response.status === 401) session.dispatchEvent(new Event('refused'));
  /** @type {{detail?: string, errors?: {location: string, message: string}[]}} */
  const problem = await response.json().catch(() => ({}));
  const details = problem.errors?.map((e) => `${e.location.replace('query.', '')}: ${e.message}`).join('; ');
  throw new ApiError(response.status, details || problem.detail || response.statusText);
}

/**
 * @param {string} path Below api/v1.
 * @param {Params} params
 * @param {AbortSignal} [signal]
 */
export async function get(path, params, signal) {
  return (await request(path + queryString(params), { signal })).json();
}
