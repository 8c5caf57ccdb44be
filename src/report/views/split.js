// The pages of scan and split. A schedule is the NPU compiler's output for one SoC, and a
// superlayer is an uninterrupted sequence of matrix-unit operations in it. Splitting inserts
// barriers: nodes that pause that unit to lower the peak current. The onset is the supply voltage
// below which the device throttles, and gamma is the peak-to-average ratio that defines a burst.

const formatSocTitle = (schedule) => `On ${schedule.soc_name} (compiler ${schedule.compiler})`;
const createDeviceNote = (schedule) =>
  createNote(`Estimates use the constants of ${schedule.device}. Ranges are their 95% intervals.`);

const formatChange = (before, after, unit) =>
  `${formatRatio(after / before)} from ${formatQuantity(before, unit)}`;
const formatOnsetChange = (beforeV) => isNumber(beforeV) && `from ${formatQuantity(beforeV, "V")}`;

// `before` may be absent.
function createScheduleTiles(schedule, before) {
  const createTile = (label, key, unit, scale = 1) => [
    label,
    formatQuantity(schedule[key] * scale, unit),
    schedule.origin[key],
    before && formatChange(before[key] * scale, schedule[key] * scale, unit),
    schedule.interval[key]?.map((limit) => formatQuantity(limit, unit, schedule[key])).join(" to "),
  ];
  return createTiles(
    createTile("Peak current", "peak_a", "A"),
    createTile("Latency", "latency_s", "s"),
    [
      "Throttles below",
      formatQuantity(schedule.onset_v, "V"),
      schedule.origin.onset_v,
      formatOnsetChange(before?.onset_v),
    ],
    createTile("DRAM traffic", "dram_bytes", "B"),
    createTile("Longest superlayer", "longest_gmac", "MAC", 1e9),
  );
}

function createNotices({ warnings, diagnostics }) {
  const createNotice = (kind, title) => (text) =>
    html("p", { class: `notice ${kind}` }, html("b", {}, `${title}: `), escapeControls(text));
  return [
    warnings.map(createNotice("warning", "Warning")),
    diagnostics.map(createNotice("diagnostic", "Diagnostic")),
  ];
}

const formatOperatingPoint = (peak, unit, latencyS) =>
  `${formatQuantity(peak, unit)} in ${formatQuantity(latencyS, "s")}`;

// Peak against latency: a curve for each NPU mode, with a point for each latency budget. `effect`
// may be absent. If its original was measured, the curves are scaled to that measurement.
function createTradeoffSection(tradeoffs, effect) {
  const [original] = tradeoffs;
  const unit = effect?.unit ?? "A";
  const peakFactor = effect ? effect.before_peak / original.peak_a : 1;
  const latencyFactor = effect ? effect.before_latency_s / original.latency_s : 1;
  const rows = tradeoffs.map((row) => ({
    ...row,
    peak: peakFactor * row.peak_a,
    bound: peakFactor * row.bound_a,
    latency_s: latencyFactor * row.latency_s,
  }));
  const modes = [...new Set(rows.map((row) => row.mode))];
  const curves = modes.map((mode) => rows.filter((row) => row.mode === mode));
  const toPoint = (row) => ({
    x: row.latency_s,
    y: row.peak,
    text:
      `${row.mode}, ${formatPlural(row.barrier_count, "barrier")}: ` +
      formatOperatingPoint(row.peak, unit, row.latency_s),
  });
  // The lower bound uses the full latency budget; the planned barriers may use less.
  const bounds = curves.map((curve) =>
    curve.map((row) => ({ x: curve[0].latency_s * (1 + row.latency_budget), y: row.bound })),
  );
  const outputModelPoint = effect && {
    x: effect.after_latency_s,
    y: effect.after_peak,
    text:
      `the written model, ${effect.origin.after_peak}: ` +
      formatOperatingPoint(effect.after_peak, unit, effect.after_latency_s),
  };
  const marks = [
    curves.map((curve, i) =>
      createPointsMark(curve.map(toPoint), {
        isJoined: true,
        hasDots: true,
        label: modes[i],
        classes: `${getColourClass(i + 2)} estimated`,
      }),
    ),
    bounds.map((bound) =>
      createPointsMark(bound, { isJoined: true, label: "bound", classes: "plain estimated bound" }),
    ),
    outputModelPoint &&
      createPointsMark([outputModelPoint], {
        hasDots: true,
        label: "written model",
        classes: "c1 written",
      }),
  ];
  const latencies = [...rows.map((row) => row.latency_s), ...bounds.flat().map(({ x }) => x)];
  const createModeColumn = (curve) => ({
    title: curve[0].mode,
    origin: "estimated",
    cell: (_, i) => [
      formatOperatingPoint(curve[i].peak, unit, curve[i].latency_s),
      createRemark(i > 0 && `bound ${formatQuantity(curve[i].bound, unit)}`),
    ],
  });
  return createSection(
    "Peak against latency",
    createChart(createPaddedAxis("latency", "s", [...latencies, outputModelPoint?.x]), {
      title: "Barriers in each NPU mode",
      origin: "estimated",
      height: 240,
      y: { label: `peak ${SIGNAL_NAMES[unit]}`, unit },
      marks,
    }),
    createTable(
      curves[0],
      { title: "Budget", cell: (row) => formatQuantity(row.latency_budget, "%", 1) },
      createMetricColumn(curves[0], "Barriers", "barrier_count", null),
      ...curves.map(createModeColumn),
    ),
    createNote(
      "Each curve starts at that mode with no barriers. Its barriers are planned but not compiled. " +
        "The bound is the lowest peak if the NPU could pause at any instant, with no overhead." +
        (effect?.origin.before_peak === "measured"
          ? " The curves are scaled to the original's measured peak and latency."
          : ""),
    ),
  );
}

views.scan = (result) => [
  createNotices(result),
  result.schedules.map((schedule, socIndex) => [
    createSection(
      formatSocTitle(schedule),
      createScheduleTiles(schedule),
      createChart(
        createTimeAxis(schedule.latency_s),
        createProfilePanels(convertSchedule(schedule), {
          name: "Model",
          colour: "c0",
          gamma: result.gamma,
        }),
      ),
      createDeviceNote(schedule),
    ),
    socIndex === 0 && createTradeoffSection(result.tradeoffs),
    schedule.superlayers.length &&
      createSection(
        "Superlayers, longest first",
        createResultTable(
          schedule.superlayers,
          ["First layer", "first"],
          ["Last layer", "last"],
          ["Work", "gmac", "GMAC"],
          ["DRAM", "dram_bytes", "B"],
          ["Start", "start_s", "s"],
          ["Peak", "peak_a", "A"],
        ),
      ),
    schedule.cpu_nodes.length &&
      createSection(
        "Nodes left on the CPU",
        createResultTable(schedule.cpu_nodes, ["Node", "name"], ["Operator", "op"]),
      ),
  ]),
];

function createEstimateSection({ before, after, barriers, gamma }, socIndex) {
  const [original, split] = [before[socIndex], after?.[socIndex]];
  return createSection(
    formatSocTitle(original),
    createScheduleTiles(split ?? original, split && original),
    createComparisonChart(convertSchedule(original), split && convertSchedule(split), {
      gamma,
      barriers: socIndex === 0 ? barriers : [],
      timeKeys: ["original_s", "at_s"],
    }),
    createDeviceNote(original),
  );
}

function createStrategySection(strategies) {
  const maxFraction = findMax([1, ...strategies.map((row) => row.peak_fraction)]);
  return createSection(
    "Strategies compared",
    createTable(
      strategies,
      createTextColumn(strategies, "Strategy", "strategy"),
      createMetricColumn(strategies, "Barriers", "barriers", null),
      createMetricColumn(strategies, "Latency", "latency_fraction", "%"),
      createMetricColumn(strategies, "Peak", "peak_fraction", "%"),
      {
        title: "",
        isText: true,
        cell: (row) => createBar(row.peak_fraction / maxFraction, "c1 estimated"),
      },
    ),
    createNote(
      "Peak and latency are fractions of the original's, predicted without compiling. " +
        "Random is the mean of three seeds.",
    ),
  );
}

function createEffectTiles(effect) {
  const createTile = (label, key, unit) => [
    label,
    formatQuantity(effect[`after_${key}`], unit),
    effect.origin[`after_${key}`],
    formatChange(effect[`before_${key}`], effect[`after_${key}`], unit),
  ];
  return createTiles(
    createTile(`Peak ${SIGNAL_NAMES[effect.unit]}`, "peak", effect.unit),
    createTile("Latency", "latency_s", "s"),
    [
      "Throttles below",
      formatQuantity(effect.after_onset_v, "V"),
      effect.origin.after_onset_v,
      formatOnsetChange(effect.before_onset_v),
    ],
  );
}

// The capture of the original model and, with --measure, that of the written model.
function createCaptureSection({ trace, measure, barriers, gamma, effect }) {
  const split = measure?.chosen_round && convertTrace(measure.rounds[measure.chosen_round].trace);
  return createSection(
    measure ? "On the device" : `From ${trace.path}`,
    effect && createEffectTiles(effect),
    createComparisonChart(convertTrace(trace), split, {
      gamma,
      barriers,
      timeKeys: ["captured_s"],
    }),
    createNote(describePeakMethod(trace)),
    trace.notes.map(createNote),
  );
}

function createRoundsSection({ rounds, chosen_round }, unit) {
  const rows = rounds.map((round, number) => ({
    ...round,
    number,
    count: round.barriers.length,
    outcome: number && number === chosen_round ? "chosen" : round.outcome.replaceAll("_", " "),
  }));
  return createSection(
    "Rounds",
    createResultTable(
      rows,
      ["Round", "number", null],
      ["Barriers", "count", null],
      ["Peak", "peak", unit],
      ["Latency", "latency_s", "s"],
      ["Added", "added_latency", "%"],
      ["Outcome", "outcome"],
    ),
  );
}

views.split = (result) => [
  createNotices(result),
  result.trace && createCaptureSection(result),
  result.measure && createRoundsSection(result.measure, result.trace.unit),
  result.before.map((_, socIndex) => createEstimateSection(result, socIndex)),
  createTradeoffSection(result.tradeoffs, result.effect),
  result.barriers.length &&
    createSection(
      "Barriers, each found in the compiled schedule",
      createResultTable(
        result.barriers.map((barrier) => ({ ...barrier, first_row: barrier.first_row || null })),
        ["After", "after"],
        ["Tensor", "tensor"],
        ["From row", "first_row", null],
        ["At", "at_s", "s"],
        ["Pause", "pause_s", "s"],
      ),
    ),
  result.rejections.length &&
    createSection(
      "Rejected barriers",
      createResultTable(result.rejections, ["Tensor", "tensor"], ["Reason", "reason"]),
    ),
  result.prospects.length && createStrategySection(result.prospects),
  result.accuracy.length &&
    createSection(
      "The first output on the CPU, compared with the original's",
      createResultTable(
        result.accuracy,
        ["Barriers", "barriers", null],
        ["Max error", "max_error", ""],
        ["RMS error", "relative_error", "%"],
        ["Same top-1", "top1_agreement", "%"],
        ["Top-1", "top1", "%"],
        ["Top-5", "top5", "%"],
      ),
    ),
];
