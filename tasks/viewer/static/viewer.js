// Text from results only ever enters the page as text nodes. Map coordinates are level-0 pixels.
const byId = id => document.getElementById(id);
const COLOURS = {low: "#7a8496", medium: "#1a6fe0", high: "#00854d", cited: "#d3103a"};
const MOST_LISTED = 300;
const words = name => name.replaceAll("_", " ");
const corners = ([x, y, w, h]) => L.latLngBounds([y, x], [y + h, x + w]);

const crs = L.extend({}, L.CRS.Simple, {transformation: new L.Transformation(1, 0, 1, 0)});
const map = L.map("map", {crs, minZoom: -12, maxZoom: 2, zoomSnap: 0, wheelPxPerZoomLevel: 90, attributionControl: false});
const layers = {Tissue: L.layerGroup().addTo(map), Density: L.layerGroup(), Walk: L.layerGroup().addTo(map)};
const pixels = L.layerGroup().addTo(map);
L.control.layers(null, layers, {collapsed: false}).addTo(map);
let cohort = [], current = null, result = null, timer = null;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

async function request(path, body) {
  const response = await fetch(`/api/${path}`, body && {method: "POST", body: JSON.stringify(body)});
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error?.message ?? response.statusText);
  return reply;
}

function listSlides() {
  const key = byId("order").value, wanted = byId("search").value.toLowerCase();
  const summary = s => [s.primary_diagnosis ?? words(s.status), s.confidence && `${s.confidence} confidence`, s.review && "reviewed"].filter(Boolean).join(" · ");
  const shown = cohort.filter(s => `${s.id} ${s.status} ${summary(s)}`.toLowerCase().includes(wanted))
    .sort((a, b) => ((a[key] ?? "") > (b[key] ?? "")) - ((a[key] ?? "") < (b[key] ?? "")));
  byId("count").textContent = `${Math.min(shown.length, MOST_LISTED)} of ${cohort.length} slides`;
  byId("cohort").replaceChildren(...shown.slice(0, MOST_LISTED).map(s => element(
    "button", {className: "slide", ariaCurrent: s.number === current ? "true" : null, onclick: () => open(s.number)},
    element("b", {}, s.id), element("span", {className: "quiet"}, summary(s)))));
  return shown;
}

const citedIds = () => result.diagnosis?.cited ?? result.key_fields;

function drawWalk(steps) {
  layers.Walk.clearLayers();
  for (const field of result.fields.slice(0, steps).sort((a, b) => b.downsample - a.downsample)) {
    const color = citedIds().includes(field.id) ? COLOURS.cited : COLOURS[field.power];
    L.rectangle(corners(field.box), {color, weight: 2, fill: false})
      .bindTooltip(element("span", {}, field.id), {sticky: true}).addTo(layers.Walk);
  }
}

function flyTo(field) {
  map.flyToBounds(corners(field.box).pad(0.08), {duration: 0.7});
  const reasoning = result.rounds[field.round - 1]?.decision.reasoning ?? "";
  byId("narration").replaceChildren(element("b", {}, `${field.id}: `), field.finding || field.problem || "Not examined by a model.",
    element("span", {className: "quiet"}, ` Round ${field.round}: ${reasoning}`));
}

function showStep(steps) {
  byId("step").value = steps;
  drawWalk(steps);
  if (steps) flyTo(result.fields[steps - 1]);
}

function stopReplay() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Replay";
}

function showReport(problem) {
  const {diagnosis, coverage} = result, fields = new Map(result.fields.map(field => [field.id, field]));
  const citation = field => element("button", {className: "field", onclick: () => { stopReplay(); flyTo(field); }},
    element("b", {}, `${field.id} · ${field.power} power`), element("span", {}, field.finding));
  const asked = result.checklist.source !== "none";
  const headline = diagnosis ? `${diagnosis.primary} (${diagnosis.confidence} confidence)`
    : asked && result.status === "ok" ? result.question ?? "Checklist" : `No ${asked ? "answer" : "diagnosis"}: ${words(result.status)}`;
  byId("report").replaceChildren(...[
    element("h1", {}, result.id),
    ...[problem && `The slide cannot be shown: ${problem}.`, ...result.warnings].filter(Boolean).map(text => element("p", {className: "warning"}, text)),
    element("p", {className: "headline"}, headline),
    element("p", {}, result.reason),
    result.status !== "ok" && element("p", {}, element("b", {}, "This is not a negative result.")),
    diagnosis && element("p", {}, `Differentials: ${diagnosis.differentials.join("; ") || "none given"}`),
    "high" in coverage && element("p", {className: "quiet"}, `${(Math.floor(1000 * coverage.high) / 10)}% of the tissue at high power. Model: ${result.models.model ?? "none"}.`),
    ...(asked ? result.evidence.flatMap(row => [element("h2", {}, `${row.feature}: ${words(row.verdict)}`), ...row.cited.slice(0, 10).map(id => citation(fields.get(id)))])
      : citedIds().length ? [element("h2", {}, diagnosis ? "Cited fields" : "Key fields"), ...citedIds().map(id => citation(fields.get(id)))] : []),
  ].filter(Boolean));
}

function showVerdict(verdict) {
  byId("saved").textContent = verdict ? `Saved: ${verdict.verdict === "agree" ? "agreed with" : "corrected to"} ${verdict.diagnosis}` : "";
}

async function open(number) {
  stopReplay();
  current = number;
  const details = await request(`slides/${number}`);
  if (current !== number) return;
  result = details.result;
  for (const layer of [pixels, ...Object.values(layers)]) layer.clearLayers();
  if (result.facts) {
    const {bounds, overview} = result.facts;
    map.fitBounds(corners(bounds), {animate: false});
    // Tiles come from the next finer level, so that a zoom between two levels is never blurred.
    const zooms = {minZoom: -12, maxZoom: 2, maxNativeZoom: -1, zoomOffset: 1, tileSize: 128};
    if (!details.problem) L.tileLayer(`/api/slides/${number}/tiles/{z}/{x}/{y}`, {...zooms, bounds: corners(bounds)}).addTo(pixels);
    const coordsToLatLng = ([x, y]) => L.latLng(y + bounds[1], x + bounds[0]);
    L.geoJSON(details.tissue, {coordsToLatLng, interactive: false, style: {color: "#009650", weight: 1, fill: false}}).addTo(layers.Tissue);
    L.imageOverlay(`/api/slides/${number}/density.png`, corners(overview), {opacity: 0.65}).addTo(layers.Density);
  }
  byId("step").max = byId("step").value = result.fields.length;
  byId("narration").textContent = "";
  byId("review").reset();
  byId("agree").disabled = !result.diagnosis;
  drawWalk(result.fields.length);
  showReport(details.problem);
  showVerdict(details.verdict);
  listSlides();
}

async function save(correction) {
  const slide = cohort[current];
  try {
    const verdict = await request(`slides/${current}/verdict`, {key: result.key, correction, note: byId("note").value});
    slide.review = verdict.verdict;
    if (slide.number === current) showVerdict(verdict);
    listSlides();
  } catch (error) {
    byId("saved").textContent = `Not saved: ${error.message}`;
  }
}

map.on("zoom viewreset", () => {
  const mpp = result?.mpp * 2 ** -map.getZoom();
  byId("scale").textContent = result?.mpp ? `${(10 / mpp).toPrecision(2)}x, ${mpp.toPrecision(3)} µm/px` : "scale unknown";
});
byId("search").oninput = byId("order").oninput = listSlides;
byId("step").oninput = ({target}) => { stopReplay(); showStep(Number(target.value)); };
byId("play").onclick = () => {
  if (timer) return stopReplay();
  let steps = Number(byId("step").value) % (result.fields.length || 1);
  const advance = () => steps < result.fields.length ? showStep(++steps) : stopReplay();
  timer = setInterval(advance, 1600);
  byId("play").textContent = "Pause";
  advance();
};
byId("agree").onclick = () => save(null);
byId("review").onsubmit = event => { event.preventDefault(); save(byId("correction").value); };

cohort = (await request("cohort")).map((slide, number) => ({...slide, number}));
open(listSlides()[0].number);
