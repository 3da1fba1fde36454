// Hands verdicts to `save` one at a time and in order. One that fails waits, with all behind it, for another try.
export class Saving {
  waiting = [];
  problem = "";
  #isBusy = false;

  constructor(save, onChange) {
    Object.assign(this, { save, onChange });
  }

  add(card, verdict) {
    this.waiting.push([card, verdict]);
    card.showSaving("saving");
    this.resume();
  }

  async resume() {
    if (this.#isBusy) return;
    this.#isBusy = true;
    try {
      while (this.waiting.length) {
        const [card, verdict] = this.waiting[0], promise = this.save(card.item, verdict);
        if (promise) await promise;
        this.waiting.shift();
        if (!this.waiting.some(([other]) => other === card)) card.showSaving(promise && verdict.decision ? "saved" : "");
      }
      this.problem = "";
    } catch (error) {
      this.problem = error.message || String(error);
      for (const [card] of this.waiting) card.showSaving("not saved");
    }
    this.#isBusy = false;
    this.onChange();
  }
}
