// The demo's switches.

import { request } from '../lib/client.js';
import { h } from '../lib/dom.js';

/**
 * @param {HTMLElement} panel
 * @param {Fault[]} faults
 */
export function showFaults(panel, faults) {
  panel.hidden = !faults.length;
  if (faults.length && !panel.firstChild) {
    panel.append(h('p', {}, h('strong', {}, 'Demo. '), 'Switch on a fault and watch the loop.'), h('div', {}, faults.map((f) => toggle(panel, f))));
  }
  for (const input of panel.querySelectorAll('input')) input.checked = faults.some((fault) => fault.name === input.name && fault.on);
}

/**
 * @param {HTMLElement} panel
 * @param {Fault} fault
 */
function toggle(panel, fault) {
  async function onchange() {
    const init = { method: 'PUT', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify({ on: input.checked }) };
    try {
      showFaults(panel, await (await request(`faults/${encodeURIComponent(fault.name)}`, init)).json());
    } catch {
      input.checked = !input.checked;
    }
  }
  const input = h('input', { type: 'checkbox', role: 'switch', name: fault.name, onchange });
  return h('label', { title: fault.description }, input, fault.title);
}
