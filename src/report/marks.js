// Marks: the series that a chart panel draws. A mark has these properties:
//   draw(view)                     returns its SVG for the visible range
//   describe(position, tolerance)  optional: returns tooltip lines for an x position
//   values                         optional: y values that the axis must include
//   label, symbol, classes         its legend text, legend symbol and CSS classes
// A view has x() and y(), which map values to pixels, the visible x range `from` to `to`, and the
// pixel rows `top` and `bottom`.
// An envelope is {step_s, high[], low[]}: the maximum and minimum of a signal in each time step.
// `low` is absent if it equals `high`.

const formatPoints = (vertices) =>
  vertices.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join("L");
const createPolyline = (vertices) =>
  svg("path", { class: "line", d: `M${formatPoints(vertices)}h.01` });
const createPolygon = (className, upper, lower) =>
  svg("path", { class: className, d: `M${formatPoints([...upper, ...[...lower].reverse()])}Z` });

// Returns [min, max] of the envelope's steps in [first, end).
function findExtremes({ high, low = high }, first, end) {
  return [
    findMin(low.slice(Math.max(first, 0), end)),
    findMax(high.slice(Math.max(first, 0), end)),
  ];
}

// Converts the visible part of `envelope` to gap-free segments {upper, lower} in pixels. Steps that
// share a pixel are reduced to their minimum and maximum, so every zoom level shows each peak.
function decimateEnvelope(envelope, view, scale) {
  const { step_s, high } = envelope;
  const stepWidth = view.x(step_s) - view.x(0);
  const stepsPerPixel = Math.max(1, Math.floor(1 / stepWidth));
  const end = Math.min(high.length, Math.ceil(view.to / step_s) + stepsPerPixel);
  const segments = [];
  let segment = null;
  for (
    let i = Math.max(0, Math.floor(view.from / step_s / stepsPerPixel - 1) * stepsPerPixel);
    i < end;
    i += stepsPerPixel
  ) {
    const [bottom, top] = findExtremes(envelope, i, i + stepsPerPixel);
    if (!isNumber(top)) {
      segment = null;
      continue;
    }
    if (!segment) segments.push((segment = { upper: [], lower: [] }));
    for (const position of stepWidth > 4 ? [i, i + 1] : [i + stepsPerPixel / 2]) {
      segment.upper.push([view.x(position * step_s), view.y(top * scale)]);
      segment.lower.push([view.x(position * step_s), view.y(bottom * scale)]);
    }
  }
  return segments;
}

// Draws `envelope` multiplied by `scale`. `formatValue` formats an unscaled value for the tooltip.
function createWaveformMark(envelope, { scale = 1, isFilled, formatValue, ...style }) {
  const draw = (view) =>
    decimateEnvelope(envelope, view, scale).map(({ upper, lower }) => [
      isFilled &&
        createPolygon("under", lower, [
          [lower[0][0], view.bottom],
          [lower.at(-1)[0], view.bottom],
        ]),
      createPolygon("range", upper, lower),
      createPolyline(upper),
    ]);
  const describe = (position, tolerance) => {
    const [first, last] = [position - tolerance, position + tolerance].map((time) =>
      Math.floor(time / envelope.step_s),
    );
    const [low, high] = findExtremes(envelope, first, Math.max(last + 1, 0));
    if (!isNumber(high)) return [];
    return [
      envelope.low && formatValue(low) !== formatValue(high)
        ? `${formatValue(low)} to ${formatValue(high)}`
        : formatValue(high),
    ];
  };
  const values = findExtremes(envelope, 0, Infinity).map((value) => value * scale);
  return { ...style, symbol: "line", draw, describe, values };
}

// Fills the area between the envelopes `lower` and `upper`.
function createBandMark(lower, upper, { scale = 1, ...style }) {
  const envelope = { ...upper, low: lower.low ?? lower.high };
  const draw = (view) =>
    decimateEnvelope(envelope, view, scale).map((segment) =>
      createPolygon("range", segment.upper, segment.lower),
    );
  return { ...style, symbol: "range", draw, values: [findMax(upper.high) * scale] };
}

// A horizontal line at `value`.
function createLevelMark(value, style) {
  const draw = (view) =>
    createPolyline([view.from, view.to].map((x) => [view.x(x), view.y(value)]));
  return { ...style, symbol: "line", draw, values: [value] };
}

const filterVisible = (items, view) =>
  items.filter((item) => item.end >= view.from && item.start <= view.to);

// Returns the `text` of the first items {start, end, text} that contain `position`, or else of
// those within `tolerance` of it.
function describeItems(items, position, tolerance) {
  const MAX_TEXT_COUNT = 4;
  const containingItems = items.filter((item) => item.start <= position && position < item.end);
  const matches = containingItems.length
    ? containingItems
    : filterVisible(items, { from: position - tolerance, to: position + tolerance });
  const texts = matches.slice(0, MAX_TEXT_COUNT).map((item) => item.text);
  return matches.length > MAX_TEXT_COUNT
    ? [...texts, `and ${matches.length - MAX_TEXT_COUNT} more`]
    : texts;
}

function getItemRect(item, view, y, height, className) {
  const x = view.x(Math.max(item.start, view.from));
  const width = Math.max(1, view.x(Math.min(item.end, view.to)) - x);
  return { class: className, x, y, width, height };
}

// Shades each interval {start, end, text} over the panel's full height.
function createIntervalMark(items, style) {
  const draw = (view) =>
    filterVisible(items, view).map((item) =>
      svg("rect", getItemRect(item, view, view.top, view.bottom - view.top, "range")),
    );
  return (
    items.length && {
      ...style,
      symbol: "range",
      draw,
      describe: (position, tolerance) => describeItems(items, position, tolerance),
    }
  );
}

// Draws points {x, y, text}. If all have `low` and `high`, also draws that confidence band.
function createPointsMark(allPoints, { isJoined, hasDots, ...style }) {
  const points = allPoints.filter(({ x, y }) => isNumber(x) && isNumber(y));
  const draw = (view) => {
    const toPixels = (key) => points.map((point) => [view.x(point.x), view.y(point[key])]);
    return [
      points.every(({ low }) => isNumber(low)) &&
        createPolygon("range", toPixels("high"), toPixels("low")),
      isJoined && createPolyline(toPixels("y")),
      hasDots &&
        toPixels("y").map(([cx, cy]) =>
          svg("circle", { class: "dot", cx, cy, r: isJoined ? 2.5 : 4 }),
        ),
    ];
  };
  const describe = (position, tolerance) => {
    const minDistance = findMin(points.map(({ x }) => Math.abs(x - position)));
    const items = points
      .filter(({ text }) => text)
      .map(({ x, text }) => ({ start: x, end: x, text }));
    return minDistance <= 10 * tolerance
      ? describeItems(items, position, minDistance + tolerance / 2)
      : [];
  };
  const values = points.flatMap(({ y, low, high }) => [y, low, high]);
  return points.length && { ...style, symbol: isJoined ? "line" : "dot", draw, describe, values };
}

// Draws events {position, text} as diamonds on vertical lines. With more than MAX_LINE_COUNT in
// view the lines are omitted, since they would hide the series.
function createEventMark(events, style) {
  const MAX_LINE_COUNT = 8;
  const items = events
    .filter(({ position }) => isNumber(position))
    .map(({ position, text }) => ({ start: position, end: position, text }));
  const draw = (view) => {
    const positions = filterVisible(items, view).map(({ start }) => view.x(start));
    const hasLines = positions.length <= MAX_LINE_COUNT;
    const radius = hasLines ? 5 : 2;
    return positions.map((x) => [
      hasLines &&
        createPolyline([
          [x, view.top],
          [x, view.bottom],
        ]),
      svg("path", { class: "pin", d: `M${x},${view.top}l${radius},6l-${radius},6l-${radius},-6Z` }),
    ]);
  };
  return (
    items.length && {
      ...style,
      symbol: "pin",
      draw,
      describe: (position, tolerance) => describeItems(items, position, 3 * tolerance),
    }
  );
}

// A Gantt-style panel of items {start, end, text}, optionally with {name, classes, fillFraction}.
// Overlapping items go into separate rows. `fillFraction` sets the opacity.
function createTrack(title, items, classes) {
  const [ROW_HEIGHT, MAX_HEIGHT, CHARACTER_WIDTH] = [18, 72, 6.6];
  const rowEnds = [];
  const packedItems = [...items]
    .sort((a, b) => a.start - b.start)
    .map((item, index) => {
      const overlapTolerance = (item.end - item.start) / 100;
      const freeRow = rowEnds.findIndex((end) => end <= item.start + overlapTolerance);
      const row = freeRow < 0 ? rowEnds.length : freeRow;
      rowEnds[row] = item.end;
      return {
        ...item,
        row,
        classes: `${item.classes ?? ""} ${index % 2 && !item.fillFraction ? "odd" : ""}`,
      };
    });
  const height = clamp(rowEnds.length * ROW_HEIGHT, ROW_HEIGHT, MAX_HEIGHT);
  const pitch = height / rowEnds.length;
  const drawItem = (item, view) => {
    const rect = getItemRect(
      item,
      view,
      view.top + item.row * pitch,
      Math.max(1, 0.9 * pitch),
      "span",
    );
    const [name, maxLength] = [
      [...escapeControls(item.name ?? "")],
      Math.floor((rect.width - 8) / CHARACTER_WIDTH),
    ];
    const label =
      name.length <= maxLength
        ? name.join("")
        : maxLength > 8 && `…${name.slice(1 - maxLength).join("")}`;
    return svg(
      "g",
      { class: item.classes, opacity: clamp(item.fillFraction ?? 1, 0.15, 1) },
      svg("rect", rect),
      label && pitch >= 14 && svg("text", { x: rect.x + 4, y: rect.y + rect.height / 2 }, label),
    );
  };
  const draw = (view) => filterVisible(packedItems, view).map((item) => drawItem(item, view));
  const describe = (position, tolerance) => describeItems(packedItems, position, tolerance);
  return (
    items.length && {
      title,
      height,
      isTrack: true,
      hasManyRows: rowEnds.length > 2,
      marks: [{ classes, draw, describe }],
    }
  );
}
