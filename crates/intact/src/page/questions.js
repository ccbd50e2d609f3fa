// The plan as questions that a remedy can answer, and those of them that must be decided.
/* exported Survey, skipSlot */

/**
 * The source, or a table or column on its way to one target.
 * @typedef {object} Place
 * @property {number | null} target
 * @property {number | null} tableIndex The same in every target.
 * @property {TablePlan | null} table
 * @property {ColumnPlan | null} column
 */

/** @typedef {Place & {questions: Question[]}} Subject */
/** @typedef {Subject & {column: ColumnPlan}} ColumnSubject */
/** @typedef {Subject & {table: TablePlan, target: number, columns: ColumnSubject[]}} TableSubject */

/**
 * A remedy that the file can hold.
 * @typedef {object} Way
 * @property {string} summary
 * @property {(Setting & {slot: string})[]} settings Two with one slot cannot both be in the file, unless equal.
 * @property {"table" | "column" | null} leavesOut
 * @property {"key" | "cursor" | "format" | null} asks What the reader must supply for its value.
 * @property {boolean} isRunWide
 * @property {boolean} isPartial It mends only some of a table's differences.
 */

/** @param {number | null} tableIndex @param {string | null} column */
function skipSlot(tableIndex, column) {
  return JSON.stringify([tableIndex, column]);
}

class Question {
  /** @type {Way[] | undefined} */
  #ways;
  /** Those with the same finding about the same type, with this one. @type {Question[]} */
  alike = [];

  /**
   * @param {Place} place
   * @param {Finding} finding
   * @param {FileSection[]} sections
   * @param {string[]} differences
   */
  constructor(place, finding, sections, differences = []) {
    this.place = place;
    this.finding = finding;
    this.sections = sections;
    this.differences = differences;
  }

  get isRequired() {
    return this.finding.fidelity === "refused";
  }

  /** The column's type without its size. */
  get typeFamily() {
    return this.place.column?.source_type.replace(/\(.*\)/s, "");
  }

  get advice() {
    return this.finding.remedies.filter((remedy) => remedy.toml === null).map((remedy) => remedy.summary);
  }

  /** Read on demand, since most of a large plan's questions are never looked at. */
  get ways() {
    this.#ways ??= this.#joinColumns(
      this.finding.remedies.flatMap(({ summary, toml }) => (toml === null ? [] : [this.#way(summary, toml)])),
    );
    return this.#ways;
  }

  /** @param {string} summary @param {string} toml @returns {Way} */
  #way(summary, toml) {
    const settings = readSettings(toml, this.place.target, this.sections).map((setting) => {
      const { target, header, key, value, column } = setting;
      // A column can accept several rules at once.
      const slot = [target, header, key, key === "accept" ? value : ""].join("\n");
      return { ...setting, slot: key === "skip" ? skipSlot(this.place.tableIndex, column) : slot };
    });
    const [{ header, key, column }] = settings;
    const skipped = column === null ? "table" : "column";
    return {
      summary,
      settings,
      leavesOut: key === "skip" ? skipped : null,
      asks: key === "key" || key === "cursor" || key === "format" ? key : null,
      isRunWide: !header.includes("tables."),
      isPartial: false,
    };
  }

  /**
   * A table that differs has a remedy for each column at fault, and needs them all.
   * @param {Way[]} ways
   * @returns {Way[]}
   */
  #joinColumns(ways) {
    const byColumn = ways.filter((way) => way.settings[0].column !== null);
    if (this.differences.length === 0 || byColumn.length === 0) return ways;
    const joined = {
      ...byColumn[0],
      summary: byColumn.map((way) => `${way.summary} (${way.settings[0].column})`).join("; "),
      settings: byColumn.flatMap((way) => way.settings),
      leavesOut: null,
      isPartial: byColumn.length < this.differences.length,
    };
    return [joined, ...ways.filter((way) => !byColumn.includes(way))];
  }
}

class Survey {
  /** @type {Map<string, Question[]>} */
  #alike = new Map();
  #sections;

  /** @param {PlanData} data */
  constructor({ plan, file }) {
    this.#sections = file.sections;
    this.plan = plan;
    /** @type {TableSubject[]} */
    this.tables = plan.targets.flatMap(({ tables }, target) =>
      tables.map((table, tableIndex) => this.#table({ target, tableIndex, table, column: null })),
    );
    this.columns = this.tables.flatMap((table) => table.columns);
    const source = { target: null, tableIndex: null, table: null, column: null };
    const ofSource = plan.source.refusals.map((finding) => ({ ...source, questions: [this.#ask(source, finding)] }));
    /** @type {Subject[]} */
    this.decisions = [...ofSource, ...this.tables.flatMap((table) => [table, ...table.columns])].filter((subject) =>
      subject.questions.some((question) => question.isRequired),
    );
    /** The columns with values that would stop a copy. */
    this.stops = this.columns.filter(({ column }) => column.scan?.unfit);
    /** @type {Subject[]} */
    this.due = [...new Set([...this.decisions, ...this.stops])];
    /** @type {Subject[]} */
    this.losses = [
      ...this.tables.filter(({ table }) => table.findings.some((finding) => finding.fidelity === "lossy")),
      ...this.columns.filter(({ column }) => column.fidelity === "lossy"),
    ];
  }

  /** @param {Place & {table: TablePlan, target: number}} place @returns {TableSubject} */
  #table(place) {
    const { table } = place;
    const questions = table.findings.map((finding) => this.#ask(place, finding));
    if ((table.state === "differs" || table.occupied) && !questions.some((question) => question.isRequired)) {
      const [code, problem] = table.state === "differs" ? ["differs", "does not match"] : ["rows", "has rows already"];
      const reason = `the target's table ${fullName(table.target)} ${problem}`;
      const { remedies, differences } = table;
      questions.unshift(this.#ask(place, { code, fidelity: "refused", reason, remedies }, differences));
    }
    return { ...place, questions, columns: table.columns.map((column) => this.#column({ ...place, column })) };
  }

  /** @param {Place & {column: ColumnPlan}} place @returns {ColumnSubject} */
  #column(place) {
    const { findings, scan } = place.column;
    const questions = findings.map((finding) => this.#ask(place, finding));
    const isTheScans = (/** @type {Remedy} */ remedy) => remedy.toml === scan?.cast?.toml;
    if (scan?.cast && !findings.some((finding) => finding.remedies.some(isTheScans))) {
      const reason = "the scan found a type that holds all of today's values";
      questions.unshift(this.#ask(place, { code: "scan", fidelity: "checked", reason, remedies: [scan.cast] }));
    }
    return { ...place, questions };
  }

  /** @param {Place} place @param {Finding} finding @param {string[]} [differences] */
  #ask(place, finding, differences) {
    const question = new Question(place, finding, this.#sections, differences);
    const likeness = [place.target, finding.code, finding.fidelity, question.typeFamily].join(" ");
    question.alike = this.#alike.get(likeness) ?? [];
    question.alike.push(question);
    this.#alike.set(likeness, question.alike);
    return question;
  }
}
