// The page of ab-test, which compares a split model with its original. A block runs one of the two
// variants, a pair is one block of each, and a band is the pairs in a range of charge.

// Each is [title, key, unit].
const AB_METRICS = [
  ["Slow runs", "slow_fraction", "%"],
  ["Median latency", "p50_latency_s", "s"],
  ["99th percentile", "p99_latency_s", "s"],
  ["NPU clock limited", "throttled_fraction", "%"],
  ["Current limiter alarms", "bcl_interrupt_count", "/block"],
  ["Minimum voltage", "min_voltage_v", "V"],
  ["Temperature", "max_temperature_c", "°C"],
];

// One panel for each metric, with a series for each variant.
function createBlocksSection(blocks) {
  const createPanel = ([title, key, unit, scale = 1]) => ({
    title,
    origin: "measured",
    height: 110,
    y: { label: "", unit },
    marks: ["original", "split"].map((label, index) =>
      createPointsMark(
        blocks
          .filter((block) => block.is_split === (label === "split"))
          .map((block) => ({
            x: block.pair_index,
            y: scale * (block[key] ?? NaN),
            text: `${label}: ${formatQuantity(scale * (block[key] ?? NaN), unit)}`,
          })),
        { label, classes: `${getColourClass(index)} measured`, isJoined: true, hasDots: true },
      ),
    ),
  });
  const panels = [...AB_METRICS, ["Charge", "charge_percent", "%", 0.01]]
    .filter(([, key]) => blocks.some((block) => isNumber(block[key])))
    .map(createPanel);
  const pairIndices = blocks.map((block) => block.pair_index);
  return createSection(
    "Blocks",
    createChart(createPaddedAxis("pair", "index", pairIndices), ...panels),
  );
}

function createBandsSection({ bands, overall }) {
  const formatCharge = (band) =>
    band === overall
      ? "all"
      : `${band.max_charge_percent.toFixed(0)}% to ${band.min_charge_percent.toFixed(0)}%`;
  const createDifferenceColumn = ([title, key, unit]) => {
    const reference = unit === "%" ? 1 : Math.max(overall.original[key], overall.split[key]);
    const formatValue = (value) => formatQuantity(value, unit, reference);
    const cell = ({ difference }) => [
      formatValue(difference[key]),
      createRemark(isNumber(difference.ci95[key]) && `± ${formatValue(difference.ci95[key])}`),
    ];
    return isNumber(overall.difference[key]) && { title, origin: "measured", cell };
  };
  return createSection(
    "Split minus original, by charge",
    createTable(
      [overall, ...bands],
      { title: "Charge", isText: true, cell: formatCharge },
      { title: "Pairs", cell: (band) => formatInteger(band.pair_count) },
      ...AB_METRICS.map(createDifferenceColumn),
      { title: "p", cell: (band) => band.p_value.toFixed(3) },
      { title: "Outcome", isText: true, cell: (band) => band.outcome.replaceAll("_", " ") },
    ),
    createNote("Each 95% interval stands alone. p is adjusted for all bands and metrics."),
  );
}

views["ab-test"] = (result) => [
  createTiles(
    ["Pairs", formatInteger(result.overall.pair_count), null, `at ${result.rate_hz} Hz`],
    ["Original", formatQuantity(result.original_latency_s, "s"), "measured", "without throttling"],
    [
      `Added by ${formatPlural(result.barrier_count, "barrier")}`,
      formatQuantity(result.added_latency_s, "s"),
      "measured",
      isNumber(result.ci95.added_latency_s) &&
        `± ${formatQuantity(result.ci95.added_latency_s, "s")} (95%)`,
    ],
    ["Output error", formatQuantity(result.output_error, "%"), "measured"],
  ),
  result.overall.pair_count && createBandsSection(result),
  result.blocks.length && createBlocksSection(result.blocks),
  result.notes.length && createSection("Notes", result.notes.map(createNote)),
];
