// The verification's page: the record that people sign off.

/** @param {TableVerification} table */
function differingRows({ missing, extra, changed }) {
  return missing + extra + changed;
}

/** @param {TableVerification} table */
function isSame(table) {
  return table.exists && differingRows(table) === 0;
}

/** @param {TableVerification[]} tables */
function outcomeWords(tables) {
  const [differing, all] = [sum(tables, (table) => Number(!isSame(table))), counted(tables.length, "table")];
  const [rows, accepted, lagging, repaired] = /** @type {const} */ (["rows", "accepted", "lagging", "repaired"]).map(
    (count) => sum(tables, (table) => table[count]),
  );
  return [
    differing > 0
      ? `Differs from the source in ${figure(differing)} of ${all}.`
      : `Holds the source's ${counted(rows, "row")} in ${all}.`,
    accepted > 0 && `${counted(accepted, "value")} changed as the plan says.`,
    lagging > 0 && `${counted(lagging, "row")} still on the way.`,
    repaired > 0 && `${counted(repaired, "row")} repaired before this comparison.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** The last three are shown only where some table has any. */
const COUNTS = /** @type {const} */ ([
  { key: "rows", title: "Rows", meaning: "Rows in the source." },
  { key: "missing", title: "Missing", meaning: "Rows that only the source has." },
  { key: "extra", title: "Extra", meaning: "Rows that only the target has." },
  { key: "changed", title: "Changed", meaning: "Rows whose key both have, with other values." },
  { key: "accepted", title: "Accepted", meaning: "Values changed by a loss that the plan states. They are no damage." },
  { key: "lagging", title: "On the way", meaning: "Rows that a running sync has yet to apply. They are no damage." },
  { key: "repaired", title: "Repaired", meaning: "Rows put right before this comparison." },
]);

/** @param {TableVerification[]} tables */
function countsInUse(tables) {
  return COUNTS.filter(({ key }, index) => index < COUNTS.length - 3 || tables.some((table) => table[key] > 0));
}

/** @param {TableVerification[]} tables @param {ReturnType<typeof countsInUse>} counts */
function countsTable(tables, counts) {
  const row = (/** @type {TableVerification} */ table) => {
    const [source, target] = [fullName(table.source), fullName(table.target)];
    const result = isSame(table) ? "Same" : table.exists ? "Differs" : "No such table";
    const sign = mark(isSame(table) ? "exact" : "refused");
    const origin = source !== target && element("div", { class: "quiet" }, "from ", nameText(source));
    return element(
      "tr",
      {},
      element("th", { scope: "row" }, nameText(target), origin),
      element("td", {}, element("span", { class: "badge" }, sign, result)),
      counts.map(({ key, title }) =>
        element("td", { class: "figure", "data-title": title }, table.exists ? figure(table[key]) : "–"),
      ),
    );
  };
  const headings = [
    element("th", {}, "Table"),
    element("th", {}, "Result"),
    ...counts.map(({ title }) => element("th", { class: "figure" }, title)),
  ];
  const head = element("thead", {}, element("tr", {}, headings));
  return element("table", { class: "counts" }, head, element("tbody", {}, tables.map(row)));
}

/** @param {Difference} difference */
function differenceRow({ kind, key, columns }) {
  const values = columns.map(({ column, source, target }) =>
    element(
      "div",
      {},
      nameText(column),
      facts([
        { term: "source", words: element("code", {}, source) },
        { term: "target", words: element("code", {}, target) },
      ]),
    ),
  );
  const keyText = key.map(({ column, value }) => `${column} = ${value}`).join(", ");
  const row = element("p", {}, element("strong", {}, kind), " ", element("code", {}, keyText));
  return element("div", { class: "entry" }, row, values);
}

/** @param {TableVerification} table */
function differingColumns({ differences, changed }) {
  const rows = differences.filter(({ kind }) => kind === "changed");
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { column } of rows.flatMap((row) => row.columns)) counts.set(column, (counts.get(column) ?? 0) + 1);
  const among = rows.length < changed ? `, among the first ${counted(rows.length, "changed row")}` : "";
  const items = [...counts].map(([column, count]) => element("li", {}, nameText(column), `: ${counted(count, "row")}`));
  return items.length > 0 && [element("p", {}, `The columns that differ${among}:`), element("ul", {}, items)];
}

/** @param {TableVerification} table @param {boolean} hasValues */
function differenceCard(table, hasValues) {
  const kinds = /** @type {const} */ (["missing", "extra", "changed"]).filter((kind) => table[kind] > 0);
  const counts = kinds.map((kind) => counted(table[kind], `${kind} row`)).join(", ");
  const unlisted = differingRows(table) - table.differences.length;
  return element(
    "article",
    { class: "card differences refused" },
    element("h4", {}, nameText(fullName(table.target))),
    element("p", {}, table.exists ? `${counts}.` : "The target has no such table."),
    differingColumns(table),
    hasValues && table.differences.map(differenceRow),
    hasValues && unlisted > 0 && element("p", {}, `And ${figure(unlisted)} more. A higher --limit lists them.`),
  );
}

/** @param {TargetVerification} target @param {string} title @param {boolean} hasValues */
function targetPart({ endpoint, tables }, title, hasValues) {
  const counts = countsInUse(tables);
  const differing = tables.filter((table) => !isSame(table));
  /** @type {PagedList<TableVerification>} */
  const countsList = new PagedList("table", 100, (shown) => countsTable(shown, counts));
  /** @type {PagedList<TableVerification>} */
  const cards = new PagedList("table", 10, (shown) => shown.map((table) => differenceCard(table, hasValues)));
  const node = element(
    "section",
    {},
    element("h2", {}, `${title}: `, nameText(endpoint)),
    countsList.node,
    element(
      "div",
      { class: "quiet key" },
      facts(counts.map(({ title, meaning }) => ({ term: title, words: meaning }))),
    ),
    differing.length > 0 && [element("h3", {}, "Differences"), !hasValues && valuesWithheld(), cards.node],
  );
  const search = (/** @type {string[]} */ words) => {
    const isWanted = (/** @type {TableVerification} */ { source, target }) =>
      words.every((word) => `${fullName(source)} ${fullName(target)}`.toLowerCase().includes(word));
    countsList.show([...differing, ...tables.filter(isSame)].filter(isWanted), tables.length);
    cards.show(differing.filter(isWanted), differing.length);
  };
  search([]);
  return { node, search };
}

/** @param {PageData} data @param {string} verdict */
function signOff({ made }, verdict) {
  const lines = ["Name", "Role", "Date", "Signature"].map((words) => element("div", {}, words));
  // It may land on a sheet of its own, so it says what is being signed.
  const record = element("p", {}, `For the verification of ${timeWords(made)}, whose result is: ${verdict}.`);
  return section("sign-off", "Sign-off", record, element("div", { class: "signatures" }, lines));
}

/** @param {VerifyData} data */
function drawVerification(data) {
  const { targets, seconds } = data.verification;
  const isGood = targets.every(({ tables }) => tables.every(isSame));
  const title = (/** @type {number} */ index) => targetTitle(index, targets.length);
  const verdict = isGood ? "The copy matches the source" : "The copy differs from the source";
  const meaning = "The tables were compared in full, and not by a sample.";
  const ends = facts([
    { term: "Source", words: nameText(data.source) },
    ...targets.map(({ endpoint, tables }, index) => ({
      term: title(index),
      words: [nameText(endpoint), element("p", {}, outcomeWords(tables))],
    })),
    { term: "Took", words: `${seconds.toFixed(1)} seconds` },
  ]);
  const parts = targets.map((target, index) => targetPart(target, title(index), data.values));
  const search = searchBox("Search tables", (words) => parts.forEach((part) => part.search(words)));
  document.body.append(
    masthead(data, { kind: "Compared", verdict, isGood, meaning }, ends),
    element(
      "main",
      {},
      element(
        "div",
        { class: "bar screen-only" },
        search,
        button("Print", () => print()),
      ),
      parts.map((part) => part.node),
      signOff(data, verdict),
    ),
  );
}

drawVerification(/** @type {VerifyData} */ (readData()));
