// Entry point: renders the embedded JSON result.

// The style sheet fills estimated series with this pattern.
const hatchPattern = svg(
  "svg",
  { class: "definitions" },
  svg(
    "pattern",
    {
      id: "hatch",
      width: 6,
      height: 6,
      patternUnits: "userSpaceOnUse",
      patternTransform: "rotate(45)",
    },
    svg("rect", { width: 1.5, height: 6 }),
  ),
);

const view = views[document.getElementById("command").textContent];
populateElement(document.querySelector("main"), {}, [
  hatchPattern,
  view(JSON.parse(document.getElementById("result").textContent)),
  createNote(
    "Over a chart, hover to read values, scroll to zoom, drag to pan and double-click to show " +
      "all. Click a legend entry to hide it.",
  ),
]);
