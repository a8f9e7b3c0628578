import { colour, h } from '../lib/dom.js';
import { BEATS } from '../lib/live.js';

const HEIGHT = 26;

export function heartbeatCanvas() {
  return h('canvas', { class: 'heartbeat', width: BEATS, height: HEIGHT, role: 'img' });
}

/**
 * Draws one bar a second. Only a stall reaches the top, and a spin is hatched, so the strip
 * reads without colour.
 * @param {HTMLCanvasElement} canvas
 * @param {string} beats
 */
export function drawHeartbeat(canvas, beats) {
  // A software canvas is painted with its row, and needs no layer of its own.
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d', { willReadFrequently: true }));
  pen.clearRect(0, 0, BEATS, HEIGHT);
  pen.fillStyle = colour('line');
  pen.fillRect(0, HEIGHT - 1, BEATS, 1);
  let stalled = 0;
  for (const { 0: run, index } of beats.matchAll(/(.)\1*/g)) {
    /** @type {(name: string, height: number, base?: number) => void} */
    const bar = (name, height, base = 0) => {
      pen.fillStyle = colour(name);
      pen.fillRect(BEATS - beats.length + index, HEIGHT - base - height, run.length, height);
    };
    const beat = run[0];
    if (beat === 'S') {
      bar('bad', HEIGHT);
      stalled += run.length;
    } else if (beat === 'P') for (let base = 0; base < 20; base += 4) bar('spin', 2, base);
    else if (beat === 'F') bar('warn', 20);
    else if (beat >= '0' && beat <= '9') bar('good', 2 + 2 * Number(beat));
    else if (beat !== 'X') bar('faint', 1);
  }
  canvas.ariaLabel = canvas.title = `Last ${beats.length} s: ${stalled ? `${stalled} with a stall` : 'no stall'}`;
}
