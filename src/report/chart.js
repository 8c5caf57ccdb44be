// A chart: vertically stacked panels that share an x axis, zoom, pan and tooltip.
// An axis is {label, unit, from, to}. A panel is {title, origin, height, y, marks}, or a track from
// createTrack. Its y range covers its marks' values, and y.from and y.to if they are set.

const MARGIN = { left: 84, right: 14, title: 24, gap: 5, axis: 42 };
const MAX_ZOOM = 1e5;

// Returns about `count` ticks at round values, and the axis caption with its unit.
function computeTicks({ label, unit = "" }, from, to, count) {
  const [scale, symbol] = selectScale(Math.max(Math.abs(from), Math.abs(to)), unit);
  const rawStep = (to - from) / scale / count;
  const magnitude = 10 ** Math.floor(Math.log10(rawStep));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude * 1.3 >= rawStep);
  const ticks = [];
  for (let i = Math.ceil(from / scale / step); i * step * scale <= to; i++)
    ticks.push({ value: i * step * scale, text: (i * step || 0).toFixed(countDecimals(step)) });
  return { ticks, caption: symbol ? `${label} (${symbol})` : label };
}

function computeYRange({ y, marks }) {
  const values = [y.from, y.to, ...marks.flatMap((mark) => mark.values ?? [])];
  const [low, high] = [findMin(values), findMax(values)];
  if (!isNumber(high)) return [0, 1];
  const padding = 0.08 * (high - low || Math.abs(high) || 1);
  return [low === y.from ? low : low - padding, high + padding];
}

function drawYAxis(panel, view, left, right) {
  const { ticks, caption } = computeTicks(panel.y, ...panel.range, panel.height / 40);
  const middle = (view.top + view.bottom) / 2;
  return svg(
    "g",
    { class: "axis y" },
    ticks.map(({ value, text }) => [
      svg("path", { d: `M${left},${view.y(value)}H${right}` }),
      svg("text", { x: left - 6, y: view.y(value) }, text),
    ]),
    svg("text", { class: "caption", transform: `translate(24,${middle}) rotate(-90)` }, caption),
  );
}

function drawPanel(panel, xView, left, right) {
  const [top, bottom] = [panel.top, panel.top + panel.height];
  const [low, high] = panel.range ?? [];
  const view = {
    ...xView,
    top,
    bottom,
    y: (value) => bottom - (panel.height * (value - low)) / (high - low),
  };
  const frame = { x: left, y: top, width: right - left, height: panel.height };
  const title = escapeControls(panel.title ?? "");
  return svg(
    "g",
    { class: "panel" },
    svg("rect", { class: "frame", ...frame }),
    panel.isTrack
      ? svg("text", { class: "name", x: left - 6, y: (top + bottom) / 2 }, title)
      : [
          svg(
            "text",
            { class: "title", x: left, y: top - 7 },
            title,
            svg("tspan", { dx: 8 }, panel.origin),
          ),
          drawYAxis(panel, view, left, right),
        ],
    // The nested <svg> clips the marks to the frame.
    svg(
      "svg",
      { ...frame, viewBox: Object.values(frame).join(" ") },
      panel.marks.map(
        (mark) => !mark.isHidden && svg("g", { class: mark.classes }, mark.draw(view)),
      ),
    ),
  );
}

function drawXAxis(axis, view, left, right, bottom) {
  const { ticks, caption } = computeTicks(axis, view.from, view.to, (right - left) / 90);
  return svg(
    "g",
    { class: "axis x" },
    ticks.map(({ value, text }) => [
      svg("path", { d: `M${view.x(value)},${bottom}v5` }),
      svg("text", { x: view.x(value), y: bottom + 14 }, text),
    ]),
    svg("text", { class: "caption", x: (left + right) / 2, y: bottom + 32 }, caption),
  );
}

const SWATCHES = {
  line: () =>
    createPolyline([
      [1, 6],
      [25, 6],
    ]),
  range: () => svg("rect", { class: "range", width: 26, height: 12 }),
  span: () => svg("rect", { class: "span", width: 26, height: 12 }),
  pin: () => svg("path", { class: "pin", d: "M13,0l5,6l-5,6l-5,-6Z" }),
  dot: () => svg("circle", { class: "dot", cx: 13, cy: 6, r: 4 }),
};

const createSwatch = ({ symbol = "span", classes }) =>
  svg("svg", { class: classes, width: 26, height: 12 }, SWATCHES[symbol]());

// Clicking an entry toggles the visibility of the marks with that label.
function createLegend(marks, redraw) {
  const createEntry = (label) => {
    const labelledMarks = marks.filter((mark) => mark.label === label);
    const button = html(
      "button",
      { "aria-pressed": true },
      createSwatch(labelledMarks[0]),
      escapeControls(label),
    );
    button.onclick = () => {
      for (const mark of labelledMarks) mark.isHidden = !mark.isHidden;
      button.setAttribute("aria-pressed", !labelledMarks[0].isHidden);
      redraw();
    };
    return html("li", {}, button);
  };
  return html(
    "ul",
    {},
    [...new Set(marks.map((mark) => mark.label))].filter(Boolean).map(createEntry),
  );
}

class Chart {
  constructor(axis, panels) {
    this.axis = axis;
    this.bottom = 0;
    this.panels = panels.filter(Boolean).map((spec) => {
      const panel = { height: 150, ...spec, marks: spec.marks.flat().filter(Boolean) };
      panel.top = this.bottom + (panel.isTrack ? MARGIN.gap : MARGIN.title + 2 * MARGIN.gap);
      panel.range = panel.y && computeYRange(panel);
      this.bottom = panel.top + panel.height;
      return panel;
    });
    const label = `Chart of ${this.panels.map((panel) => panel.title).join("; ")}`;
    this.drawing = svg("g", {});
    this.cursor = svg("path", { class: "cursor" });
    this.plot = svg(
      "svg",
      {
        class: "plot",
        height: this.bottom + MARGIN.axis,
        tabindex: 0,
        role: "img",
        "aria-label": label,
      },
      this.drawing,
      this.cursor,
    );
    this.tooltip = html("div", { class: "tip", hidden: "" });
    const legend = createLegend(
      this.panels.flatMap((panel) => panel.marks),
      () => this.draw(),
    );
    this.element = html(
      "figure",
      {},
      html("figcaption", {}, legend, this.createZoomButtons()),
      this.plot,
      this.tooltip,
    );
    [this.from, this.to] = [axis.from, axis.to];
    this.addListeners();
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  get right() {
    return Math.max(this.plot.clientWidth - MARGIN.right, MARGIN.left + 1);
  }

  get unitsPerPixel() {
    return (this.to - this.from) / (this.right - MARGIN.left);
  }

  draw() {
    const { from, to, unitsPerPixel, right } = this;
    const view = { from, to, x: (value) => MARGIN.left + (value - from) / unitsPerPixel };
    this.drawing.replaceChildren(
      ...this.panels.map((panel) => drawPanel(panel, view, MARGIN.left, right)),
      drawXAxis(this.axis, view, MARGIN.left, right, this.bottom),
    );
  }

  // Sets the visible x range, clamped to the axis. Returns whether it changed.
  setViewport(from, width) {
    from = clamp(from, this.axis.from, this.axis.to - width);
    if (Math.abs(from - this.from) + Math.abs(from + width - this.to) < this.unitsPerPixel / 100)
      return false;
    [this.from, this.to] = [from, from + width];
    this.draw();
    return true;
  }

  zoom(factor, position = (this.from + this.to) / 2) {
    const [fullWidth, oldWidth] = [this.axis.to - this.axis.from, this.to - this.from];
    const width = clamp(oldWidth / factor, fullWidth / MAX_ZOOM, fullWidth);
    return this.setViewport(position - ((position - this.from) * width) / oldWidth, width);
  }

  pan(pixels) {
    return this.setViewport(this.from + pixels * this.unitsPerPixel, this.to - this.from);
  }

  createZoomButtons() {
    const createButton = (text, title, factor) => {
      const element = html("button", { title, "aria-label": title }, text);
      element.onclick = () => this.zoom(factor);
      return element;
    };
    return html(
      "nav",
      {},
      createButton("+", "Zoom in", 2),
      createButton("−", "Zoom out", 0.5),
      createButton("All", "Show all", 0),
    );
  }

  locatePointer(event) {
    const bounds = this.plot.getBoundingClientRect();
    const x = event.clientX - bounds.left;
    return {
      x,
      y: event.clientY - bounds.top,
      position: this.from + (x - MARGIN.left) * this.unitsPerPixel,
    };
  }

  updateTooltip(event) {
    const { x, y, position } = this.locatePointer(event);
    this.tooltip.hidden = event.type === "pointerleave" || x < MARGIN.left || x > this.right;
    this.cursor.setAttribute(
      "d",
      this.tooltip.hidden ? "" : `M${x},${this.panels[0].top}V${this.bottom}`,
    );
    if (this.tooltip.hidden) return;
    const [scale, symbol] = selectScale(
      Math.max(Math.abs(this.from), Math.abs(this.to)),
      this.axis.unit,
    );
    // A track with many rows would flood the tooltip, so it is included only under the pointer.
    const isInTooltip = ({ hasManyRows, top, height }) =>
      !hasManyRows || (y >= top - 1 && y <= top + height);
    const lines = this.panels
      .filter(isInTooltip)
      .flatMap((panel) => panel.marks)
      .flatMap((mark) =>
        (mark.describe?.(position, 2 * this.unitsPerPixel) ?? []).map((text) =>
          html("p", {}, createSwatch(mark), escapeControls(text)),
        ),
      );
    const heading = `${(position / scale).toFixed(countDecimals(this.unitsPerPixel / scale))} ${symbol}`;
    this.tooltip.replaceChildren(html("b", {}, heading), ...lines);
    const tooltipX = x > this.right / 2 ? x - 14 - this.tooltip.offsetWidth : x + 14;
    const tooltipY = this.element.offsetHeight - this.plot.clientHeight + y + 14;
    const maxTooltipY = this.element.offsetHeight - this.tooltip.offsetHeight;
    this.tooltip.style.translate = `${Math.max(tooltipX, 0)}px ${Math.min(tooltipY, maxTooltipY)}px`;
  }

  addListeners() {
    const plot = this.plot;
    let lastScrollTime = -Infinity;
    addEventListener("scroll", (event) => (lastScrollTime = event.timeStamp));
    plot.addEventListener(
      "wheel",
      (event) => {
        // While the page scrolls, do not capture the wheel as a chart passes under the pointer.
        if (event.timeStamp - lastScrollTime < 400) return;
        const pixelsPerDelta = event.deltaMode ? 30 : 1;
        const hasMoved =
          Math.abs(event.deltaX) > Math.abs(event.deltaY)
            ? this.pan(event.deltaX * pixelsPerDelta)
            : this.zoom(
                2 ** ((-event.deltaY * pixelsPerDelta) / 200),
                this.locatePointer(event).position,
              );
        if (hasMoved || event.ctrlKey) event.preventDefault();
        this.updateTooltip(event);
      },
      { passive: false },
    );

    let dragX = null;
    plot.onpointerdown = (event) => {
      plot.setPointerCapture(event.pointerId);
      dragX = event.clientX;
      this.updateTooltip(event);
    };
    plot.onlostpointercapture = () => (dragX = null);
    plot.onpointermove = plot.onpointerleave = (event) => {
      if (dragX !== null) {
        this.pan(dragX - event.clientX);
        dragX = event.clientX;
      }
      this.updateTooltip(event);
    };
    plot.ondblclick = () => this.zoom(0);
    const keyActions = {
      "+": () => this.zoom(2),
      "-": () => this.zoom(0.5),
      0: () => this.zoom(0),
      ArrowLeft: () => this.pan(-80),
      ArrowRight: () => this.pan(80),
    };
    plot.onkeydown = (event) => {
      if (!event.ctrlKey && !event.metaKey && keyActions[event.key]?.()) event.preventDefault();
    };
  }
}

const createChart = (axis, ...panels) => new Chart(axis, panels.flat()).element;

// An axis that covers `values`, with padding at both ends.
function createPaddedAxis(label, unit, values) {
  const [low, high] = [findMin(values), findMax(values)];
  const padding = 0.04 * (high - low || Math.abs(high) || 1);
  return { label, unit, from: low - padding, to: high + padding };
}

const createTimeAxis = (to) => ({ label: "time", unit: "s", from: 0, to });
