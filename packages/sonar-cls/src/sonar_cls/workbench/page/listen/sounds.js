// What is marked and detected in one recording, and every change to that.
import { isOwn, isWaiting, noteRow, save, verdictOn } from "../outbox.js";
import { get } from "../server.js";

// As in same_sounds.py.
function isSameSound(one, other) {
  const shared = Math.min(one.end, other.end) - Math.max(one.start, other.start), shorter = Math.min(one.end - one.start, other.end - other.start);
  return shared > shorter / 2 || shared === shorter;
}

// Each of `items` has a `kind`: box, verdict, tabled (a table's mark) or detection.
export class Sounds {
  items = [];
  heard = [];
  selected = null;
  #marks = new Map();
  #undone = [];

  constructor(id, signal, onChange) {
    Object.assign(this, { id, signal, onChange });
  }

  get canUndo() { return this.#undone.length > 0; }

  async load() {
    const before = new Map(this.#marks), recording = await get(`recordings/${this.id}`, {}, this.signal);
    // A mark that was changed here meanwhile is newer than the server's.
    for (const { row, ...mark } of recording.marks) {
      if (isWaiting(mark.key) || this.#marks.get(mark.key) !== before.get(mark.key)) continue;
      noteRow({ key: mark.key, row });
      this.#marks.delete(mark.key);
      this.#marks.set(mark.key, mark);
    }
    this.recording = recording;
    this.#arrange();
  }

  addBox(box, label) {
    this.#change([{ key: crypto.randomUUID(), recording: this.id, kind: "box", ...box, label }]);
    this.select(this.items.find((item) => item.key === [...this.#marks.keys()].at(-1)));
  }

  // Of a box: new edges, or a new label.
  edit(item, changes) { this.#change([{ ...this.#marks.get(item.key), ...changes }]); }

  judge(item, decision, label = decision === "rejected" ? item.original : item.label) {
    const verdict = verdictOn({ ...item, recording: this.id }, decision, label);
    this.#change([verdict]);
    if (decision) this.select(this.items.find((each) => each.key === verdict.key));
  }

  remove(item) {
    if (item.kind === "box") this.edit(item, { is_removed: true });
    else if (item.kind === "verdict" && isOwn(item)) this.judge(item, "");
  }

  isHeard(start, end) {
    let reached = start + 1e-3;
    for (const each of this.heard) if (each.start <= reached) reached = Math.max(reached, each.end + 1e-3);
    return reached >= end;
  }

  setHeard(start, end, isHeard) {
    const stretch = (from, to) => ({ key: crypto.randomUUID(), recording: this.id, kind: "heard", start: from, end: to });
    const cut = this.heard.filter((each) => each.key && each.start < end && each.end > start);
    const rests = cut.flatMap((each) => [stretch(each.start, start), stretch(end, each.end)]).filter((rest) => rest.end > rest.start);
    this.#change(isHeard ? [stretch(start, end)] : [...rests, ...cut.map((each) => ({ ...each, is_removed: true }))]);
  }

  // Returns a mark that it changed.
  undo() {
    const marks = this.#undone.pop();
    if (marks) this.#save(marks);
    return marks?.[0];
  }

  select(item) {
    this.selected = item ?? null;
    this.onChange();
  }

  #change(marks) {
    this.#undone.push(marks.map((mark) => this.#marks.get(mark.key) ?? { ...mark, is_removed: true }));
    this.#save(marks);
  }

  #save(marks) {
    for (const mark of marks) {
      this.#marks.delete(mark.key);
      this.#marks.set(mark.key, mark);
      save(mark);
    }
    this.#arrange();
  }

  // A sound is shown once for each class: as its box, or else a verdict (one's own first), or a table's mark, or a detection.
  #arrange() {
    const { tabled, detections, is_tabled, seconds } = this.recording, marks = [...this.#marks.values()].filter((mark) => !mark.is_removed);
    const of = (kind) => marks.filter((mark) => mark.kind === kind).map((mark) => ({ ...mark, original: mark.original_label || mark.label }));
    const items = of("box"), twinOf = (item) => items.find((other) => isSameSound(item, other) && [other.label, other.original].includes(item.original));
    const said = (mark) => `${mark.verdict ?? "accepted"} ${mark.label}`, isNew = (item) => !twinOf(item);
    for (const verdict of of("verdict").reverse().sort((one, other) => isOwn(other) - isOwn(one))) {
      const twin = twinOf(verdict);
      if (!twin) items.push(verdict);
      else if (!(isOwn(twin) && isOwn(verdict)) && twin.reviewer !== verdict.reviewer && said(twin) !== said(verdict)) twin.isDisputed = true;
    }
    const bare = (kind) => (event) => ({ ...event, kind, original: event.label });
    items.push(...tabled.map(bare("tabled")).filter(isNew));
    this.items = [...items, ...detections.map(bare("detection")).filter(isNew)].sort((one, other) => one.start - other.start);
    this.heard = is_tabled ? [{ start: 0, end: seconds }] : marks.filter((mark) => mark.kind === "heard").sort((one, other) => one.start - other.start);
    const was = this.selected;
    this.select(was && this.items.find((item) => (was.key ? item.key === was.key : item.start === was.start && item.label === was.label)));
  }
}
