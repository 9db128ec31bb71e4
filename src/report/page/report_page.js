const study = JSON.parse(document.getElementById("study").textContent);
const byId = (id) => document.getElementById(id);
function show(id, ...children) {
  byId(id).replaceChildren();
  fill(byId(id), {}, children);
}
const numbered = new Map(study.trials.map((trial) => [trial.number, trial]));
const units = new Map(Object.entries(study.units));
const objective = study.objectives[0].name;
const TRIAL_AXIS = "trial number";
let chosen = numbered.get(study.winner) ?? study.trials.find((trial) => trial.status === "ok");

const valueOf = (trial, name) => (name === TRIAL_AXIS ? trial.number : trial.values[name]);
const has = (trial, name) => trial.status === "ok" && Number.isFinite(valueOf(trial, name));
const titleOf = (name) => (units.get(name) ? `${name} (${units.get(name)})` : name);
const valueText = (value, name) =>
  Number.isFinite(value) ? `${numberText(value)} ${units.get(name) ?? ""}`.trim() : "-";
const faint = (text) => html("p", { class: "faint" }, text);
const swatch = (colour, title = "") =>
  html("span", { class: "swatch", style: `background:${colour}`, title });
// Lines break between its words, not after a flag's dash.
const code = (attributes, text) =>
  html("pre", attributes, text.split(/( )/).map((word) => (word === " " ? word : html("span", {}, word))));
const trialButton = (trial) => html("button", { click: () => choose(trial, true) }, trial.number);
const table = (headings, rows) =>
  html("table", {}, html("tr", {}, headings.map((text) => html("th", {}, text))),
    rows.map((row) => html("tr", {}, row.map((cell) => html("td", {}, cell)))));

// The measurement, signed so that lower is better.
function costOf(trial, name) {
  const isRising = study.objectives.find((goal) => goal.name === name)?.maximize ??
    (name === "throughput" || study.limits.some((limit) => limit.name === name && !limit.upper));
  return valueOf(trial, name) * (isRising ? -1 : 1);
}
const byCost = (name) => (a, b) => costOf(a, name) - costOf(b, name);

// Those of `trials` that beat all before them.
function records(trials, name) {
  const found = [];
  for (const trial of trials) {
    if (!found.length || byCost(name)(trial, found.at(-1)) < 0) found.push(trial);
  }
  return found;
}

function nearTheBest(trials) {
  if (!byId("zoom").checked) return trials;
  const middleOf = (some) => [...some].sort(byCost(objective))[Math.floor(some.length * 0.6)];
  const middle = [middleOf(trials), middleOf(trials.filter((trial) => trial.accepted))]
    .filter(Boolean).sort(byCost(objective)).at(-1);
  const isNear = (trial) =>
    byCost(objective)(trial, middle) <= 0.15 * Math.abs(valueOf(middle, objective));
  return trials.filter((trial) => !middle || isNear(trial) ||
    trial === chosen || study.front.includes(trial.number));
}

function drawPoint(chart, trial, across, up, colour, radius) {
  const hint = [across, up].filter((name) => name !== TRIAL_AXIS)
    .map((name) => `${name} ${valueText(valueOf(trial, name), name)}`);
  chart.root.append(svg("circle", {
    class: `point ${trial.accepted ? "" : "outside"} ${trial === chosen ? "selected" : ""}`,
    cx: chart.x(valueOf(trial, across)), cy: chart.y(valueOf(trial, up)), r: radius,
    color: colour, "data-trial": trial.number, click: () => choose(trial),
  }, svg("title", {}, [`trial ${trial.number}`, ...hint].join(", "))));
}

function axisOf(name, trials) {
  const values = trials.map((trial) => valueOf(trial, name));
  const limits = study.limits.filter((limit) => limit.name === name);
  const whole = name === TRIAL_AXIS;
  const scale = makeScale([...values, ...limits.map((limit) => limit.bound)], { whole });
  return { scale, limits, title: titleOf(name) };
}

function drawTradeOffs() {
  const [across, up, colour] = ["across", "up", "colour"].map((id) => byId(id).value);
  const all = study.trials.filter((trial) => has(trial, across) && has(trial, up));
  const trials = nearTheBest(all);
  show("legend");
  if (!trials.length) return show("plot", faint("No trial has these measurements."));
  const axes = [axisOf(across, trials), axisOf(up, trials)];
  const chart = makeChart(450, ...axes);
  axes.forEach((axis, at) => axis.limits.forEach((limit) => drawLimit(chart, limit, at === 0)));

  const ordered = trials.filter((trial) => trial.accepted)
    .sort((a, b) => byCost(across)(a, b) || byCost(up)(a, b));
  const front = records(ordered, up);
  drawSteps(chart, front.map((trial) => [valueOf(trial, across), valueOf(trial, up)]));
  const tints = trials.filter((trial) => has(trial, colour)).map((trial) => valueOf(trial, colour));
  const tint = makeScale(tints.length ? tints : [0], { whole: colour === TRIAL_AXIS });
  const layer = (trial) => (trial === chosen ? 2 : Number(front.includes(trial)));
  for (const trial of [...trials].sort((a, b) => layer(a) - layer(b))) {
    const paint = has(trial, colour) ? shade(tint.share(valueOf(trial, colour))) : "gray";
    drawPoint(chart, trial, across, up, paint, layer(trial) ? 6 : 3.5);
  }
  const tags = [[study.default, "default", -11], [study.fp16, "plain fp16", -11], [study.winner, "best", 20]];
  for (const [number, text, lift] of tags) {
    const trial = numbered.get(number);
    if (!trials.includes(trial)) continue;
    const place = { x: chart.x(valueOf(trial, across)), y: chart.y(valueOf(trial, up)) + lift };
    chart.root.append(svg("text", { class: "tag", "text-anchor": "middle", ...place }, text));
  }
  show("plot", chart.root);
  const ends = tints.length ? [least(tints), most(tints)] : [];
  show("legend", [
    "\u25CF inside the limits", "\u25CB outside", [swatch("var(--good)"), "Pareto front"],
    ...ends.map((end) => [swatch(shade(tint.share(end))), `${colour} ${valueText(end, colour)}`]),
    all.length > trials.length ? `${all.length - trials.length} far from the best not shown` : null,
  ].map((entry) => html("span", {}, entry)));
}

function drawProgress() {
  const measured = study.trials.filter((trial) => has(trial, objective));
  const trials = nearTheBest(measured);
  const bests = records(trials.filter((trial) => trial.accepted), objective);
  if (!bests.length) return show("progress", faint("No trial met the limits."));
  const chart = makeChart(230, axisOf(TRIAL_AXIS, study.trials), axisOf(objective, trials));
  const corners = bests.map((trial) => [trial.number, valueOf(trial, objective)]);
  drawSteps(chart, [...corners, [study.trials.at(-1).number, corners.at(-1)[1]]]);
  for (const trial of trials) {
    const isBest = bests.includes(trial);
    drawPoint(chart, trial, TRIAL_AXIS, objective, isBest ? "var(--good)" : "var(--faint)",
      isBest || trial === chosen ? 4 : 2);
  }
  show("progress", chart.root);
}

function showChosen() {
  if (!chosen) return show("chosen", faint("No trial was measured."));
  const [base, plain] = [study.default, study.fp16].map((number) => numbered.get(number));
  const role = chosen.number === study.winner ? ", the best" : chosen === base ? ", the default"
    : chosen === plain ? ", plain fp16" : "";
  const columns = [["this trial", chosen],
    ...[["plain fp16", plain], ["default", base]].filter(([, trial]) => trial && trial !== chosen)];
  show("chosen",
    html("h2", {}, `Trial ${chosen.number}${role}`),
    chosen.broken.map((text) => html("p", { class: "bad" }, `Breaks ${text}`)),
    chosen.status === "ok" ? null : html("pre", { class: "bad" }, `${chosen.status}: ${chosen.cause}`),
    table(["", ...columns.map(([title]) => title)], study.measurements.map(
      (name) => [titleOf(name), ...columns.map(([, trial]) => valueText(trial.values[name]))])),
    faint(study.kind === "model" ? "Route" : "Choices"),
    code({ id: "choices" }, chosen.choices),
    chosen.status !== "ok" ? null :
      [faint("To use it"), code({ id: "command" }, study.pick + chosen.number)],
    faint("Click any point to see its trial."));
}

function showPrecision() {
  const sites = (chosen?.precision ?? []).map((pair) => pair.map((at) => study.names[at]));
  byId("precision").hidden = !sites.length;
  if (!sites.length) return;
  sites.sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const known = new Map([["fp32", "#475e8f"], ["tf32", "#3d8fd6"], ["bf16", "#8a6bd1"],
    ["fp16", "#1fa97c"], ["fp8", "#eb9a2b"], ["int8", "#d9577e"], ["int4", "#a8325a"]]);
  const colourOf = (type) => known.get(type) ?? `hsl(${study.names.indexOf(type) * 67} 50% 55%)`;
  const types = [...new Set(sites.map(([, type]) => type))];
  show("precision",
    html("h2", {}, `Precision by site in trial ${chosen.number}`),
    html("div", { class: "sites" }, sites.map(([site, type]) => swatch(colourOf(type), `${site}: ${type}`))),
    html("div", { class: "legend" }, types.map((type) => html("span", {}, swatch(colourOf(type)),
      `${type}: ${sites.filter((site) => site[1] === type).length}`))),
    html("details", {}, html("summary", {}, "Every site"), table(["site", "type"], sites)));
}

function choose(trial, shouldScroll = false) {
  chosen = trial;
  drawTradeOffs();
  drawProgress();
  showChosen();
  showPrecision();
  if (shouldScroll) byId("chosen").scrollIntoView({ block: "nearest" });
}

function showFigures() {
  const figure = (name, value, note) => html("div", { class: "figure" },
    faint(name), html("strong", {}, value), faint(note));
  // The final comparison's medians, if there was one.
  const trialFigure = (name, number, final, otherwise) => {
    if (number === null) return figure(name, "none", otherwise);
    const trial = numbered.get(number);
    const isFinal = (study.final.gain || final?.gain) && final?.trial === number;
    const values = isFinal ? final.measurements : trial.values;
    const fault = trial.status !== "ok" ? ", failed" : trial.accepted ? "" : ", outside the limits";
    return figure(`${name} ${objective}`, valueText(values[objective], objective),
      `trial ${number}${isFinal ? ", measured again" : ""}${fault}`);
  };
  const gainFigure = (name, ratios) => {
    const [gain, low, high] = ratios.map((ratio) => ratio?.toFixed(3) ?? "?");
    return figure(name, `${gain}\u00D7`, `95% interval ${low} to ${high}`);
  };
  const { gain, rival } = study.final;
  const count = (test) => study.trials.filter(test).length;
  show("figures",
    trialFigure("Best", study.winner, study.final, "no trial met the limits"),
    study.fp16 === null ? null :
      trialFigure("Plain fp16", study.fp16, study.fp16 === study.winner ? study.final : rival),
    study.default === null ? null : trialFigure("Default", study.default, study.final.default),
    rival ? gainFigure("Gain over plain fp16", rival.gain) : null,
    gain && study.winner !== study.default ? gainFigure("Gain over the default", gain) : null,
    figure(`Trials in ${numberText(study.seconds, 3)} s`, study.trials.length,
      `${count((trial) => trial.broken.length)} outside the limits, ` +
      `${count((trial) => trial.status !== "ok")} failed`));
}

function showTables() {
  show("effects", study.effects.slice(0, 7).map(({ name, share, best, winners }) => [
    html("div", { class: "effect" }, html("span", {}, `${name} = ${best}`,
      winners === best ? null : html("span", { class: "faint" }, ` (the best trial has ${winners})`)),
      html("span", { class: "faint" }, `${Math.round(100 * share)}%`)),
    html("div", { class: "bar", style: `width:${100 * share}%` }),
  ]), faint(study.effects.length ? `Share of the knobs' effects on ${objective}, and the value that is best for it.`
    : "No knob stands out from the noise."));

  const isFront = study.objectives.length > 1;
  const leaders = isFront ? study.front.map((number) => numbered.get(number))
    : study.trials.filter((trial) => trial.accepted).sort(byCost(objective)).slice(0, 10);
  const names = [...new Set([...study.objectives, ...study.limits].map(({ name }) => name))];
  byId("leaders").hidden = !leaders.length;
  show("leaders", html("h2", {}, isFront ? "Pareto front" : "Best trials"),
    table(["trial", ...names.map(titleOf), "choices"], leaders.map((trial) => [trialButton(trial),
      ...names.map((name) => numberText(trial.values[name])), code({}, trial.choices)])));

  show("failures", !study.failures.length ? faint("None.") : table(["count", "status", "trials", "cause"],
    study.failures.map(({ status, cause, trials, suspects }) => [trials.length, status,
      [...trials.slice(0, 8).map((number) => trialButton(numbered.get(number))), trials.length > 8 ? "\u2026" : ""],
      [html("pre", {}, cause), suspects.map((text) => faint(`Always with ${text}, which never worked`))]])));

  const ranges = table(["parameter", "values", "tried"], study.ranges);
  show("ranges", study.ranges.length <= 24 ? ranges
    : html("details", {}, html("summary", {}, `All ${study.ranges.length}`), ranges));
  show("identity", table([], [["kind", study.kind], ...Object.entries(study.identity ?? {}).map(
    ([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)])]));
}

function setUpControls() {
  const telling = [...study.objectives, ...study.limits].map(({ name }) => name);
  telling.splice(study.objectives.length, 0, "energy", "error");
  const varies = (name) => new Set(study.trials.filter((trial) => has(trial, name))
    .map((trial) => valueOf(trial, name))).size > 1;
  const picks = [...new Set([objective, ...telling.filter(varies)])];
  const names = [...new Set([objective, ...study.measurements]), TRIAL_AXIS];
  const defaults = picks.length > 1 ? picks : [TRIAL_AXIS, objective];
  ["across", "up", "colour"].forEach((id, at) => {
    show(id, names.map((name) => html("option", { value: name }, name)));
    byId(id).value = defaults[at] ?? TRIAL_AXIS;
    byId(id).addEventListener("change", drawTradeOffs);
  });
  const values = study.trials.filter((trial) => has(trial, objective))
    .map((trial) => valueOf(trial, objective));
  byId("zoom").checked = values.length > 8 && most(values) > 3 * least(values);
  byId("zoom").addEventListener("change", () => choose(chosen));
}

document.title = `${study.name} - Dynotune report`;
show("name", study.name);
show("goal", `Goal: ${study.goal}`);
show("origin", study.begun ? `Begun on ${study.host}, ${study.begun}` : "");
setUpControls();
showFigures();
showTables();
choose(chosen);
