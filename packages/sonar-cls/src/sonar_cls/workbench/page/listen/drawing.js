// Everything on the canvas that is not the picture itself: boxes, axes, the score trace; and the strip of the whole file.
import { SoundExcerpt } from "../deck/player.js";
import { AXIS, LEFT, TRACE } from "./view.js";

// On the spectrogram, which is dark in either theme.
const COLOURS = { box: "#6ff0ff", tabled: "#6ff0ff", accepted: "#7dff9e", rejected: "#a9b0bb", unsure: "#ffd75e", detection: "#ffffff" };
const SIGNS = { accepted: "✓ ", rejected: "✕ ", unsure: "? " };
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400];
export const HANDLE = 7;

export const colourOf = (item) => COLOURS[item.isDisputed ? "unsure" : item.kind === "verdict" ? item.verdict : item.kind];

// Sized to its place on the screen, and cleared. Returns its context and the page's colours.
export function prepared(canvas) {
  const { clientWidth, clientHeight } = canvas, [width, height] = [clientWidth, clientHeight].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d"), style = getComputedStyle(canvas);
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, clientWidth, clientHeight);
  Object.assign(context, { font: "12px system-ui, sans-serif", textBaseline: "middle", textAlign: "left" });
  return [context, Object.fromEntries(["ink", "muted", "line", "accent", "good", "card"].map((name) => [name, style.getPropertyValue(`--${name}`)]))];
}

function fill(context, colour, ...rectangle) {
  context.fillStyle = colour;
  context.fillRect(...rectangle);
}

function write(context, colour, textAlign, ...textAndPlace) {
  Object.assign(context, { fillStyle: colour, textAlign });
  context.fillText(...textAndPlace);
}

export function drawItems(context, view, items, selected) {
  let taken = -Infinity;
  for (const item of items) {
    const [left, top, right, bottom] = view.frame(item), width = Math.max(right - left, 2), isSelected = item === selected, colour = colourOf(item);
    if (right < LEFT || left > LEFT + view.width) continue;
    context.setLineDash(item.kind === "detection" ? [5, 3] : item.verdict === "rejected" ? [2, 3] : []);
    Object.assign(context, { strokeStyle: colour, lineWidth: isSelected ? 2.5 : 1.25 });
    context.strokeRect(left, top, width, bottom - top);
    const corners = isSelected && item.kind === "box" ? [[left, top], [right, top], [left, bottom], [right, bottom]] : [];
    for (const [x, y] of corners) fill(context, colour, x - HANDLE / 2, y - HANDLE / 2, HANDLE, HANDLE);
    // A name is left out where it would run into the one before.
    if (!item.label || (left < taken && !isSelected)) continue;
    const text = `${item.kind === "verdict" ? SIGNS[item.verdict] : ""}${item.label}${item.kind === "detection" ? ` ${item.score.toFixed(2)}` : ""}`;
    const x = Math.max(left, LEFT), y = Math.max(top - 20, 0), length = context.measureText(text).width + 6;
    fill(context, "#060818c0", x, y, length, 16);
    write(context, colour, "left", text, x + 3, y + 8);
    taken = x + length;
  }
  context.setLineDash([]);
}

export const drawLine = (context, view, time, colour) => fill(context, colour, view.x(time) - 0.75, 0, 1.5, view.height);

export function drawAxes(context, theme, view, heard) {
  const { start, end, low, high, width, height } = view, count = Math.max(2, width / 110);
  const [times, digits] = SoundExcerpt.ticks(start, end, count, view.span / count > 1 ? TIME_STEPS : null, 1);
  for (const each of heard) {
    const [left, right] = [Math.max(each.start, start), Math.min(each.end, end)].map((time) => view.x(time));
    if (right > left) fill(context, theme.good, left, height, right - left, 5);
  }
  for (const time of times) {
    fill(context, theme.muted, view.x(time) - 0.5, height, 1, 7);
    if (view.x(time) < LEFT + width - 24) write(context, theme.muted, "center", SoundExcerpt.clock(time, digits), view.x(time), height + 16);
  }
  const scale = high > 2500 ? 1000 : 1, [frequencies, places] = SoundExcerpt.ticks(low / scale, high / scale, Math.max(3, height / 50), null, 1 - 24 / height);
  for (const value of frequencies) {
    fill(context, theme.muted, LEFT - 5, view.y(value * scale) - 0.5, 5, 1);
    write(context, theme.muted, "right", value.toFixed(places), LEFT - 8, Math.min(view.y(value * scale), height - 4));
  }
  write(context, theme.muted, "right", scale > 1 ? "kHz" : "Hz", LEFT - 8, 7);
}

// `trace` has the highest score in each of some equal columns from its `start` to its `end`, if it could be had.
export function drawScores(context, theme, view, trace, detections, label, threshold) {
  const bottom = view.height + AXIS + TRACE - 2, tall = TRACE - 6;
  write(context, theme.muted, "right", "score", LEFT - 8, bottom - tall / 2);
  context.save();
  context.clip(new Path2D(`M${LEFT} 0h${view.width}V${bottom + 2}H${LEFT}z`));
  fill(context, theme.card, LEFT, bottom - tall, view.width, tall);
  const step = trace ? (trace.end - trace.start) / trace.scores.length : 0;
  const bars = step && trace.scores.length ? trace.scores.map((score, index) => ({ start: trace.start + index * step, end: trace.start + (index + 1) * step, score })) : detections;
  for (const { start, end, score } of bars) fill(context, theme.accent, view.x(start), bottom, Math.max(1, view.x(end) - view.x(start) + 0.5), -Math.max(1, score * tall));
  for (let x = 0; x < view.width; x += 8) fill(context, theme.muted, LEFT + x, bottom - threshold * tall, 4, 1);
  write(context, theme.muted, "left", label, LEFT + 4, bottom - tall + 8);
  context.restore();
}

export function drawWhole(canvas, view, { items, heard }) {
  const [context, theme] = prepared(canvas), { clientWidth, clientHeight } = canvas, x = (time) => (time / view.recording.seconds) * clientWidth;
  for (const each of heard) fill(context, theme.good, x(each.start), clientHeight - 4, Math.max(1, x(each.end - each.start)), 4);
  for (const item of items) {
    if (item.kind === "detection") fill(context, theme.muted, x(item.start), clientHeight / 2, 1, clientHeight / 2 - 5);
    else if ((item.verdict ?? "accepted") === "accepted") fill(context, theme.ink, x(item.start), 4, 2, clientHeight - 9);
  }
  const width = Math.max(6, x(view.span)), left = Math.min(x(view.start), clientWidth - width);
  Object.assign(context, { globalAlpha: 0.2, strokeStyle: theme.accent, lineWidth: 2 });
  fill(context, theme.accent, left, 0, width, clientHeight);
  context.globalAlpha = 1;
  context.strokeRect(left + 1, 1, width - 2, clientHeight - 2);
}
