// The controls that choose remedies. They are all redrawn from the choices, so one question can be shown twice.
/* exported sentence, questionView */

/** @type {WeakMap<Element, () => void>} */
const redrawers = new WeakMap();
let radioGroups = 0;

/**
 * Redraws a node after each choice, for as long as it is on the page.
 * @template {Element} Live
 * @param {Live} node
 * @param {(node: Live) => void} redraw
 */
function live(node, redraw) {
  node.setAttribute("data-live", "");
  redrawers.set(node, () => redraw(node));
  redraw(node);
  return node;
}

function redrawLive() {
  for (const node of document.querySelectorAll("[data-live]")) redrawers.get(node)?.();
}

/**
 * A reason can start with a name or a type, whose case matters, so only common words get a capital.
 * @param {string} text
 */
function sentence(text) {
  const opened = text.replace(/^(?=(an?|its?|the|typed|values) )./, (letter) => letter.toUpperCase());
  return /[.;:]$/.test(opened) ? opened : `${opened}.`;
}

/** @param {Way} way */
function wayWords({ summary, isRunWide, isPartial }) {
  const caveat = isRunWide ? " (applies to every table)" : isPartial ? " (mends only some of the differences)" : "";
  return summary[0].toUpperCase() + summary.slice(1) + caveat;
}

/**
 * Takes what a way asks for.
 * @param {Way} way
 * @param {string[]} columns
 * @param {(answer: string[]) => void} supply
 * @returns {{node: HTMLElement, show: (answer: string[]) => void}}
 */
function answerControl(way, columns, supply) {
  if (way.asks === "key") {
    const boxes = columns.map((value) => element("input", { type: "checkbox", value }));
    const labels = boxes.map((box) => labelled(box, nameText(box.value)));
    const node = element("div", { role: "group", "aria-label": "The key's columns" }, labels);
    node.addEventListener("change", () => supply(boxes.filter((box) => box.checked).map((box) => box.value)));
    return { node, show: (answer) => boxes.forEach((box) => (box.checked = answer.includes(box.value))) };
  }
  const options = () => columns.map((value) => element("option", { value }, value));
  const field =
    way.asks === "cursor"
      ? element("select", { "aria-label": "Column" }, element("option", { value: "" }, "Choose a column"), options())
      : element("input", { type: "text", "aria-label": "Format", spellcheck: "false" });
  field.addEventListener("input", () => supply(field.value ? [field.value] : []));
  return { node: element("div", {}, field), show: ([text = ""]) => (field.value = text) };
}

/** @param {Question} question @param {Choices} choices @param {string} group @param {Way} [way] */
function wayControl(question, choices, group, way) {
  const choose = (/** @type {string[]} */ answer) => {
    choices.choose(question, way && { way, answer });
    redrawLive();
  };
  const radio = element("input", { type: "radio", name: group });
  radio.addEventListener("change", () => choose(way?.asks === "format" ? [JSON.parse(way.settings[0].value)] : []));
  const columns = () => question.place.table?.columns.map((column) => column.source) ?? [];
  const control = way?.asks && answerControl(way, columns(), choose);
  control?.node.classList.add("answer");
  const words = way ? wayWords(way) : question.isRequired ? "Not decided yet" : "Keep as planned";
  return live(element("div", {}, labelled(radio, words), control?.node), () => {
    const choice = choices.current(question);
    radio.checked = choice?.way === way;
    if (!control) return;
    control.node.hidden = !radio.checked;
    control.show(choice?.answer ?? []);
  });
}

/** @param {Question} question @param {Choices} choices */
function alikeControl(question, choices) {
  const kind = question.place.column ? `${question.typeFamily} column`.trim() : "table";
  const outcome = element("span", { role: "status", class: "quiet" });
  const apply = button(`Apply to all ${counted(question.alike.length, kind)} like it`, () => {
    const count = choices.chooseAlike(question);
    redrawLive();
    outcome.textContent = `Applied to ${counted(count, kind)}.`;
  });
  return live(element("p", { class: "alike", hidden: "" }, apply, outcome), (node) => {
    const way = choices.current(question)?.way;
    // Once shown it stays, so that "not decided" can be applied to them all too.
    if (way) node.hidden = way.isRunWide || way.asks === "key" || way.asks === "cursor";
    outcome.textContent = "";
  });
}

/** @param {Question} question @param {Choices} choices */
function chosenWords(question, choices) {
  const [leftOut, choice] = [choices.leftOut(question.place), choices.current(question)];
  if (leftOut) return `The ${leftOut} is left out.`;
  return choice ? `Chosen: ${[wayWords(choice.way), ...choice.answer].join(", ")}.` : "";
}

/**
 * A finding with its remedies. On paper it gives what was chosen, or what can be if a decision is needed.
 * @param {Question} question
 * @param {Choices} choices
 * @param {boolean} isPaper
 */
function questionView(question, choices, isPaper) {
  const { finding, differences, ways, advice, place } = question;
  const reason = sentence(finding.reason);
  const list = (/** @type {string[]} */ items) =>
    items.length > 0 &&
    element(
      "ul",
      {},
      items.map((item) => element("li", {}, item)),
    );
  const rowsToo = differences.length > 0 && place.table?.occupied;
  const details = list(rowsToo ? [...differences, "it also has rows, which the next plan asks about"] : differences);
  const byHand = advice.map((words) => element("p", { class: "advice" }, `Outside this page: ${words}`));
  if (isPaper || ways.length === 0) {
    const chosen = chosenWords(question, choices);
    const open = question.isRequired && list(ways.map(wayWords));
    const outcome = chosen ? element("p", {}, element("strong", {}, chosen)) : open;
    return element(
      "div",
      { class: "question" },
      element("p", {}, reason),
      details,
      isPaper && outcome,
      !(isPaper && chosen) && byHand,
    );
  }
  const group = `way-${(radioGroups += 1)}`;
  const moot = element("p", { class: "quiet" });
  const fieldset = element(
    "fieldset",
    { class: "question" },
    element("legend", {}, reason),
    details,
    [undefined, ...ways].map((way) => wayControl(question, choices, group, way)),
    byHand,
    moot,
    place.table && question.alike.length > 1 && alikeControl(question, choices),
  );
  return live(fieldset, () => {
    fieldset.disabled = choices.leftOut(place) !== null && !choices.current(question);
    moot.hidden = !fieldset.disabled;
    moot.textContent = fieldset.disabled ? chosenWords(question, choices) : "";
  });
}
