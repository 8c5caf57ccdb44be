// The pages of trace and compare, which analyze captures: recordings of supply current or power.
// `profile` is one inference's averaged waveform, and `outline` the entire capture's min/max
// envelope. A burst (`hot`) is an interval whose peak-to-average power ratio (PAPR) reaches
// `gamma`.

// Each metric is [label, JSON key, unit].
const listSummaryMetrics = (unit) => [
  ["Latency", "latency_s", "s"],
  ["Peak", "peak", unit],
  ["Mean power", "power_w", "W"],
  ["PAPR", "papr", ""],
  ["Energy", "energy_j", "J"],
];

const formatMargin = (inference, key) =>
  isNumber(inference.ci95[key]) &&
  `± ${formatQuantity(inference.ci95[key] / inference[key], "%", 0.01)}`;

function createInferenceSection(trace) {
  const { inference, supply, unit, alignment } = trace;
  const createSupplyTile = (label, key) => [
    label,
    formatQuantity(supply[key], "V"),
    supply.origin[key],
  ];
  return createSection(
    `One inference, averaged over ${inference.folded} of ${inference.count}`,
    createTiles(
      ...listSummaryMetrics(unit).map(([label, key, metricUnit]) => [
        label,
        formatQuantity(inference[key], metricUnit),
        "measured",
        formatMargin(inference, key),
      ]),
      createSupplyTile("Max droop", "droop_v"),
      createSupplyTile("Margin to throttling", "margin_v"),
    ),
    createChart(
      createTimeAxis(inference.latency_s),
      createProfilePanels(convertTrace(trace), {
        name: "Inference",
        colour: "c0",
        gamma: inference.gamma,
        isPapr: true,
      }),
    ),
    createNote(`${describePeakMethod(trace)} Margins are 95% confidence intervals.`),
    alignment &&
      createNote(
        `Layer times are ${trace.layers[0]?.origin.start_s} (${alignment.format}), and ` +
          `aligned with a confidence of ${formatQuantity(alignment.confidence, "%")}.`,
      ),
  );
}

const describePopulation = ({ kind, is_selected }, index) =>
  `${index + 1} ${kind}${is_selected ? " (averaged)" : ""}`;

function createPopulationTrack(population, index, spans) {
  const text = `${describePopulation(population, index)}: ${formatInteger(population.count)}`;
  const items = spans.map(([start, end]) => ({ start, end, text }));
  return createTrack(`${index + 1} ${population.kind}`, items, getColourClass(index));
}

function createOverviewSection(trace) {
  const { outline, unit } = trace;
  const formatValue = (value) => formatQuantity(value, unit, trace.peak);
  const marks = [
    createWaveformMark(outline, {
      formatValue,
      label: "lowest to highest sample",
      classes: "c0 measured",
    }),
    createLevelMark(trace.mean, { label: `mean ${formatValue(trace.mean)}`, classes: "ink" }),
  ];
  const peakText = `${formatValue(trace.peak)} at ${formatQuantity(trace.peak_at_s, "s")}`;
  const title = `${trace.column ?? SIGNAL_NAMES[unit]}: highest sample ${peakText}`;
  return createSection(
    "The entire capture, idle included",
    createChart(createTimeAxis(outline.high.length * outline.step_s), [
      { title, origin: "measured", y: { label: SIGNAL_NAMES[unit], unit, from: 0 }, marks },
      ...trace.populations.map((item, i) => createPopulationTrack(item, i, trace.population_spans[i])),
    ]),
    createNote(
      `${formatInteger(trace.samples)} samples at ${formatQuantity(trace.rate_hz, "Hz")}, read as ${trace.format}. ` +
        `Each step of ${formatQuantity(outline.step_s, "s")} keeps its lowest and highest sample.`,
    ),
  );
}

views.trace = (trace) => [
  trace.inference && createInferenceSection(trace),
  trace.outline && createOverviewSection(trace),
  trace.populations.length > 1 &&
    createSection(
      "Populations of activity, idle included",
      createResultTable(
        trace.populations.map((item, i) => ({
          ...item,
          name: describePopulation(item, i),
          duration: `${formatQuantity(item.duration_s, "s")} each`,
        })),
        ["Population", "name"],
        ["Count", "count", null],
        ["Duration", "duration"],
        ["Mean", "mean", trace.unit],
        ["First at", "start_s", "s"],
      ),
    ),
  trace.inference?.hot.length &&
    createSection(
      "Bursts",
      createResultTable(
        trace.inference.hot,
        ["Start", "start_s", "s"],
        ["End", "end_s", "s"],
        ["Peak", "peak", trace.unit],
        ["PAPR", "papr", ""],
      ),
    ),
  trace.layers.length &&
    createSection(
      "Layers, highest mean first",
      createResultTable(
        [...trace.layers].sort((a, b) => b.mean - a.mean),
        ["Layer", "name"],
        ["Start", "start_s", "s"],
        ["End", "end_s", "s"],
        ["Mean", "mean", trace.unit],
        ["Peak", "peak", trace.unit],
      ),
    ),
  trace.notes.length && createSection("Notes", trace.notes.map(createNote)),
];

views.compare = ({ captures, ratios }) => {
  const unit = captures[0].unit;
  const rows = captures.map((trace, i) => ({
    ...convertTrace(trace),
    margin_gained_v: ratios[i - 1]?.margin_gained_v,
  }));
  const formatRatioInterval = (ratio, key) =>
    formatRatio(ratio[key]) +
    (isNumber(ratio.ci95[key]) ? ` ± ${(100 * ratio.ci95[key]).toFixed(1)}` : "");
  const createColumn = ([title, key, metricUnit]) =>
    createMetricColumn(rows, title, key, metricUnit, (row, i) => [
      createRemark(
        i ? formatRatioInterval(ratios[i - 1], key.split("_")[0]) : formatMargin(row, key),
      ),
      createBar(row[key] / findMax(rows.map((other) => other[key])), getColourClass(i)),
    ]);
  const gainColumn = createMetricColumn(rows, "Margin gained", "margin_gained_v", "V");
  const axis = createTimeAxis(findMax(rows.map((row) => row.latency_s)));
  const createCurveMark = (row, i) =>
    createWaveformMark(row.profile, {
      label: row.path,
      classes: `${getColourClass(i)} measured`,
      formatValue: (value) => `${row.path}: ${formatQuantity(value, unit, row.peak)}`,
    });
  const top = findMax(rows.map((row) => row.papr));
  return [
    createSection(
      "Captures compared",
      createTable(
        rows,
        createTextColumn(rows, "Capture", "path"),
        ...listSummaryMetrics(unit).map(createColumn),
        gainColumn && { ...gainColumn, origin: "estimated" },
      ),
      createNote(
        "Changes are relative to the first capture, and margins are 95% confidence intervals. " +
          describePeakMethod(captures[0]),
      ),
    ),
    createSection(
      "One inference of each",
      createChart(axis, {
        title: "Averaged inference",
        origin: "measured",
        height: 220,
        y: { label: SIGNAL_NAMES[unit], unit, from: 0 },
        marks: rows.map(createCurveMark),
      }),
    ),
    createSection(
      "PAPR over time",
      createChart(
        axis,
        rows.flatMap((row, i) =>
          createProfilePanels(
            { ...row, p10: null },
            { name: row.path, colour: getColourClass(i), gamma: row.gamma, top, isPapr: true },
          ),
        ),
      ),
    ),
    captures.map((trace) => trace.notes.map((text) => createNote(`${trace.path}: ${text}`))),
  ];
};
