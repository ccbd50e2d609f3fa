// The plan's page: the verdict, what needs a decision, the tables, what else to know, and the files to save.

/** @typedef {{survey: Survey, choices: Choices, search: Search}} PlanPage */

/** One search for every list. */
class Search {
  /** @type {string[]} */
  #words = [];
  /** @type {(() => void)[]} */
  #followers = [];
  node = searchBox("Search tables, columns and types", (words) => {
    this.#words = words;
    for (const refilter of this.#followers) refilter();
  });

  /** @param {Subject} subject */
  has(subject) {
    return this.#words.every((word) => searchText(subject).includes(word));
  }

  /** Calls it now, and whenever the words change. @param {() => void} refilter */
  follow(refilter) {
    this.#followers.push(refilter);
    refilter();
  }
}

/** @param {string} name @param {string} text */
function saveFile(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  // Some browsers read it only once the reader has picked a folder.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Survey} survey */
function planVerdict({ decisions, stops, due, losses }) {
  const lossy = losses.length > 0 ? " Some values can lose detail, as listed under Losses." : "";
  if (decisions.length > 0) {
    const meaning = "A copy cannot go through until each is settled. Choose below, then save the pipeline file.";
    return { verdict: `${counted(due.length, "decision")} to make`, isGood: false, meaning };
  }
  if (stops.length > 0) {
    const meaning = `The scan found values that do not fit in ${counted(stops.length, "column")}.`;
    return { verdict: "A copy would stop", isGood: false, meaning };
  }
  return { verdict: "Ready", isGood: true, meaning: `Nothing needs a decision.${lossy}` };
}

/** @param {TargetPlan} target */
function targetOverview({ endpoint, strict, tables }) {
  const columns = tables.flatMap((table) => table.columns);
  const shares = FIDELITIES.flatMap((fidelity) => {
    const share = mark(fidelity);
    share.style.flexGrow = String(countHaving(columns, fidelity));
    return share.style.flexGrow === "0" ? [] : [share];
  });
  const states = Object.entries({
    missing: "to create",
    matches: "existing",
    differs: "not matching",
    unknown: "planned without a server",
  }).flatMap(([state, words]) => {
    const count = sum(tables, (table) => Number(table.state === state));
    return count > 0 ? [`${counted(count, "table")} ${words}`] : [];
  });
  return [
    nameText(endpoint),
    element("div", { class: "shares" }, shares),
    element("p", {}, `${states.join(", ")}. ${counted(columns.length, "column")}: ${tally(columns)}.`),
    strict && element("p", {}, "Strict: a value that would change stops the copy."),
  ];
}

/**
 * @param {PlanPage} page
 * @param {Subject} subject
 * @param {boolean} isPaper
 */
function subjectCard({ survey: { plan }, choices }, subject, isPaper) {
  const { table, column, target, questions } = subject;
  const required = questions.filter((question) => question.isRequired);
  const isDue = required.length > 0 || Boolean(column?.scan?.unfit);
  const notable = questions.filter(({ finding }) => ["lossy", "checked"].includes(finding.fidelity));
  const standing = element("span", { class: "tag" });
  const card = element(
    "article",
    {},
    element(
      "div",
      { class: "head" },
      element("h3", {}, nameText(subjectName(subject)), targetTag(plan, target)),
      standing,
    ),
    column &&
      element("p", {}, typeText(column.source_type), column.target_type && [" → ", typeText(column.target_type)]),
    !table && element("p", {}, "Its changes cannot be followed yet."),
    column?.scan && scanView(column.scan),
    (required.length > 0 ? required : notable).map((question) => questionView(question, choices, isPaper)),
  );
  return live(card, () => {
    const isSettled = choices.isSettled(subject);
    card.className = `card ${isSettled ? "exact" : isDue ? "refused" : "lossy"}`;
    standing.textContent = isSettled ? "Chosen" : isDue ? "Open" : "";
  });
}

/**
 * @param {PlanPage} page
 * @param {string} noun
 * @param {Subject[]} subjects
 */
function cardList(page, noun, subjects) {
  const pageSize = 20;
  /** @type {PagedList<Subject>} */
  const list = new PagedList(noun, pageSize, (shown, isPaper) =>
    element(
      "div",
      { class: "cards" },
      shown.map((subject) => subjectCard(page, subject, isPaper)),
    ),
  );
  const onlyOpen = element("input", { type: "checkbox" });
  const refilter = () => {
    const isWanted = (/** @type {Subject} */ subject) => !onlyOpen.checked || !page.choices.isSettled(subject);
    list.show(
      subjects.filter((subject) => page.search.has(subject) && isWanted(subject)),
      subjects.length,
    );
  };
  onlyOpen.addEventListener("change", refilter);
  page.search.follow(refilter);
  const filter = element("p", { class: "screen-only" }, labelled(onlyOpen, "Hide those that have a choice now"));
  return [subjects.length > pageSize && filter, list.node];
}

/** @param {PlanPage} page */
function decisionsSection(page) {
  const { due } = page.survey;
  return due.length > 0 && section("decisions", "Decisions", cardList(page, "decision", due));
}

/** @param {PlanPage} page */
function lossesSection(page) {
  const { losses, plan } = page.survey;
  const effect = plan.targets.every((target) => target.strict)
    ? "The copy is strict, so a value that would change stops it."
    : "These need no decision. The copy counts the values that it changes.";
  return losses.length > 0 && section("losses", "Losses", element("p", {}, effect), cardList(page, "finding", losses));
}

/** @param {PlanPage} page @param {boolean} hasValues */
function scanSection({ survey, search }, hasValues) {
  const scans = survey.columns.flatMap((subject) => (subject.column.scan ? [{ subject, ...subject.column.scan }] : []));
  if (scans.length === 0) return null;
  const clean = sum(scans, ({ unfit, changed }) => Number(unfit + changed === 0));
  const notable = scans.filter(({ unfit, changed, untried }) => unfit + changed + untried.length > 0);
  /** @type {PagedList<(typeof scans)[number]>} */
  const list = new PagedList("column", 50, (shown) =>
    shown.map((scan) => {
      const { subject } = scan;
      const title = element("h3", {}, nameText(subjectName(subject)), targetTag(survey.plan, subject.target));
      return element("div", { class: "entry" }, title, scanView(scan));
    }),
  );
  search.follow(() =>
    list.show(
      notable.filter(({ subject }) => search.has(subject)),
      notable.length,
    ),
  );
  const tried = `Tried on their real values: ${counted(scans.length, "column")}.`;
  return section(
    "scan",
    "Scan",
    element("p", {}, `${tried} In ${figure(clean)} of them no value fails or changes.`),
    !hasValues && clean < scans.length && valuesWithheld(),
    list.node,
  );
}

/** @param {Subject} subject */
function subjectName({ table, column }) {
  return table ? fullName(table.source) + (column ? `.${column.source}` : "") : "The source";
}

/**
 * What to know, each with the names that it is about.
 * @param {Survey} survey
 */
function gatherNotes({ plan, tables, columns }) {
  /** @type {Map<string, string[]>} */
  const notes = new Map([`Reading: ${plan.source.consistency}`, ...plan.source.notes].map((note) => [note, []]));
  const add = (/** @type {number | null} */ target, /** @type {string} */ words, /** @type {string} */ about) => {
    const note = plan.targets.length > 1 && target !== null ? `Target ${target + 1}: ${words}` : words;
    const names = notes.get(note) ?? [];
    names.push(about);
    notes.set(note, names);
  };
  for (const view of plan.source.views_left_out) {
    add(null, "Views, and foreign, virtual and extensions' tables, are left out unless they are named", fullName(view));
  }
  for (const { target, table } of tables) {
    for (const change of table.changes)
      add(target, `The table ${fullName(table.target)} is altered`, changeWords(change));
  }
  const added = { defaults: "Defaults", identity: "Numbering", indexes: "Indexes", "foreign-keys": "Foreign keys" };
  for (const { target, table } of tables) {
    for (const { kind, name } of table.with) {
      add(target, `${added[kind]}, added after the load`, `${fullName(table.target)}.${name}`);
    }
  }
  for (const subject of [...tables, ...columns]) {
    for (const { fidelity, code, reason } of subject.questions.map((question) => question.finding)) {
      if (["exact", "text"].includes(fidelity) && code !== "as-text") add(subject.target, reason, subjectName(subject));
    }
  }
  return [...notes];
}

/** @param {Survey} survey */
function notesSection(survey) {
  const fewNames = 8;
  /** @type {PagedList<[string, string[]]>} */
  const list = new PagedList("note", 50, (notes, isPaper) =>
    notes.map(([note, names]) => {
      const named = () => [element("p", { class: "quiet" }, names.join(", "))];
      const isShort = isPaper || names.length <= fewNames;
      const about = isShort ? named() : disclosure([`All ${figure(names.length)}`], named);
      return element("div", { class: "entry" }, element("p", {}, sentence(note)), names.length > 0 && about);
    }),
  );
  return section("notes", "Notes", list.show(gatherNotes(survey)));
}

/** @param {PlanPage} page */
function standingWords({ survey: { tables, due }, choices }) {
  if (tables.length > 0 && tables.every((table) => choices.leftOut(table))) return "Every table is left out";
  const open = sum(due, (subject) => Number(!choices.isSettled(subject)));
  if (due.length === 0) return "Nothing to decide";
  return open > 0 ? `${figure(open)} of ${counted(due.length, "decision")} open` : "No decision is open";
}

/** @param {PlanPage} page @param {PlanData["file"]} file */
function fileParts(page, { sections, variables }) {
  const text = () => pipelineText(sections, page.choices.settings());
  const saver = () =>
    Object.assign(
      button("Save intact.toml", () => saveFile("intact.toml", text())),
      { className: "main" },
    );
  const standing = (/** @type {Record<string, string>} */ attributes) =>
    live(element("strong", attributes), (node) => (node.textContent = standingWords(page)));
  const preview = element("pre", { tabindex: "0", role: "region", "aria-label": "intact.toml" });
  const variable = (/** @type {(typeof variables)[number]} */ { name, holds }) =>
    element("li", {}, element("code", {}, name), " to ", element("code", {}, holds), ", with its password");
  return {
    bar: element("div", { class: "bar screen-only" }, page.search.node, standing({ role: "status" }), saver()),
    section: section(
      "file",
      "Pipeline file",
      element("p", {}, [
        standing({}),
        ". This file holds the plan's settings and your choices, which the page forgets when it is closed. ",
        "Whoever runs the copy checks it with ",
        element("code", {}, `intact plan --file intact.toml${page.survey.stops.length > 0 ? " --scan" : ""}`),
        ", since one choice can bring up another.",
      ]),
      variables.length > 0 && [
        element("p", {}, "It holds no password. Before it is used, set each of these environment variables:"),
        element("ul", {}, variables.map(variable)),
      ],
      live(preview, () => (preview.textContent = text())),
      element("p", { class: "screen-only" }, saver()),
    ),
  };
}

/** @param {PlanData} data */
function ddlSection({ plan, ddl }) {
  const scripts = ddl.flatMap((script, target) => {
    if (!script) return [];
    /** @type {PagedList<string>} */
    const list = new PagedList("line", 500, (lines) => element("pre", { tabindex: "0" }, lines.join("\n")));
    const saver = button("Save as SQL", () =>
      saveFile(ddl.length > 1 ? `target-${target + 1}.sql` : "target.sql", script),
    );
    const content = () => [list.show(script.trimEnd().split("\n")), element("p", { class: "screen-only" }, saver)];
    return [disclosure(["Statements for ", nameText(plan.targets[target].endpoint), targetTag(plan, target)], content)];
  });
  const caveat = element("p", {}, "The statements that create the tables, as planned before any choice on this page.");
  return scripts.length > 0 && section("ddl", "DDL", caveat, scripts);
}

/** @param {PlanData} data */
function drawPlan(data) {
  const { source, targets } = data.plan;
  const page = { survey: new Survey(data), choices: new Choices(), search: new Search() };
  const file = fileParts(page, data.file);
  const sections = [
    decisionsSection(page),
    tablesSection(page.survey, page.choices, page.search),
    lossesSection(page),
    scanSection(page, data.values),
    notesSection(page.survey),
    file.section,
    ddlSection(data),
  ].filter((own) => own instanceof HTMLElement);
  const ends = facts([
    { term: "Source", words: [nameText(source.endpoint), element("span", { class: "quiet" }, ` (${source.engine})`)] },
    ...targets.map((target, index) => ({ term: targetTitle(index, targets.length), words: targetOverview(target) })),
  ]);
  const links = sections.map(({ id, firstChild }) => element("a", { href: `#${id}` }, firstChild?.textContent));
  document.body.append(
    masthead(data, { kind: "Planned", ...planVerdict(page.survey) }, ends),
    element("nav", { class: "screen-only", "aria-label": "Sections" }, links),
    element("main", {}, file.bar, sections),
  );
}

drawPlan(/** @type {PlanData} */ (readData()));
