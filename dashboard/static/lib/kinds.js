// The types of event, as the server lists them.

import { get } from './client.js';

/** It is empty until `loadKinds` has succeeded. @type {Kind[]} */
export let kinds = [];

export async function loadKinds() {
  kinds = await get('kinds', {}).catch(() => kinds);
}

/**
 * An event that a later version stored may be of a type that the server does not list.
 * @param {LoopEvent} event
 * @returns {Kind}
 */
export function kindOf({ type }) {
  return kinds.find((kind) => kind.type === type) ?? { type, label: type, plural: type, has_cause: false };
}
