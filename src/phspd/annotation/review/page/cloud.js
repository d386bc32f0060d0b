// The body among the points, with y up and the floor at 0. A depth buffer of our own needs no
// WebGL, which remote desktops and servers often lack.

import { unpack } from "./api.js";
import { clamp, colour, freshContext } from "./dom.js";

const EYE_HEIGHT_M = 0.9;
const DISTANCE_M = 5;
const SHOWN_HEIGHT_M = 2.5;
const SHOWN_WIDTH_M = 1.6;
const ON_BODY_M = 0.045;
const ROOM_M = 0.24;
/** Points this little under the skin still show, since noise puts half of them there. */
const SINKING_M = 0.012;
const BODY_RGB = [150, 175, 215];
const GRID_M = 0.5;
const GRID_LINES = 3;

const pixel = (red, green, blue) => (255 << 24) | (blue << 16) | (green << 8) | red;
const themePixel = (name) =>
  pixel(
    ...colour(name)
      .match(/\w\w/g)
      .map((hex) => parseInt(hex, 16)),
  );
const SHADES = Int32Array.from({ length: 128 }, (_, facing) =>
  pixel(...BODY_RGB.map((value) => value * (0.25 + (0.75 * facing) / 127))),
);

export class Cloud {
  #layer = document.createElement("canvas");
  #frame = null;

  constructor(canvas) {
    this.canvas = canvas;
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      this.yaw -= event.movementX / 110;
      this.pitch = clamp(this.pitch + event.movementY / 110, -1.5, 1.5);
      this.#paint();
    };
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom = clamp(this.zoom * (event.deltaY > 0 ? 1 / 1.12 : 1.12), 0.4, 6);
      this.#paint();
    };
    canvas.ondblclick = () => {
      this.yaw = null;
      this.#paint();
    };
    new ResizeObserver(() => this.#paint()).observe(canvas);
  }

  open(scene) {
    this.faces = unpack(scene?.faces ?? "", Uint32Array);
    this.home = scene?.cameras[0]?.position;
    this.yaw = null;
    this.draw(null);
  }

  draw(frame, withBody) {
    [this.#frame, this.withBody] = [frame, withBody];
    this.#paint();
  }

  #paint() {
    const context = freshContext(this.canvas);
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!this.#frame || !width || !height) return;
    const { vertices, normals, points, centre } = this.#frame;
    if (this.yaw === null) {
      this.yaw = this.home ? Math.atan2(this.home[0] - centre[0], this.home[2] - centre[2]) : 0;
      [this.pitch, this.zoom] = [0.22, 1];
    }
    const eye = this.#eye(width, height);
    const image = new ImageData(width, height);
    const target = {
      width,
      height,
      pixels: new Int32Array(image.data.buffer),
      depth: new Float32Array(width * height).fill(Infinity),
    };
    if (this.withBody && vertices.length) {
      drawMesh(target, project(vertices, 3, eye), facing(normals, eye.back), this.faces);
    }
    drawPoints(target, project(points, 4, eye), points, this.zoom > 1.7 ? 2 : 1);
    drawFloor(context, eye);
    [this.#layer.width, this.#layer.height] = [width, height];
    this.#layer.getContext("2d").putImageData(image, 0, 0);
    context.drawImage(this.#layer, 0, 0);
  }

  #eye(width, height) {
    const [sy, cy, sp, cp] = [
      Math.sin(this.yaw),
      Math.cos(this.yaw),
      Math.sin(this.pitch),
      Math.cos(this.pitch),
    ];
    const { centre } = this.#frame;
    return {
      right: [cy, 0, -sy],
      up: [-sy * sp, cp, -cy * sp],
      back: [sy * cp, sp, cy * cp],
      target: [centre[0], EYE_HEIGHT_M, centre[2]],
      focal: this.zoom * DISTANCE_M * Math.min(height / SHOWN_HEIGHT_M, width / SHOWN_WIDTH_M),
      middle: [width / 2, height / 2],
    };
  }
}

/** Column, row and distance of each point. */
function project(points, stride, { right, up, back, target, focal, middle }) {
  const seen = new Float32Array((points.length / stride) * 3);
  for (let from = 0, to = 0; from < points.length; from += stride, to += 3) {
    const x = points[from] - target[0],
      y = points[from + 1] - target[1],
      z = points[from + 2] - target[2];
    const distance = Math.max(DISTANCE_M - (x * back[0] + y * back[1] + z * back[2]), 0.1);
    seen[to] = middle[0] + (focal * (x * right[0] + z * right[2])) / distance;
    seen[to + 1] = middle[1] - (focal * (x * up[0] + y * up[1] + z * up[2])) / distance;
    seen[to + 2] = distance;
  }
  return seen;
}

function facing(normals, [x, y, z]) {
  const light = new Float32Array(normals.length / 3);
  for (let at = 0; at < normals.length; at += 3) {
    light[at / 3] = clamp(normals[at] * x + normals[at + 1] * y + normals[at + 2] * z, 0, 127);
  }
  return light;
}

function drawMesh({ width, height, pixels, depth }, seen, light, faces) {
  for (let face = 0; face < faces.length; face += 3) {
    const a = faces[face],
      b = faces[face + 1],
      c = faces[face + 2];
    const ax = seen[3 * a],
      ay = seen[3 * a + 1];
    const bx = seen[3 * b] - ax,
      by = seen[3 * b + 1] - ay,
      cx = seen[3 * c] - ax,
      cy = seen[3 * c + 1] - ay;
    const area = bx * cy - by * cx;
    if (area >= 0) continue;
    const left = Math.max(Math.ceil(ax + Math.min(0, bx, cx)), 0),
      right = Math.min(ax + Math.max(0, bx, cx), width - 1);
    const top = Math.max(Math.ceil(ay + Math.min(0, by, cy)), 0),
      bottom = Math.min(ay + Math.max(0, by, cy), height - 1);
    for (let row = top; row <= bottom; row++) {
      for (let column = left; column <= right; column++) {
        const ofB = ((column - ax) * cy - (row - ay) * cx) / area,
          ofC = (bx * (row - ay) - by * (column - ax)) / area;
        const ofA = 1 - ofB - ofC,
          at = row * width + column;
        const distance = ofA * seen[3 * a + 2] + ofB * seen[3 * b + 2] + ofC * seen[3 * c + 2];
        if (ofA < 0 || ofB < 0 || ofC < 0 || distance >= depth[at]) continue;
        depth[at] = distance;
        pixels[at] = SHADES[(ofA * light[a] + ofB * light[b] + ofC * light[c]) | 0];
      }
    }
  }
}

/** The fourth number of a point is its distance from the body. Those off it are drawn larger. */
function drawPoints({ width, height, pixels, depth }, seen, points, size) {
  const [near, off, room] = ["accepted", "doubtful", "room"].map(themePixel);
  for (let point = 0; 3 * point < seen.length; point++) {
    const gap = points[4 * point + 3],
      distance = seen[3 * point + 2] - SINKING_M;
    const shade = gap < ON_BODY_M ? near : gap < ROOM_M ? off : room;
    const left = Math.round(seen[3 * point]),
      top = Math.round(seen[3 * point + 1]),
      side = size + (shade !== near);
    if (left < 0 || top < 0 || left + side > width || top + side > height) continue;
    for (let row = top; row < top + side; row++) {
      for (let at = row * width + left; at < row * width + left + side; at++) {
        if (distance >= depth[at]) continue;
        depth[at] = distance;
        pixels[at] = shade;
      }
    }
  }
}

function drawFloor(context, eye) {
  const [x, , z] = eye.target.map((value) => Math.round(value / GRID_M) * GRID_M);
  const reach = GRID_LINES * GRID_M;
  for (let offset = -reach; offset <= reach; offset += GRID_M) {
    const lines = [
      [x + offset, 0, z - reach, x + offset, 0, z + reach],
      [x - reach, 0, z + offset, x + reach, 0, z + offset],
    ];
    for (const ends of lines.map((line) => project(line, 3, eye))) {
      context.moveTo(ends[0], ends[1]);
      context.lineTo(ends[3], ends[4]);
    }
  }
  context.strokeStyle = colour("line");
  context.stroke();
}
