// Mouse, pen and fingers on the canvas. There is no mode: where a drag starts says what it does.
import { HANDLE } from "./drawing.js";
import { clamp, LEFT } from "./view.js";

// In pixels. A press that moves less is a click, and two fingers that are nearer in one direction do not zoom in it.
const SLIP = { mouse: 4, pen: 6, touch: 10 }, LEAST_PINCH = 50;

// `onBox(draft)` takes a box that was drawn or changed.
export function attachGestures(stage, onBox) {
  const { canvas, whole, view, sounds } = stage, fingers = new Map();
  let drag = null;

  const placeOf = (event) => {
    const { left, top } = canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  };

  // The smallest, so that a box inside another can be reached.
  function itemAt({ x, y }, reach) {
    const near = stage.shown.map((item) => [item, ...view.frame(item)]).filter(([, left, top, right, bottom]) => x > left - reach && x < right + reach && y > top - reach && y < bottom + reach);
    const area = ([, left, top, right, bottom]) => (right - left + 1) * (bottom - top + 1);
    return near.sort((one, other) => area(one) - area(other))[0]?.[0];
  }

  // Which edges of the selected box a press would drag: all four from inside it.
  function edgesAt({ x, y }, reach) {
    if (sounds.selected?.kind !== "box") return null;
    const [left, top, right, bottom] = view.frame(sounds.selected), [across, up] = [right - left, bottom - top].map((size) => Math.min(reach, size / 4));
    if (x < left - reach || x > right + reach || y < top - reach || y > bottom + reach) return null;
    const edges = [x < left + across && "start", x > right - across && "end", y < top + up && "high", y > bottom - up && "low"].filter(Boolean);
    return edges.length ? edges : ["start", "end", "low", "high"];
  }

  function panning(from) {
    const { start, low, high } = view, isOnAxis = from.x < LEFT;
    return (to) => {
      if (!isOnAxis) view.setTime(start - ((to.x - from.x) / view.width) * view.span);
      const hertz = from.y > view.height ? 0 : ((to.y - from.y) / view.height) * (high - low);
      view.setBand(low + hertz, high + hertz);
    };
  }

  function boxing(from, edges) {
    const of = edges && sounds.selected, time = view.time(from.x), hertz = view.hertz(from.y), { seconds, sample_rate } = view.recording;
    const first = of ? { ...of } : { start: time, end: time, low: view.hasBand ? hertz : null, high: view.hasBand ? hertz : null };
    return (to) => {
      const box = { ...first }, moved = edges ?? ["end", "low"];
      for (const [one, other, most, shift] of [
        ["start", "end", seconds, view.time(clamp(to.x, LEFT, LEFT + view.width)) - time],
        ["low", "high", sample_rate / 2, view.hertz(clamp(to.y, 0, view.height)) - hertz],
      ]) {
        if (first[other] === null || (one === "low" && !view.hasBand)) continue;
        const own = [one, other].filter((edge) => moved.includes(edge)), held = own.length > 1 ? clamp(shift, -first[one], most - first[other]) : shift;
        for (const edge of own) box[edge] = clamp(first[edge] + held, 0, most);
        [box[one], box[other]] = [Math.min(box[one], box[other]), Math.max(box[one], box[other])];
      }
      stage.draft = { kind: "box", label: of?.label, of, start: box.start, end: box.end, low: box.low, high: box.high };
    };
  }

  function pinching() {
    const measure = () => {
      const [one, other] = fingers.values();
      return { x: (one.x + other.x) / 2, y: (one.y + other.y) / 2, across: Math.abs(one.x - other.x), up: Math.abs(one.y - other.y) };
    };
    const from = measure(), time = view.time(from.x), hertz = view.hertz(from.y), { span } = view, range = view.high - view.low;
    return () => {
      const to = measure(), factor = (way) => (from[way] > LEAST_PINCH ? from[way] / Math.max(to[way], LEAST_PINCH) : 1);
      const [seconds, band] = [span * factor("across"), range * factor("up")], high = hertz + (to.y / view.height) * band;
      view.setTime(time - ((to.x - LEFT) / view.width) * seconds, seconds);
      view.setBand(high - band, high);
    };
  }

  canvas.onpointerdown = (event) => {
    const from = placeOf(event), slip = SLIP[event.pointerType] ?? SLIP.mouse;
    canvas.setPointerCapture(event.pointerId);
    fingers.set(event.pointerId, from);
    stage.draft = null;
    const isPan = event.button > 0 || event.shiftKey || from.x < LEFT || from.y > view.height;
    if (fingers.size > 1) drag = { move: pinching(), hasMoved: true };
    else drag = { from, slip, move: isPan ? panning(from) : boxing(from, edgesAt(from, HANDLE + slip - SLIP.mouse)) };
  };

  canvas.onpointermove = (event) => {
    const to = placeOf(event);
    if (fingers.has(event.pointerId)) fingers.set(event.pointerId, to);
    stage.pointer = event.pointerType === "touch" ? null : to;
    if (drag) drag.hasMoved ||= Math.hypot(to.x - drag.from.x, to.y - drag.from.y) > drag.slip;
    if (drag?.hasMoved) drag.move(to);
    else if (!drag) {
      const edges = edgesAt(to, HANDLE), side = (edge, letter) => (edges.includes(edge) ? letter : "");
      const onEdge = edges && (edges.length > 2 ? "move" : `${side("high", "n")}${side("low", "s")}${side("start", "w")}${side("end", "e")}-resize`);
      canvas.style.cursor = to.x < LEFT || to.y > view.height ? "grab" : (onEdge ?? (itemAt(to, 3) ? "pointer" : "crosshair"));
    }
    stage.redraw();
  };

  canvas.onpointerup = canvas.onpointercancel = (event) => {
    const { draft } = stage, ended = event.type === "pointerup" && drag;
    fingers.delete(event.pointerId);
    drag = null;
    stage.draft = null;
    if (ended && draft) {
      const [left, top, right, bottom] = view.frame(draft);
      if (right - left >= 2 && bottom - top >= 2 && draft.high !== 0) onBox(draft);
    } else if (ended && !ended.hasMoved && ended.from.x > LEFT && !event.button) {
      const item = ended.from.y < view.height && itemAt(ended.from, ended.slip);
      stage.cursor = item ? null : view.time(ended.from.x);
      sounds.select(item || null);
    }
    stage.redraw();
  };

  canvas.onpointerleave = () => {
    stage.pointer = null;
    stage.redraw();
  };
  canvas.oncontextmenu = (event) => event.preventDefault();

  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const { x, y } = placeOf(event), pixels = (event.deltaX + event.deltaY) * (event.deltaMode ? 30 : 1);
    // A trackpad's pinch comes as small steps with Ctrl, and a wheel's notch as a large one.
    const factor = Math.exp(clamp(pixels, -30, 30) / 100);
    if (x < LEFT || event.altKey) view.zoomBand(factor, view.hertz(clamp(y, 0, view.height)));
    else if (event.ctrlKey || event.metaKey) view.zoomTime(factor, view.time(x));
    else view.setTime(view.start + (pixels / view.width) * view.span);
  }, { passive: false });

  whole.onpointerdown = whole.onpointermove = (event) => {
    if (event.type === "pointerdown") whole.setPointerCapture(event.pointerId);
    if (whole.hasPointerCapture(event.pointerId)) view.setTime((event.offsetX / whole.clientWidth) * view.recording.seconds - view.span / 2);
  };
}
