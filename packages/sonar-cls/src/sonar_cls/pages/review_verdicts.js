import { element } from "./deck/elements.js";

const COLUMNS = "path,start,end,label,decision,score,original_label,reviewer,time";

// As the product's own tables do it: an apostrophe keeps a spreadsheet from running the text, and reading takes it off.
function cell(value) {
  if (typeof value !== "string") return String(value ?? "");
  const isFormula = /^'*(?:[\t\r]|\s*[=+\-@])/.test(value) && !/^[+-]\d+(?:\.\d+)?(?:[eE][+-]?\d+)?$/.test(value);
  return `"${isFormula ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

const identityOf = (item) => JSON.stringify([item.path, item.start, item.end, item.original]);

// The verdicts given on this page, which the browser keeps. They go by event, so a longer sample finds them again.
export class Verdicts {
  kept = { given: {} };
  isKept = true;
  #replaced = [];

  constructor({ key, firstKey, items }) {
    Object.assign(this, { key, items, identities: new Set(items.map(identityOf)) });
    this.earlier = items.map(({ decision, label }) => ({ decision, label }));
    // The first format had a pair for each event, in order.
    const old = this.read(firstKey);
    for (const [index, [decision, label]] of old?.decisions.entries() ?? []) {
      if (decision) this.kept.given[identityOf(items[index])] = { decision, label, score: items[index].score, isSaved: old.isSaved };
    }
  }

  // Of this page's events, and any that an earlier page of its name left unsaved.
  get toSave() {
    return Object.entries(this.kept.given).filter(([identity, own]) => own && (this.identities.has(identity) || !own.isSaved));
  }

  get isSaved() { return this.toSave.every(([, own]) => own.isSaved); }

  read(key) {
    try {
      return JSON.parse(localStorage.getItem(key));
    } catch {
      this.isKept = false;
      return null;
    }
  }

  write(key, value) {
    try {
      localStorage.setItem(key, JSON.stringify(value));
    } catch {
      this.isKept = false;
    }
  }

  keep(changes) { this.write(this.key, Object.assign(this.kept, changes)); }

  restore() {
    this.kept = this.read(this.key) ?? this.kept;
    for (const [index, item] of this.items.entries()) {
      const { decision, label } = this.kept.given[identityOf(item)] ?? this.earlier[index];
      Object.assign(item, { decision, label });
    }
  }

  give(item, { decision, label, isUndo }, reviewer) {
    const { given } = this.kept, identity = identityOf(item);
    if (isUndo) {
      const earlier = this.#replaced.pop();
      given[identity] = earlier && { ...earlier, isSaved: false, time: new Date().toISOString() };
    } else {
      this.#replaced.push(given[identity]);
      given[identity] = decision ? { decision, label, score: item.score, reviewer, time: new Date().toISOString() } : undefined;
    }
    this.keep();
  }

  // Returns the file's name. Verdicts that were given before any name are `reviewer`'s.
  download(stem, reviewer) {
    const rows = this.toSave.map(([identity, own]) => {
      const [path, start, end, original] = JSON.parse(identity);
      Object.assign(own, { reviewer: own.reviewer || reviewer, isSaved: true });
      return [path, start, end, own.label, own.decision, own.score, original, own.reviewer, own.time].map(cell).join(",");
    });
    const href = URL.createObjectURL(new Blob([[`\ufeff${COLUMNS}`, ...rows, ""].join("\r\n")], { type: "text/csv" }));
    // The time keeps each saved file from replacing another, and tells training which is the newest.
    const download = `${stem}-${new Date().toISOString().replace(/[-:Z]/g, "").replace(/[T.]/g, "-")}.csv`;
    element("a", { href, download }).click();
    this.keep();
    return download;
  }
}
