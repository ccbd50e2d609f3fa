// The picture of each table's columns by fidelity, and source and target side by side.
/* exported searchText, tablesSection */

/** From worst to best. @type {Fidelity[]} */
const FIDELITIES = ["refused", "lossy", "checked", "text", "exact"];
const FIDELITY_NAMES = { refused: "Refused", lossy: "Lossy", checked: "Checked", text: "As text", exact: "Exact" };
const FIDELITY_MEANINGS = {
  refused: "Cannot be carried until you decide how.",
  lossy: "Some values lose detail, in a way that is named here.",
  checked: "Arrives exactly, or a value that does not fit stops the copy.",
  text: "Every value is kept, written as text.",
  exact: "Every value arrives as it is.",
};
const TABLE_STATES = {
  missing: ", which will be created.",
  matches: ", which exists and matches.",
  differs: ", which exists and does not match.",
  unknown: ".",
};
/** With no more tables than this, they start open. */
const FEW_TABLES = 3;

/** @param {Fidelity} fidelity */
function badge(fidelity) {
  return element("span", { class: "badge" }, mark(fidelity), FIDELITY_NAMES[fidelity]);
}

/** @param {string} type */
function typeText(type) {
  return element("code", {}, type || "no type");
}

/** @param {ColumnPlan[]} columns @param {Fidelity} fidelity */
function countHaving(columns, fidelity) {
  return sum(columns, (column) => Number(column.fidelity === fidelity));
}

/** @param {ColumnPlan[]} columns */
function tally(columns) {
  return FIDELITIES.flatMap((fidelity) => {
    const count = countHaving(columns, fidelity);
    return count > 0 ? [`${figure(count)} ${FIDELITY_NAMES[fidelity].toLowerCase()}`] : [];
  }).join(", ");
}

/** @type {WeakMap<Subject, string>} */
const searchTexts = new WeakMap();

/** @param {Subject} subject */
function searchText(subject) {
  const known = searchTexts.get(subject);
  if (known !== undefined) return known;
  const { table, column, questions } = subject;
  const names = table ? [`${fullName(table.source)}.${column?.source ?? ""}`, fullName(table.target)] : [];
  const own = column ? [column.target, column.source_type, column.target_type] : [];
  const text = [...names, ...own, ...questions.map(({ finding }) => finding.code)].join(" ").toLowerCase();
  searchTexts.set(subject, text);
  return text;
}

/** Names the target where there are several. @param {Plan} plan @param {number | null} target */
function targetTag({ targets }, target) {
  return targets.length > 1 && target !== null && element("span", { class: "tag" }, `Target ${target + 1}`);
}

/** @param {Change} change */
function changeWords({ kind, column, from, to }) {
  if (kind === "add") return `add ${column} ${to}`;
  return kind === "retype" ? `change ${column} from ${from} to ${to}` : `let ${column} take NULL`;
}

/** @param {Scan} scan */
function scanView({ rows, unfit, changed, examples, untried }) {
  const found = [
    unfit > 0 && `${counted(unfit, "value")} would stop the copy`,
    changed > 0 && `${counted(changed, "value")} would be changed`,
  ].filter(Boolean);
  const example = (/** @type {Scan["examples"][number]} */ { key, value, code }) =>
    element("li", {}, nameText(key), ": ", element("code", {}, value), ` (${code ?? "would be changed"})`);
  const outcome = found.length > 0 ? element("strong", {}, found.join(" and ")) : "no value fails or changes";
  return element(
    "div",
    { class: "scan" },
    element("p", {}, `Scanned ${counted(rows, "row")}: `, outcome, "."),
    examples.length > 0 && element("ul", {}, examples.map(example)),
    untried.length > 0 && element("p", {}, `Only the target can check for: ${untried.join(", ")}.`),
  );
}

/** @param {ColumnSubject} subject @param {Choices} choices @param {boolean} isPaper */
function columnRow({ column, questions }, choices, isPaper) {
  const traits = [
    column.key && "key",
    !column.key && !column.nullable && "not\u00a0null",
    column.sparse && "sparse",
    column.collation && `collation ${column.collation}`,
    column.default && `default ${column.default}`,
    column.derived,
  ].filter(Boolean);
  const landing = column.target_type !== null && [
    element("div", {}, nameText(column.target), " ", element("small", { class: "quiet" }, traits.join(", "))),
    typeText(column.target_type),
  ];
  const views = () => questions.map((question) => questionView(question, choices, isPaper));
  const hasRemedies = !isPaper && questions.some(({ finding }) => finding.remedies.length > 0);
  const remedies = () => {
    const reasons = questions.map(({ finding }) => element("p", {}, sentence(finding.reason)));
    const chosen = live(element("strong"), (node) => {
      node.textContent = [...new Set(questions.map((question) => chosenWords(question, choices)))].join(" ");
    });
    return [element("div", { class: "reasons" }, reasons, chosen), disclosure(["Remedies"], views)];
  };
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, element("div", {}, nameText(column.source)), typeText(column.source_type)),
    element("td", {}, landing || element("span", { class: "quiet" }, "not carried")),
    element("td", {}, badge(column.fidelity)),
    element("td", {}, column.scan && scanView(column.scan), hasRemedies ? remedies() : views()),
  );
}

/**
 * A table with those of its columns that the filter matches.
 * @typedef {{subject: TableSubject, columns: ColumnSubject[]}} Match
 */

/** @param {Match} match @param {Choices} choices @param {boolean} isPaper */
function tableDetail({ subject, columns }, choices, isPaper) {
  const { table, questions } = subject;
  const isFiltered = columns.length < table.columns.length;
  const headings = ["Source", "Target", "Fidelity", "What to know"].map((text) => element("th", {}, text));
  const landing = ["Goes to ", nameText(fullName(table.target)), TABLE_STATES[table.state]];
  const added = table.with.map(({ kind, name }) => `${name} (${kind.replace("-", " ")})`);
  return [
    element("p", { class: "landing" }, landing),
    table.changes.length > 0 && element("p", {}, `It is altered: ${table.changes.map(changeWords).join("; ")}.`),
    added.length > 0 && element("p", {}, `Added after the load: ${added.join(", ")}.`),
    ...questions.map((question) => questionView(question, choices, isPaper)),
    isFiltered &&
      element("p", { class: "quiet" }, `Matching: ${columns.length} of ${counted(table.columns.length, "column")}.`),
    element(
      "table",
      { class: "columns" },
      element("thead", {}, element("tr", {}, headings)),
      element(
        "tbody",
        {},
        columns.map((column) => columnRow(column, choices, isPaper)),
      ),
    ),
  ];
}

/** @param {TableSubject} subject @param {Plan} plan @param {Choices} choices */
function tableSummary(subject, plan, choices) {
  const { table, target, questions } = subject;
  const marks = table.columns.map(({ source, fidelity }) => Object.assign(mark(fidelity), { title: source }));
  const standing = live(element("span", { class: "tag" }), (node) => {
    const isOpen = questions.some((question) => question.isRequired) && !choices.isSettled(subject);
    node.textContent = choices.leftOut(subject) ? "Left out" : isOpen ? "Needs a decision" : "";
  });
  return [
    element("span", { class: "title" }, nameText(fullName(table.source)), targetTag(plan, target), standing),
    element("span", { class: "strip" }, marks),
    element("span", { class: "quiet" }, tally(table.columns)),
  ];
}

/**
 * The legend, whose entries are also the filter.
 * @param {ColumnPlan[]} columns
 * @param {Set<Fidelity>} wanted
 * @param {() => void} refilter
 */
function legend(columns, wanted, refilter) {
  const entries = FIDELITIES.map((fidelity) => {
    const box = element("input", { type: "checkbox" });
    box.addEventListener("change", () => {
      if (box.checked) wanted.add(fidelity);
      else wanted.delete(fidelity);
      refilter();
    });
    const count = element("span", { class: "count" }, ` ${figure(countHaving(columns, fidelity))} `);
    return labelled(box, badge(fidelity), count, element("small", {}, FIDELITY_MEANINGS[fidelity]));
  });
  const hint = element("span", { class: "screen-only" }, " Tick a kind to see only those columns.");
  return element("fieldset", { class: "legend" }, element("legend", {}, "Each square is a column.", hint), entries);
}

/**
 * @param {Survey} survey
 * @param {Choices} choices
 * @param {Search} search
 */
function tablesSection({ plan, tables, columns }, choices, search) {
  /** @type {Set<Fidelity>} */
  const wanted = new Set();
  const targets = plan.targets.map(({ endpoint }, index) => element("option", {}, `Target ${index + 1}: ${endpoint}`));
  const targetMenu = element("select", { "aria-label": "Target" }, element("option", {}, "All targets"), targets);
  /** @type {PagedList<Match>} */
  const list = new PagedList("table", 100, (matches, isPaper) =>
    matches.map((match) => {
      const summary = tableSummary(match.subject, plan, choices);
      const isOpen = isPaper || matches.length <= FEW_TABLES;
      const details = disclosure(summary, () => tableDetail(match, choices, isPaper), isOpen);
      return Object.assign(details, { className: "table" });
    }),
  );
  const isWanted = (/** @type {{fidelity: Fidelity}} */ { fidelity }) => wanted.size === 0 || wanted.has(fidelity);
  const refilter = () => {
    const matches = tables
      .filter(({ target }) => [0, target + 1].includes(targetMenu.selectedIndex))
      .map((subject) => ({
        subject,
        columns: subject.columns.filter((own) => isWanted(own.column) && search.has(own)),
      }))
      .filter(({ subject, columns }) => {
        return columns.length > 0 || (search.has(subject) && subject.questions.some((own) => isWanted(own.finding)));
      });
    list.show(matches, tables.length);
  };
  targetMenu.addEventListener("change", refilter);
  search.follow(refilter);
  return section(
    "tables",
    "Tables",
    legend(
      columns.map(({ column }) => column),
      wanted,
      refilter,
    ),
    targets.length > 1 && element("p", { class: "screen-only" }, targetMenu),
    list.node,
  );
}
