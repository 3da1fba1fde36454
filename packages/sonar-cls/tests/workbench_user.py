"""A person at the workbench, who has only the mouse, the keyboard and the screen. Tests and benchmarks share it."""

import time

_PLACE = """([selector, text]) => {
  const own = [...document.querySelectorAll(selector)]
    .filter((each) => each.textContent.includes(text))
    .find((each) => each.checkVisibility({ visibilityProperty: true }) && !each.disabled);
  own?.scrollIntoView({ block: "nearest" });
  const box = own?.getBoundingClientRect();
  return box && [box.x + box.width / 2, box.y + box.height / 2];
}"""
# A click that lands elsewhere, because the page moved after the aim was taken, does nothing.
_WATCH = """([selector, text]) => {
  window.wasHit = false;
  window.onAim = (event) => {
    window.wasHit ||= Boolean(event.target.closest(selector)?.textContent.includes(text));
    if (!window.wasHit) event.preventDefault(), event.stopPropagation();
  };
  addEventListener("click", window.onAim, true);
}"""
_WAS_HIT = """() => (removeEventListener("click", window.onAim, true), window.wasHit)"""
_SEEN = """([selector, text]) => [...document.querySelectorAll(selector)]
  .some((each) => each.offsetParent !== null && each.innerText.includes(text))"""
_VIEW = """() => {
  const canvas = document.querySelector(".stage canvas[data-ready=true]"), box = canvas?.getBoundingClientRect();
  return canvas && { ...JSON.parse(canvas.dataset.view), x: box.x, y: box.y };
}"""
_CURRENT = """() => {
  const card = document.querySelector("article.current");
  if (!card) return null;
  const asked = new URLSearchParams(card.querySelector("a").hash.split("?")[1]);
  return [card.querySelector(".place").title.split(" at ")[0], Number(asked.get("from")), Number(asked.get("to"))];
}"""


def call_at(calls, start, end):
    """The first of a recording's calls that shares over half of the shorter with this sound, or None."""
    return next(
        (e for e in calls if min(end, e.end) - max(start, e.start) > min(end - start, e.end - e.start) / 2), None
    )


class User:
    def __init__(self, tab, patience=60):
        self.tab, self.patience = tab, patience

    def until(self, function, argument=None):
        ends = time.monotonic() + self.patience
        while not (answer := self.tab.evaluate(function, argument)):
            assert time.monotonic() < ends, f"Waited for {argument or function}, and saw:\n{self.text('body')}"
            time.sleep(0.05)
        return answer

    def text(self, selector):
        return self.tab.evaluate("(selector) => document.querySelector(selector)?.innerText ?? ''", selector)

    def sees(self, text, selector="main"):
        self.until(_SEEN, [selector, text])

    def press(self, text, selector="main a, main button"):
        for _ in range(3):
            self.tab.evaluate(_WATCH, [selector, text])
            self.hold(text, selector)
            self.tab.mouse.up()
            if self.tab.evaluate(_WAS_HIT):
                return
        raise AssertionError(f"{text} cannot be pressed.")

    def hold(self, text, selector="main button"):
        self.tab.mouse.move(*self.until(_PLACE, [selector, text]))
        self.tab.mouse.down()

    def go(self, screen):
        self.press(screen, "header nav a")
        self.until("(name) => document.querySelector(`main[aria-busy=false] > .${name}`) !== null", screen.lower())

    def view(self):
        """Once the spectrogram is drawn."""
        self.tab.evaluate("() => new Promise((done) => requestAnimationFrame(() => done()))")
        return self.until(_VIEW)

    def point(self, seconds, hertz):
        view = self.view()
        x = view["x"] + view["left"] + (seconds - view["start"]) / view["span"] * view["width"]
        return x, view["y"] + (view["high"] - hertz) / (view["high"] - view["low"]) * view["height"]

    def drag(self, one, other):
        self.tab.mouse.move(*one)
        self.tab.mouse.down()
        self.tab.mouse.move(*other)
        self.tab.mouse.up()

    def box(self, call, name=None):
        """It scrolls to the call by the strip of the whole recording. The first box is given a `name`."""
        if not (view := self.view())["start"] < call.start < call.end < view["start"] + view["span"]:
            strip = self.tab.evaluate("() => document.querySelector('.whole').getBoundingClientRect().toJSON()")
            self.drag(*[(strip["x"] + strip["width"] * call.start / view["seconds"], strip["y"] + 10)] * 2)
        self.drag(self.point(call.start, call.high), self.point(call.end, call.low))
        if name:
            self.sees("What do you call this sound?", "dialog h2")
            self.tab.keyboard.type(name)
            self.tab.keyboard.press("Enter")
        self.sees("Saved", "#saved")

    def judge(self, is_call, most=24):
        """`is_call(name, start, end)` is the ear. Returns the verdicts."""
        verdicts = []
        self.until("() => document.querySelector('article.current') !== null")
        while len(verdicts) < most and (card := self.tab.evaluate(_CURRENT)):
            verdicts.append(is_call(*card))
            self.tab.keyboard.press("a" if verdicts[-1] else "r")
        self.until("(count) => document.querySelectorAll('.saving[data-state=saved]').length >= count", len(verdicts))
        return verdicts

    def learn(self, model):
        self.press("Learn", "main button")
        self.sees(f"Model {model} made", "h1")
