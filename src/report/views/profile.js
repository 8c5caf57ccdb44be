// Charts of a profile, the current waveform of one inference, for scan, split, trace and compare. A
// burst is an interval whose peak-to-average power ratio (PAPR) reaches the threshold gamma. A
// superlayer is an uninterrupted sequence of operations on the NPU's matrix unit, and a barrier is
// a group of inserted nodes that pauses that unit.

const SIGNAL_NAMES = { A: "current", W: "power", V: "voltage" };

// Convert a compiled schedule and a capture's result to the common form that the charts take.
const convertSchedule = (schedule) => ({
  ...schedule,
  mean: schedule.mean_a,
  peak: schedule.peak_a,
  unit: "A",
  signalOrigin: "estimated",
});
const convertTrace = (trace) => ({ ...trace, ...trace.inference, signalOrigin: "measured" });

function findBursts({ profile: { step_s, high }, mean }, gamma) {
  const intervals = [];
  high.forEach((value, i) => {
    if (!(value >= gamma * mean)) return;
    if (!(high[i - 1] >= gamma * mean)) intervals.push({ start: i * step_s, text: "burst" });
    intervals.at(-1).end = (i + 1) * step_s;
  });
  return intervals;
}

const toInterval = (item, text) => ({
  start: item.start_s,
  end: item.end_s,
  text: `${text}: ${formatQuantity(item.end_s - item.start_s, "s")}`,
});

const describeBarrier = (barrier) =>
  `barrier after ${barrier.after}${barrier.first_row ? `, from row ${barrier.first_row}` : ""}: ` +
  `${formatQuantity(barrier.pause_s, "s")} idle`;

// Returns a panel with the profile of `inference`, and tracks of its superlayers and layers. The y
// axis extends to `top`, and is in PAPR if `isPapr`. `originalPeak` adds a line at that level.
function createProfilePanels(inference, options) {
  const { name, colour, gamma, top, isPapr, originalPeak, barriers = [], timeKey } = options;
  const [scale, classes] = [isPapr ? 1 / inference.mean : 1, `${colour} ${inference.signalOrigin}`];
  const formatValue = (value) =>
    `${name}: ${formatQuantity(value, inference.unit, inference.peak)}, PAPR ${formatQuantity(value / inference.mean)}`;
  const events = barriers.map((barrier) => ({
    position: barrier[timeKey],
    text: describeBarrier(barrier),
  }));
  const toSuperlayerItem = (superlayer) => ({
    ...toInterval(
      superlayer,
      `${superlayer.first} to ${superlayer.last}, ${formatQuantity(superlayer.gmac * 1e9, "MAC")}`,
    ),
    name: formatQuantity(superlayer.gmac * 1e9, "MAC"),
  });
  const toLayerItem = (layer) => ({
    ...toInterval(layer, layer.name),
    name: layer.name,
    classes: layer.peak >= gamma * inference.mean ? "alert" : "",
  });
  // A gamma line above `top` would give this panel another y range than the adjacent panel's.
  const showsGamma = isPapr || !(gamma * inference.mean > top);
  const marks = [
    createIntervalMark(findBursts(inference, gamma), {
      label: "burst",
      classes: "alert",
    }),
    inference.p10 &&
      createBandMark(inference.p10, inference.p90, {
        scale,
        label: "10th to 90th percentile",
        classes: `${colour} faint`,
      }),
    createWaveformMark(inference.profile, {
      scale,
      formatValue,
      classes,
      isFilled: true,
      label: `${name}, ${inference.signalOrigin}`,
    }),
    showsGamma &&
      createLevelMark(gamma * inference.mean * scale, {
        label: isPapr ? `gamma ${gamma}` : `gamma ${gamma} × mean`,
        classes: "limit",
      }),
    originalPeak && createLevelMark(originalPeak, { label: "peak before", classes: "ink" }),
    createEventMark(events, { label: "barrier", classes: "barrier" }),
  ];
  const title = `${name}: peak ${formatQuantity(inference.peak, inference.unit)}, PAPR ${formatQuantity(inference.papr)}`;
  const axis = isPapr
    ? { label: "PAPR" }
    : { label: SIGNAL_NAMES[inference.unit], unit: inference.unit };
  return [
    { title, origin: inference.signalOrigin, y: { ...axis, from: 0, to: top }, marks },
    createTrack("superlayers", (inference.superlayers ?? []).map(toSuperlayerItem), classes),
    createTrack("layers", inference.layers.map(toLayerItem), "plain"),
  ];
}

// Plots two inferences on the same axes. `after` may be absent. `timeKeys` are the properties of a
// barrier that hold its time in each.
function createComparisonChart(before, after, { gamma, barriers, timeKeys }) {
  const inferences = [before, after].filter(Boolean);
  const top = findMax(
    inferences.flatMap((inference) =>
      [inference.peak, inference.profile.high, inference.p90?.high].flat(),
    ),
  );
  const sharedOptions = { gamma, top, barriers };
  return createChart(
    createTimeAxis(findMax(inferences.map((inference) => inference.latency_s))),
    createProfilePanels(before, {
      ...sharedOptions,
      name: "Before",
      colour: "c0",
      timeKey: timeKeys[0],
    }),
    after &&
      createProfilePanels(after, {
        ...sharedOptions,
        name: "After",
        colour: "c1",
        timeKey: timeKeys[1],
        originalPeak: before.peak,
      }),
  );
}

function describePeakMethod({ inference, unit }) {
  const idle =
    inference.idle_source === "kept"
      ? "is not subtracted"
      : `is subtracted (${formatQuantity(inference.idle, unit)})`;
  return `Peaks are means over ${formatQuantity(inference.window_s, "s")}, and idle ${idle}.`;
}
