// The map of all images, drawn by regl-scatterplot, under thumbnails and the names of regions.
// Of the points in view it draws a sample, which is taken anew whenever the view comes to rest.
const MOST_DRAWN = 20000;
const CELL = 62; // pixels for each thumbnail
const PICTURES_FROM_ZOOM = 2;
const MOST_NAMES = 30;
const HIDDEN = 255;

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".atlas");
  const set = unpack(data);
  if (root.atlas?.layout !== set.layout) {
    root.atlas?.close();
    try {
      root.atlas = new Atlas(root, set.layout);
    } catch {
      root.textContent = "The map needs WebGL, which this browser has turned off.";
      return;
    }
  }
  root.atlas.onLasso = (polygon) => setTriggerValue("lasso", polygon);
  root.atlas.show(set);
  return () => root.atlas.close();
}

function unpack(data) {
  const { buffer } = new Uint8Array(data).slice();
  const [count] = new Uint32Array(buffer, 0, 1);
  const settings = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4 + 5 * count)));
  const places = Float32Array.from(new Int16Array(buffer, 4, 2 * count), (value) => value / 32767);
  return { ...settings, count, places, colours: new Uint8Array(buffer, 4 + 4 * count, count) };
}

// As much of a D3 scale as the library uses. It keeps the domain in step with the view.
function linearScale() {
  const state = { domain: [-1, 1], range: [0, 1] };
  const scale = (value) => {
    const [[from, to], [start, end]] = [state.domain, state.range];
    return start + ((value - from) / (to - from)) * (end - start);
  };
  for (const key in state) scale[key] = (value) => (value ? ((state[key] = value), scale) : state[key]);
  return scale;
}

class Atlas {
  constructor(root, layout) {
    Object.assign(this, { root, layout, x: linearScale(), y: linearScale(), pictures: new Map(), marks: [] });
    Object.assign(this, { sample: [], selected: new Set() });
    this.over = root.querySelector(".over");
    this.plot = reglScatterplot.default({
      canvas: root.querySelector("canvas"),
      xScale: this.x,
      yScale: this.y,
      aspectRatio: Math.max(root.clientWidth / root.clientHeight, 1),
      colorBy: "valueA",
      opacityInactiveMax: 0.25,
      pointScaleMode: "constant",
      pointSizeSelected: 0,
      lassoMinDelay: 0,
      deselectOnEscape: false,
      actionKeyMap: { lasso: "shift" },
    });
    this.plot.subscribe("view", () => this.moved());
    // The library knows a point by its place in the sample, which changes.
    this.plot.subscribe("select", ({ points }) => (this.selected = new Set(points.map((n) => this.sample[n]))));
    this.plot.subscribe("deselect", () => this.selected.clear());
    this.plot.subscribe("lassoEnd", ({ coordinates }) => {
      this.setLasso(false);
      if (coordinates.length > 2) this.onLasso(coordinates);
    });
    this.lasso = root.querySelector("[data-lasso]");
    this.lasso.onclick = () => this.setLasso(this.lasso.ariaPressed !== "true");
    root.querySelector("[data-reset]").onclick = () => this.plot.zoomToOrigin();
    this.listening = new AbortController();
    window.addEventListener("hcep-pictures", ({ detail }) => this.received(detail), { signal: this.listening.signal });
  }

  close() {
    if (this.listening.signal.aborted) return;
    this.listening.abort();
    clearTimeout(this.timer);
    this.plot.destroy();
    this.layout = null;
  }

  setLasso(isOn) {
    this.lasso.ariaPressed = String(isOn);
    this.plot.set({ mouseMode: isOn ? "lasso" : "panZoom" });
  }

  show(set) {
    this.set = set;
    this.plot.set({ pointColor: set.palette });
    this.moved();
  }

  moved() {
    for (const [element, x, y] of this.marks) element.style.translate = `${this.x(x)}px ${this.y(y)}px`;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.rest(), 200);
  }

  async rest() {
    if (this.isDrawing) return this.moved();
    const { places, colours } = this.set;
    const rows = this.rowsAround();
    if (String(rows) !== String(this.sample) || this.set !== this.drawnSet) {
      [this.sample, this.drawnSet, this.isDrawing] = [rows, this.set, true];
      this.plot.deselect({ preventEvent: true });
      this.plot.set({ pointSize: rows.length > 5000 ? 3 : 6 });
      const columns = { x: rows.map((n) => places[2 * n]), y: rows.map((n) => places[2 * n + 1]) };
      const drawing = this.plot.draw({ ...columns, valueA: rows.map((n) => colours[n]) }, { zDataType: "categorical" });
      await drawing.finally(() => (this.isDrawing = false));
      const selected = rows.flatMap((row, n) => (this.selected.has(row) ? [n] : []));
      if (selected.length) this.plot.select(selected, { preventEvent: true });
    }
    this.marks = [...this.thumbnails(rows), ...this.names()];
    this.over.replaceChildren(...this.marks.map(([element]) => element));
    for (const [element, x, y] of this.marks) element.style.translate = `${this.x(x)}px ${this.y(y)}px`;
    this.root.dataset.drawn = rows.length;
  }

  // The rows in view or near it, in an order that is scrambled but always the same.
  rowsAround() {
    const { count, places, colours } = this.set;
    const [[left, right], [bottom, top]] = [this.x, this.y].map((scale) => {
      const [from, to] = scale.domain();
      return [from - (to - from) / 2, to + (to - from) / 2];
    });
    const rows = [];
    const prime = count % 104729 ? 104729 : 1;
    for (let n = 0, row = 0; n < count && rows.length < MOST_DRAWN; n++, row = (row + prime) % count) {
      const [x, y] = [places[2 * row], places[2 * row + 1]];
      if (x >= left && x <= right && y >= bottom && y <= top && colours[row] !== HIDDEN) rows.push(row);
    }
    return rows;
  }

  isInView(left, top, margin = 0) {
    const { clientWidth: width, clientHeight: height } = this.root;
    return left > margin && left < width - margin && top > 10 && top < height - 10;
  }

  thumbnails(rows) {
    const { places, colours, palette, count } = this.set;
    const [bottom, top] = this.y.domain();
    if (2 / (top - bottom) < PICTURES_FROM_ZOOM && count > 100) return [];
    const chosen = [];
    for (const row of rows) {
      const [x, y] = [this.x(places[2 * row]), this.y(places[2 * row + 1])];
      const isFree = !chosen.some((other) => Math.abs(other.x - x) < CELL && Math.abs(other.y - y) < CELL);
      if (isFree && this.isInView(x, y)) chosen.push({ row, x, y });
    }
    const missing = chosen.map(({ row }) => row).filter((row) => !this.pictures.has(row));
    if (missing.length) window.hcepAskForPictures?.(missing);
    return chosen
      .filter(({ row }) => this.pictures.get(row)?.src)
      .map(({ row }) => {
        const image = Object.assign(new Image(), this.pictures.get(row));
        image.style.borderColor = palette[colours[row]];
        return [image, places[2 * row], places[2 * row + 1]];
      });
  }

  received(pictures) {
    if (this.pictures.size > 5000) this.pictures.clear();
    for (const [row, src, alt] of pictures) this.pictures.set(row, { src, alt });
    this.moved();
  }

  // A region that fills much of the view gives way to the finer ones in it.
  names() {
    const placed = [];
    for (const { name, x, y, radius, has_finer } of this.set.regions) {
      const [left, top, half] = [this.x(x), this.y(y), 4 * Math.min(name.length, 30) + 16];
      const isTooLarge = has_finer && this.y(0) - this.y(radius) > this.root.clientHeight / 4;
      const overlaps = (other) => Math.abs(other.left - left) < other.half + half && Math.abs(other.top - top) < 34;
      const isFree = !placed.some(overlaps);
      if (!isTooLarge && isFree && this.isInView(left, top, half) && placed.length < MOST_NAMES) {
        const element = Object.assign(document.createElement("span"), { textContent: name });
        element.classList.toggle("broad", has_finer);
        placed.push({ left, top, half, mark: [element, x, y] });
      }
    }
    return placed.map(({ mark }) => mark);
  }
}
