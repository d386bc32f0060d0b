// Elements are only ever given text, never markup: names and reasons come from users' files.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** A two-line button for the lists at the side. */
export function listRow(title, badge, tone, detail, choose) {
  const row = element(
    "button",
    "row",
    element("span", "title", title),
    element("span", `badge ${tone}`, badge),
    element("small", "", detail),
  );
  row.title = `${title}\n${detail}`;
  row.onclick = choose;
  return row;
}

export function markCurrent(list, row) {
  const before = list.querySelector("[aria-current]");
  if (before === row) return;
  before?.removeAttribute("aria-current");
  row?.setAttribute("aria-current", "true");
  row?.scrollIntoView({ block: "nearest" });
}

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const theme = getComputedStyle(document.documentElement);
export const colour = (name) => theme.getPropertyValue(`--${name}`);

/** Clear a canvas, match it to its size on screen, and return a context in CSS pixels. */
export function freshContext(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
