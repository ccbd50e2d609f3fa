// What the reader has chosen. One choice can answer many questions, or make them moot.
/* exported Choices */

/**
 * @typedef {object} Choice
 * @property {Way} way
 * @property {string[]} answer What the reader supplied, if the way asks for anything.
 */

class Choices {
  /** @type {Map<Question, Choice>} */
  #made = new Map();
  /**
   * Each slot's value, and the questions whose choices gave it that.
   * @type {Map<string, {value: string, holders: Set<Question>}>}
   */
  #slots = new Map();

  /** @param {Place} place @returns {"table" | "column" | null} */
  leftOut({ tableIndex, column }) {
    if (this.#slots.has(skipSlot(tableIndex, null))) return "table";
    return column && this.#slots.has(skipSlot(tableIndex, column.source)) ? "column" : null;
  }

  /**
   * What answers a question, whether it was chosen there or elsewhere.
   * @param {Question} question
   * @returns {Choice | undefined}
   */
  current(question) {
    if (this.#made.size === 0) return undefined;
    const leftOut = this.leftOut(question.place);
    const own = leftOut ? undefined : this.#made.get(question);
    const way = question.ways.find((way) => way.leavesOut === leftOut && this.#holds(way));
    if (own || !way) return own;
    const [holder] = this.#holders(way.settings[0]);
    return { way, answer: this.#made.get(holder)?.answer ?? [] };
  }

  /** @param {Subject} subject */
  isSettled(subject) {
    if (this.leftOut(subject)) return true;
    const isAnswered = (/** @type {Question} */ question) => {
      const choice = this.current(question);
      return choice !== undefined && !choice.way.isPartial && this.#lines(question, choice).length > 0;
    };
    const required = subject.questions.filter((question) => question.isRequired);
    return required.length > 0 ? required.every(isAnswered) : subject.questions.some(isAnswered);
  }

  /** @param {Question} question @param {Choice | undefined} choice */
  choose(question, choice) {
    this.#release(question);
    // A choice that was made elsewhere would otherwise go on answering this question.
    const overruled = question.ways.filter((way) => !choice || (way.leavesOut && choice.way.leavesOut !== "table"));
    for (const way of overruled) if (way !== choice?.way && this.#holds(way)) this.#vacate(way.settings[0]);
    if (!choice) return;
    for (const setting of choice.way.settings) {
      if (choice.way.asks || this.#slots.get(setting.slot)?.value !== setting.value) this.#vacate(setting);
    }
    for (const { slot, value } of choice.way.settings) {
      this.#slots.set(slot, { value, holders: (this.#slots.get(slot)?.holders ?? new Set()).add(question) });
    }
    this.#made.set(question, choice);
  }

  /**
   * Answers the questions like this one as it is answered, where they offer that.
   * @param {Question} model
   * @returns {number} How many are now answered so.
   */
  chooseAlike(model) {
    const choice = this.current(model);
    // What was left out for another reason stays out.
    const isFree = (/** @type {Question} */ other) =>
      other === model || !this.leftOut(other.place) || this.#made.get(other)?.way.leavesOut;
    let count = 0;
    for (const other of model.alike.filter(isFree)) {
      const way = other.ways.find(({ summary }) => summary === choice?.way.summary);
      if (choice && !way) continue;
      this.choose(other, choice && way && { way, answer: choice.answer });
      count += 1;
    }
    return count;
  }

  settings() {
    return [...this.#made].flatMap(([question, choice]) => this.#lines(question, choice));
  }

  /**
   * A choice's lines, less any about what is left out.
   * @param {Question} question
   * @param {Choice} choice
   * @returns {Setting[]}
   */
  #lines({ place }, { way, answer }) {
    const isOut = (/** @type {string | null} */ column) => this.#slots.has(skipSlot(place.tableIndex, column));
    if (way.isRunWide || way.leavesOut === "table") return way.settings;
    if (isOut(null)) return [];
    const settings = way.settings.filter(({ key, column }) => key === "skip" || !isOut(column));
    if (!way.asks) return settings;
    const given = answer.filter((text) => way.asks === "format" || !isOut(text)).map(tomlString);
    const value = way.asks === "key" ? `[${given.join(", ")}]` : given[0];
    return given.length > 0 ? settings.map((setting) => ({ ...setting, value })) : [];
  }

  /** @param {Way} way */
  #holds(way) {
    return way.settings.every(({ slot, value }) => this.#slots.get(slot)?.value === value);
  }

  /** @param {{slot: string}} setting */
  #holders({ slot }) {
    return this.#slots.get(slot)?.holders ?? [];
  }

  /** @param {{slot: string}} setting */
  #vacate(setting) {
    for (const holder of this.#holders(setting)) this.#release(holder);
  }

  /** @param {Question} question */
  #release(question) {
    for (const { slot } of this.#made.get(question)?.way.settings ?? []) {
      const holders = this.#slots.get(slot)?.holders;
      holders?.delete(question);
      if (holders?.size === 0) this.#slots.delete(slot);
    }
    this.#made.delete(question);
  }
}
