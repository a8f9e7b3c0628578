import { token } from '../lib/client.js';
import { h } from '../lib/dom.js';

/**
 * @param {HTMLElement} root
 * @param {(token: string) => void} logIn
 */
export function loginView(root, logIn) {
  document.title = 'Log in · loopscope';
  const input = h('input', { type: 'password', id: 'token', required: true, autocomplete: 'off', pattern: '\\s*[ -~]+\\s*' });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    logIn(input.value);
  }
  root.replaceChildren(h('form', { class: 'card login', onsubmit },
    h('h1', {}, 'Log in'),
    h('p', {}, 'Stacks and file names are private, so loopscope asks for a token even on localhost.'),
    !!token() && h('p', { class: 'notice warn', role: 'alert' }, 'That token was not accepted.'),
    h('label', {}, 'Token', input), h('button', { class: 'primary' }, 'Log in'),
    h('p', { class: 'muted' }, 'Open the link that loopscope printed to its terminal, or paste ', h('code', {}, 'LOOPSCOPE_TOKEN'),
      '. If that is not set, the agent keeps a token in its ', h('code', {}, '--data-dir'), ':'),
    h('pre', {}, 'sudo cat /var/lib/loopscope/token')));
  input.focus();
}
