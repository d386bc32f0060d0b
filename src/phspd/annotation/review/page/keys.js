// Keys and buttons, both of which name an action.

const KEYS = {
  " ": "play",
  arrowleft: "back",
  arrowright: "forward",
  pageup: "leapBack",
  pagedown: "leapForward",
  home: "first",
  end: "last",
  arrowup: "previousTake",
  arrowdown: "nextTake",
  n: "nextDoubt",
  p: "previousDoubt",
  i: "markIn",
  o: "markOut",
  escape: "deselect",
  a: "accept",
  r: "reject",
  c: "clear",
  u: "undo",
  b: "overlay",
  "?": "help",
};
const WITH_CONTROL = { a: "selectAll", z: "undo" };
const REPEATING = new Set(["back", "forward", "leapBack", "leapForward"]);

/** `act(action, shifted)` */
export function listen(act) {
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.altKey || document.querySelector("dialog[open]")) return;
    if (target.matches("input")) {
      if (key === "Enter" || key === "Escape") target.blur();
      return;
    }
    if (target.matches("select") && /^(Arrow(Up|Down)| )$/.test(key)) return;
    const action = (event.ctrlKey || event.metaKey ? WITH_CONTROL : KEYS)[key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    if (!event.repeat || REPEATING.has(action)) act(action, event.shiftKey);
  });
  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (event.detail) button?.blur(); // or Enter would press it again
    if (button?.dataset.action) act(button.dataset.action, event.shiftKey);
  });
  document.addEventListener("change", ({ target }) => target.matches("select") && target.blur());
}
