// The pages of run and simulate: timelines of latency, compute unit activity, power mode, battery
// and temperature. A stage is a subgraph of the model, a segment is a sequence of stages on one
// unit, and the plan is the list of segments in use. Barriers are nodes that idle the NPU to lower
// its peak current. An envelope is a time series, as defined in marks.js.

// In the order of decrest_mode.
const MODES = [null, "performance", "balanced", "saver"];

// Merges consecutive equal values into intervals {start, end, value}, and drops zeros and nulls.
function encodeRunLengths({ step_s, high }) {
  const intervals = [];
  high.forEach((value, i) => {
    if (i === 0 || value !== high[i - 1]) intervals.push({ start: i * step_s, value });
    intervals.at(-1).end = (i + 1) * step_s;
  });
  return intervals.filter((span) => span.value);
}

function createModeTrack(envelope) {
  const toItem = ({ value, ...span }) => ({
    ...span,
    name: MODES[value],
    text: `${MODES[value]} mode`,
    classes: getColourClass(2 + value),
  });
  return createTrack("mode", encodeRunLengths(envelope).map(toItem), "plain");
}

// A panel of one quantity. Each series is {envelope, name, colour}; empty series are omitted.
function createSeriesPanel({ title, origin, scale = 1, height = 90, ...y }, ...series) {
  const marks = series
    .filter(({ envelope }) => envelope?.high.some(isNumber))
    .map(({ envelope, name, colour }) =>
      createWaveformMark(envelope, {
        scale,
        label: name,
        classes: `${colour ?? "c1"} ${origin}`,
        formatValue: (value) =>
          `${y.label}${name ? `, ${name}` : ""}: ${formatQuantity(value * scale, y.unit)}`,
      }),
    );
  return marks.length && { title, origin, height, y, marks };
}

const PANELS = {
  latency: { title: "Latency", label: "latency", unit: "s", from: 0, height: 130 },
  percent: { title: "Battery", label: "charge", unit: "%", scale: 0.01, from: 0 },
  voltage: { title: "Battery voltage", label: "voltage", unit: "V" },
  temperature: { title: "Max temperature", label: "temperature", unit: "°C" },
  current: { title: "Peak current", label: "current", unit: "A", from: 0 },
};

// Each bin is [start, end, total time, longest time, count]. Long runs merge consecutive executions
// into one bin.
function createUnitTrack(name, bins, colour) {
  const toItem = ([start, end, total_s, , count]) => ({
    start,
    end,
    fillFraction: count > 1 ? total_s / (end - start) : undefined,
    text: `${name}: ${count > 1 ? `${count} runs, busy for ` : ""}${formatQuantity(total_s, "s")}`,
  });
  return createTrack(name, bins.map(toItem), colour);
}

// Each series is {bins, name}. The name is optional.
function createLatencyPanel(series) {
  const createMark = ({ bins, name }, index) => {
    const toPoint = ([, end, , longest_s, count]) => ({
      x: end,
      y: longest_s,
      text:
        `latency${name ? `, ${name}` : ""}${count > 1 ? `, the longest of ${count}` : ""}: ` +
        formatQuantity(longest_s, "s"),
    });
    return createPointsMark(bins.map(toPoint), {
      label: name,
      classes: `${name ? getColourClass(index) : "c1"} measured`,
      isJoined: true,
      hasDots: bins.length <= 200,
    });
  };
  const { title, height, ...y } = PANELS.latency;
  return { title, height, origin: "measured", y, marks: series.map(createMark).filter(Boolean) };
}

// The chart of a run: `panels`, and then the summed current, the mode and the sensors' readings.
function createRunChart(history, currentHistory, ...panels) {
  const createPanel = (key, envelope) =>
    createSeriesPanel({ ...PANELS[key], origin: "measured" }, { envelope });
  const batteryPanel = createPanel("percent", history.percent);
  const temperaturePanel = createPanel("temperature", history.hottest_c);
  const currentPanel =
    currentHistory &&
    createSeriesPanel(
      { ...PANELS.current, title: "Summed peak current", origin: "estimated", height: 130 },
      { envelope: currentHistory.peak_a, name: "summed peak", colour: "c5" },
      { envelope: currentHistory.limit_a, name: "limit", colour: "ink" },
    );
  return [
    createChart(
      createTimeAxis(history.duration_s),
      ...panels,
      currentPanel,
      createModeTrack(history.mode),
      batteryPanel,
      temperaturePanel,
    ),
    !batteryPanel && createNote("No battery was found."),
    !temperaturePanel && createNote("No temperature sensor was found."),
  ];
}

function createOutcomeTiles(result) {
  const createCountTile = (label, key) =>
    result[key] > 0 && [label, formatInteger(result[key]), "measured"];
  const { current } = result;
  const hasOverlaps = result.current_history && current.overlap_count > 0;
  return [
    ["Throughput", formatQuantity(result.throughput_per_s, "/s"), "measured"],
    createCountTile("Dropped", "dropped"),
    createCountTile("Failed", "failed"),
    createCountTile("Missed deadline", "past_deadline"),
    hasOverlaps && ["Max overlap peak", formatQuantity(current.max_overlap_peak_a, "A"), "estimated"],
    hasOverlaps &&
      isNumber(current.min_limit_a) && [
        "Overlaps over the limit",
        formatInteger(current.over_limit_count),
        "estimated",
      ],
  ];
}

// The tables of one model. Each title ends in `suffix`.
function createModelSections(result, suffix = "") {
  const describeUnit = (unit) =>
    [unit.stand_in && "emulated in software", unit.trouble].filter(Boolean).join("; ");
  const rejectedSegments = result.tried.filter((segment) => segment.refusal);
  return [
    createSection(
      `Plan, for the last request${suffix}`,
      createResultTable(
        result.plan,
        ["Unit", "unit"],
        ["First node", "first_node"],
        ["Last node", "last_node"],
        ["Stages", "stages", null],
        ["Time", "time_s", "s"],
        ["Error", "error", "%"],
      ),
      result.cpu_worker_count > 0 &&
        createNote(
          `Replicas: ${formatPlural(result.cpu_worker_count, "CPU worker")}, with ` +
            `${formatPlural(result.cpu_thread_count, "thread")} each.`,
        ),
    ),
    createSection(
      `Compute units${suffix}`,
      createResultTable(
        result.units.map((unit) => ({ ...unit, remark: describeUnit(unit) })),
        ["Unit", "name"],
        ["Provider", "provider"],
        ["Runs", "runs", null],
        ["Failures", "failures", null],
        ["Busy", "busy_s", "s"],
        ["Remark", "remark"],
      ),
    ),
    rejectedSegments.length &&
      createSection(
        `Rejected segments${suffix}`,
        createResultTable(
          rejectedSegments,
          ["Unit", "unit"],
          ["First node", "first_node"],
          ["Last node", "last_node"],
          ["Reason", "refusal"],
        ),
      ),
  ];
}

function createModelView(result) {
  const { latency_ms, history } = result;
  return [
    createSection(
      "Over time",
      createTiles(
        ...["p50", "p99", "max"].map((key) => [
          `Latency, ${key}`,
          formatQuantity(latency_ms[key] / 1e3, "s"),
          "measured",
        ]),
        ...createOutcomeTiles(result),
      ),
      createRunChart(
        history,
        result.current_history,
        createLatencyPanel([{ bins: history.requests }]),
        history.lanes.map((bins, i) =>
          createUnitTrack(result.units[i].name, bins, getColourClass(i)),
        ),
      ),
    ),
    createModelSections(result),
  ];
}

function createModelTable(models) {
  const toSeconds = (time_ms) => (isNumber(time_ms) ? time_ms / 1e3 : null);
  const toRow = (model) => ({
    ...model,
    ...model.load,
    p50_s: toSeconds(model.latency_ms.p50),
    p99_s: toSeconds(model.latency_ms.p99),
    origin: { ...model.origin, p50_s: "measured", p99_s: "measured" },
  });
  return createResultTable(
    models.map(toRow),
    ["Model", "name"],
    ["Priority", "priority", null],
    ["Rate", "rate_hz", "/s"],
    ["Deadline", "deadline_s", "s"],
    ["Served", "served", null],
    ["Dropped", "dropped", null],
    ["Failed", "failed", null],
    ["Missed deadline", "past_deadline", null],
    ["Latency, p50", "p50_s", "s"],
    ["Latency, p99", "p99_s", "s"],
  );
}

// Several models. A track has its model's colour, and is titled with its unit.
function createWorkloadView(result) {
  const { models } = result;
  const histories = models.map((model) => model.history);
  const longestHistory = histories.reduce((a, b) => (b.duration_s > a.duration_s ? b : a));
  const createTracks = (model, index) =>
    model.history.lanes.map((bins, i) => {
      const unit = model.units[i].name;
      const track = createUnitTrack(`${model.name} on ${unit}`, bins, getColourClass(index));
      return track && { ...track, title: unit };
    });
  return [
    createSection("Models", createTiles(...createOutcomeTiles(result)), createModelTable(models)),
    createSection(
      "Over time",
      createRunChart(
        longestHistory,
        result.current_history,
        createLatencyPanel(models.map(({ name, history }) => ({ name, bins: history.requests }))),
        models.flatMap(createTracks),
      ),
    ),
    models.map((model) => createModelSections(model, `: ${model.name}`)),
  ];
}

views.run = (result) => (result.models ? createWorkloadView : createModelView)(result);

// Plots the first policy, which is decrest's, against the second as a baseline.
function createSimulationChart([policy, baseline], duration_s) {
  const step_s = policy.timeline[1]?.time_s ?? duration_s;
  const toEnvelope = ({ timeline }, getValue) => ({ step_s, high: timeline.map(getValue) });
  const createSeries = (run, key, colour, name = run.name) => ({
    envelope: toEnvelope(run, (sample) => sample[key]),
    name,
    colour,
  });
  const createComparisonPanel = (kind, key, ...extraSeries) =>
    createSeriesPanel(
      { ...PANELS[kind], origin: "simulated" },
      createSeries(baseline, key, "c1"),
      createSeries(policy, key, "c0"),
      ...extraSeries,
    );
  const createFlagTrack = (key, classes) =>
    createTrack(
      key,
      encodeRunLengths(createSeries(policy, key).envelope).map((span) => ({ ...span, text: key })),
      classes,
    );
  const createUtilizationTrack = (kind) => {
    const intervals = encodeRunLengths(
      toEnvelope(policy, (sample) => Math.round(100 * sample.shares[kind])),
    );
    const toItem = (span) => ({
      ...span,
      fillFraction: span.value / 100,
      text: `${kind}: ${span.value}% of the busy time`,
    });
    return createTrack(kind, intervals.map(toItem), "c0");
  };
  return createChart(
    createTimeAxis(duration_s),
    createComparisonPanel("latency", "latency_s"),
    Object.keys(policy.timeline[0].shares).map(createUtilizationTrack),
    createModeTrack(toEnvelope(policy, (sample) => MODES.indexOf(sample.mode))),
    createFlagTrack("barriers", "barrier"),
    createFlagTrack("throttled", "alert"),
    createComparisonPanel("percent", "percent"),
    createComparisonPanel("voltage", "voltage_v"),
    createComparisonPanel("temperature", "hottest_c"),
    createComparisonPanel("current", "peak_a", createSeries(policy, "limit_a", "ink", "limit")),
  );
}

views.simulate = (result) => {
  const policies = Object.entries(result.runs).map(([name, run]) => ({ ...run, name }));
  const curves = policies.map(({ name, timeline }) => ({
    name,
    points: timeline.map(({ voltage_v, latency_s }) => ({ supply_v: voltage_v, latency_s })),
  }));
  const changes = result.changes.map((event) => ({
    ...event,
    variant: event.barriers ? "barriers" : "no barriers",
    explanation: [
      event.reason,
      event.restraint,
      event.system_throttled && "the system throttles all units",
    ]
      .filter(Boolean)
      .join("; "),
  }));
  return [
    createSection(
      "Policies compared",
      createResultTable(
        policies,
        ["Policy", "name"],
        ["Missed", "missed", "%"],
        ["Rate", "throughput_per_s", "/s"],
        ["Latency", "latency_s", "s"],
        ["Jitter", "jitter", "%"],
        ["Energy", "energy_j", "J"],
        ["Max temperature", "hottest_c", "°C"],
        ["Thermal throttling", "heat_throttled_s", "s"],
        ["Current throttling", "current_throttled_s", "s"],
        ["Shut down after", "off_s", "s"],
      ),
    ),
    createSection(
      "Over time",
      createSimulationChart(policies, result.duration_s),
      createNote(`The tracks show the policy ${policies[0].name}.`),
    ),
    policies.some((policy) => policy.current_throttled_s > 0) &&
      createVoltageSection(curves, "simulated"),
    changes.length &&
      createSection(
        "Changes reported to the application",
        createResultTable(
          changes,
          ["At", "time_s", "s"],
          ["Mode", "mode"],
          ["NPU mode", "npu_mode"],
          ["Model variant", "variant"],
          ["Reason", "explanation"],
        ),
      ),
  ];
};
