// A tile for each camera and one for the normal map, as large as the room allows.

import { byId, element } from "./dom.js";

const GAP = 6;
const ASPECT = 4 / 5;

export class Views {
  #grid = byId("views");
  #tiles = [];
  #enlarged = null;

  constructor() {
    byId("kinds").onchange = () => this.enlarge(null);
    new ResizeObserver(() => this.#arrange()).observe(this.#grid);
  }

  /** The pictures of a frame come in the order of the scene's cameras, then the normal map. */
  open(scene) {
    const normals = scene?.hasNormals ? [{ name: "normal map", kind: "normals" }] : [];
    this.#tiles = [...(scene?.cameras ?? []), ...normals].map(({ name, kind }) => {
      const [canvas, notice] = [element("canvas", ""), element("p", "")];
      const figure = element("figure", "", canvas, notice, element("figcaption", "", name));
      const tile = { figure, canvas, notice, kind };
      figure.onclick = () => this.enlarge(this.#enlarged ? null : tile);
      return tile;
    });
    this.#grid.replaceChildren(...this.#tiles.map((tile) => tile.figure));
    this.#grid.hidden = !this.#tiles.length;
    this.enlarge(null);
  }

  draw(pictures) {
    this.#tiles.forEach(({ canvas, notice }, at) => {
      const { bitmap, missing, detail } = pictures[at];
      canvas.hidden = !bitmap;
      notice.replaceChildren(...(missing ? [missing, element("small", "", detail ?? "")] : []));
      if (!bitmap) return;
      [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
    });
  }

  enlarge(tile) {
    this.#enlarged = tile;
    this.#grid.classList.toggle("enlarged", tile !== null);
    this.#arrange();
  }

  #arrange() {
    const kinds = byId("kinds").value;
    const wanted = this.#tiles.filter(
      ({ kind }) => kinds === "all" || (kinds === "depth") === (kind === "depth"),
    );
    const shown = this.#enlarged ? [this.#enlarged] : wanted.length ? wanted : this.#tiles;
    for (const tile of this.#tiles) tile.figure.hidden = !shown.includes(tile);
    const widths = shown.map((_, at) => {
      const [columns, rows] = [at + 1, Math.ceil(shown.length / (at + 1))];
      const across = (this.#grid.clientWidth + GAP) / columns - GAP;
      return Math.min(across, ((this.#grid.clientHeight + GAP) / rows - GAP) * ASPECT);
    });
    this.#grid.style.setProperty("--width", `${Math.floor(Math.max(0, ...widths) - 0.5)}px`);
  }
}
