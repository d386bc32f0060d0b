// Talking to `phspd review`.

const KEPT_FRAMES = 24;

export async function ask(route, posted) {
  const options = posted && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(posted),
  };
  const response = await fetch(route, options).catch(() => {
    throw new Error(
      "phspd review does not answer. Start it again, and open the address that it prints.",
    );
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export function unpack(base64, Type) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Type(bytes.buffer);
}

/** One take's frames, decoded and ready to draw. The most recently used are kept. */
export class Frames {
  #kept = new Map();

  constructor(takeNumber) {
    this.takeNumber = takeNumber;
  }

  get(frame, overlay) {
    const route = `takes/${this.takeNumber}/frames/${frame}${overlay ? "" : "/bare"}`;
    const loading = this.#kept.get(route) ?? ask(route).then(decodeFrame);
    loading.catch(() => this.#kept.delete(route));
    this.#kept.delete(route);
    this.#kept.set(route, loading);
    if (this.#kept.size > KEPT_FRAMES) this.#kept.delete(this.#kept.keys().next().value);
    return loading;
  }
}

async function decodeFrame({ views, normalMap, centre, vertices, normals, points }) {
  return {
    pictures: await Promise.all([...views, normalMap].map(decodePicture)),
    centre,
    vertices: unpack(vertices, Float32Array),
    normals: unpack(normals, Int8Array),
    points: unpack(points, Float32Array),
  };
}

async function decodePicture({ jpeg, missing, detail }) {
  const bitmap = jpeg && (await createImageBitmap(new Blob([unpack(jpeg, Uint8Array)])));
  return { bitmap, missing, detail };
}
