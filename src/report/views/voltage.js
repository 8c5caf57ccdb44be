// The page of fit: the onset (the supply voltage at which throttling begins), and its effect on
// latency. A variant is one version of a model, and a sweep pass is one descending sequence of
// voltage steps for one variant.

// Latency against supply voltage. Each curve is {name, points: [{supply_v, latency_s, remark}]}.
function createVoltageSection(curves, origin, shutdown_v) {
  const voltages = curves.flatMap((curve) => curve.points.map((point) => point.supply_v));
  if (!(findMax(voltages) > findMin(voltages))) return null;
  const axis = createPaddedAxis("supply", "V", [...voltages, shutdown_v]);
  const createCurveMark = ({ name, points: steps }, index) =>
    createPointsMark(
      steps.map(({ supply_v, latency_s, remark }) => ({
        x: supply_v,
        y: latency_s,
        text: `${name}: ${formatQuantity(latency_s, "s")}${remark ? `, ${remark}` : ""}`,
      })),
      {
        label: name,
        classes: `${getColourClass(index)} ${origin}`,
        isJoined: true,
        hasDots: origin === "measured",
      },
    );
  const shutdownIntervals = isNumber(shutdown_v)
    ? [{ start: axis.from, end: shutdown_v, text: "shut down" }]
    : [];
  const marks = [
    createIntervalMark(shutdownIntervals, { label: "shut down", classes: "alert" }),
    curves.map(createCurveMark).reverse(),
  ];
  return createSection(
    "Latency against voltage",
    createChart(axis, {
      title: "Latency",
      origin,
      height: 240,
      y: { label: "latency", unit: "s" },
      marks,
    }),
  );
}

// Onset voltage against peak current, with the fitted line.
function createOnsetSection({ points: passes, variants, line, shutdown_v, origin: origins }) {
  const origin = origins.shutdown_v;
  const onsets = passes.filter(({ peak_a, onset_v }) => isNumber(peak_a) && isNumber(onset_v));
  if (!onsets.length) return null;
  const toPoint = (name, { peak_a, onset_v }) => ({
    x: peak_a,
    y: onset_v,
    text: `${name}: ${formatQuantity(onset_v, "V")}`,
  });
  const fittedPoints = line.map((linePoint) => ({
    x: linePoint.peak_a,
    y: linePoint.onset_v,
    low: linePoint.low_v,
    high: linePoint.high_v,
    text: `fit: ${formatQuantity(linePoint.onset_v, "V")}`,
  }));
  const marks = [
    isNumber(shutdown_v) &&
      createLevelMark(shutdown_v, {
        label: `shut down at ${formatQuantity(shutdown_v, "V")}`,
        classes: "limit",
      }),
    createPointsMark(fittedPoints, {
      label: isNumber(line[0]?.low_v) ? "fit, with its 95% interval" : "fit",
      classes: `c0 faint ${origins.slope_v_per_a}`,
      isJoined: true,
    }),
    createPointsMark(
      onsets.map((pass) => toPoint(pass.variant || "onset", pass)),
      { label: `onset, ${origin}`, classes: `c1 ${origin}`, hasDots: true },
    ),
    variants.some(({ onsets }) => onsets > 1) &&
      createPointsMark(
        variants.map((variant) => toPoint("mean", variant)),
        { label: "mean of each variant", classes: "ink", hasDots: true },
      ),
  ];
  return createSection(
    "Onset against peak current",
    createChart(
      createPaddedAxis(
        "peak current",
        "A",
        onsets.map((pass) => pass.peak_a),
      ),
      {
        title: "Throttling begins below",
        origin,
        height: 240,
        y: { label: "onset", unit: "V" },
        marks,
      },
    ),
  );
}

views.fit = (result) => {
  const createTile = (label, key, unit) => [
    label,
    formatQuantity(result[key], unit),
    result.origin[key],
    isNumber(result.ci95[key]) && `± ${formatQuantity(result.ci95[key], unit)} (95%)`,
  ];
  const curves = result.variants.map(({ name, curve }) => ({
    name: name || "model",
    points: curve.map((step) => ({
      ...step,
      remark:
        step.throttled_share > 0 && `${formatQuantity(step.throttled_share, "%", 1)} throttled`,
    })),
  }));
  const passesWithoutOnset = result.points.filter((pass) => pass.no_onset);
  return [
    createTiles(
      createTile("Slope", "slope_v_per_a", "V/A"),
      createTile("Onset at 0 A", "intercept_v", "V"),
      createTile("Shutdown", "shutdown_v", "V"),
    ),
    createOnsetSection(result),
    createVoltageSection(curves, result.origin.shutdown_v, result.shutdown_v),
    result.variants.length &&
      createSection(
        "Variants",
        createResultTable(
          result.variants,
          ["Variant", "name"],
          ["Peak", "peak_a", "A"],
          ["Mean onset", "onset_v", "V"],
          ["Onsets", "onsets", null],
        ),
      ),
    passesWithoutOnset.length &&
      createSection(
        "Sweep passes with no onset",
        createResultTable(
          passesWithoutOnset,
          ["Variant", "variant"],
          ["Repeat", "repeat", null],
          ["Reason", "no_onset"],
        ),
      ),
    result.notes.length && createSection("Notes", result.notes.map(createNote)),
  ];
};
