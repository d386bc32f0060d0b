// Keeps the pictures on the wanted frame, and fetches the likely next ones while the user looks.

import { Frames } from "./api.js";
import { Cloud } from "./cloud.js";
import { byId } from "./dom.js";
import { Views } from "./views.js";

export class Stage {
  views = new Views();
  #cloud = new Cloud(byId("cloud"));
  #box = byId("stage");
  #frames = null;
  #wanted = null;
  #catchingUp = null;
  #lookingAhead = false;

  /** `report` is given the error of a frame that cannot be drawn, and null once one is. */
  constructor(report) {
    this.report = report;
  }

  open(take) {
    this.#frames = take?.scene ? new Frames(take.summary.number) : null;
    this.#wanted = null;
    this.views.open(take?.scene);
    this.#cloud.open(take?.scene);
    byId("space").hidden = !take?.scene;
    byId("cloud-legend").hidden = !take?.scene?.cameras.length;
    delete this.#box.dataset.frame;
  }

  /** Resolves when the last frame asked for is drawn. A held key may skip some. */
  async show(frame, overlay, ahead) {
    if (!this.#frames) return;
    this.#wanted = { frames: this.#frames, frame, overlay, ahead };
    this.#catchingUp ??= this.#catchUp();
    await this.#catchingUp;
  }

  async #catchUp() {
    this.#box.ariaBusy = "true";
    let drawn;
    while (this.#wanted && drawn !== this.#wanted) {
      const { frames, frame, overlay } = (drawn = this.#wanted);
      try {
        const content = await frames.get(frame, overlay);
        if (frames !== this.#frames) continue;
        this.views.draw(content.pictures);
        this.#cloud.draw(content, overlay);
        this.#box.dataset.frame = frame;
        this.report(null);
      } catch (error) {
        if (frames === this.#frames) this.report(error);
      }
    }
    // After a failure the pictures are another frame's, so they stay dimmed.
    this.#box.ariaBusy = String(
      Boolean(this.#wanted) && this.#box.dataset.frame !== String(drawn.frame),
    );
    this.#catchingUp = null;
    this.#lookAhead();
  }

  /** One at a time, so that a jump waits behind one frame at most. */
  async #lookAhead() {
    if (this.#lookingAhead) return;
    this.#lookingAhead = true;
    while (!this.#catchingUp && this.#wanted?.ahead.length) {
      const { frames, overlay, ahead } = this.#wanted;
      await frames.get(ahead.shift(), overlay).catch(() => {});
    }
    this.#lookingAhead = false;
  }
}
