// What both pages are built from.
/* exported readData, figure, counted, sum, fullName, nameText, labelled, button, section, facts, masthead, disclosure,
   mark, targetTitle, valuesWithheld, searchBox, PagedList */

/** @typedef {Node | string | false | null | undefined} Child */

/** @returns {unknown} */
function readData() {
  return JSON.parse(document.getElementById("data")?.textContent ?? "");
}

/**
 * Strings become text nodes, so no name or value is ever read as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {...(Child | Child[])} children
 */
function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

const FIGURES = new Intl.NumberFormat("en");

/** @param {number} count */
function figure(count) {
  return FIGURES.format(count);
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @template Item @param {Item[]} items @param {(item: Item) => number} measure */
function sum(items, measure) {
  return items.reduce((total, item) => total + measure(item), 0);
}

/** @param {TableName} table */
function fullName({ schema, name }) {
  return schema === null ? name : `${schema}.${name}`;
}

/**
 * Keeps a name's blanks, wraps it between its parts, and keeps its writing direction from reordering other words.
 * @param {string} text
 */
function nameText(text) {
  const [first, ...rest] = text.split(/(?=[./])/);
  return element(
    "bdi",
    {},
    first,
    rest.flatMap((part) => [element("wbr"), part]),
  );
}

/** @param {HTMLInputElement} input @param {...Child} words */
function labelled(input, ...words) {
  return element("label", {}, input, element("span", {}, words));
}

/** @param {string} words @param {() => void} act */
function button(words, act) {
  const made = element("button", { type: "button" }, words);
  made.addEventListener("click", act);
  return made;
}

/** @param {string} id @param {string} title @param {...(Child | Child[])} children */
function section(id, title, ...children) {
  return element("section", { id }, element("h2", {}, title), ...children);
}

/** @param {{term: string, words: Child | Child[]}[]} rows */
function facts(rows) {
  const pairs = rows.flatMap(({ term, words }) => [element("dt", {}, term), element("dd", {}, words)]);
  return element("dl", { class: "facts" }, pairs);
}

/** Its sign comes from the style sheet. @param {Fidelity} fidelity */
function mark(fidelity) {
  return element("i", { class: `mark ${fidelity}`, "aria-hidden": "true" });
}

/** @param {number} index @param {number} count */
function targetTitle(index, count) {
  return count > 1 ? `Target ${index + 1}` : "Target";
}

/** @param {string} moment In ISO 8601. */
function timeWords(moment) {
  return moment.replace("T", " ").replace("Z", " UTC");
}

function valuesWithheld() {
  const flag = element("code", {}, "--show-values");
  return element("p", { class: "quiet" }, "This page holds no values of rows. ", flag, " adds keys and values.");
}

/**
 * @param {PageData} data
 * @param {{kind: string, verdict: string, isGood: boolean, meaning: string}} words
 * @param {...Child} children
 */
function masthead(data, { kind, verdict, isGood, meaning }, ...children) {
  const made = element("time", { datetime: data.made }, timeWords(data.made));
  return element(
    "header",
    {},
    element("p", { class: "quiet" }, `${kind} by Intact ${data.intact}, `, made),
    element("div", { class: `verdict ${isGood ? "exact" : "refused"}` }, [
      element("h1", {}, verdict),
      element("p", {}, meaning),
    ]),
    children,
  );
}

/**
 * Its content is built when it is first opened.
 * @param {Child[]} summary
 * @param {() => Child[]} content
 */
function disclosure(summary, content, isOpen = false) {
  const details = element("details", {}, element("summary", {}, summary));
  const fill = () => details.append(element("div", {}, content()));
  details.open = isOpen;
  if (isOpen) fill();
  else details.addEventListener("toggle", fill, { once: true });
  return details;
}

/**
 * @param {string} label
 * @param {(words: string[]) => void} search Gets the words in lower case.
 */
function searchBox(label, search) {
  const input = element("input", { type: "search", "aria-label": label, placeholder: label });
  input.addEventListener("input", () => {
    // As lists shrink, the section that is being read would slide out of sight.
    const { bottom } = input.getBoundingClientRect();
    const reading = [...document.querySelectorAll("section")].filter((own) => own.getBoundingClientRect().top < bottom);
    search(input.value.toLowerCase().split(/\s+/).filter(Boolean));
    reading.at(-1)?.scrollIntoView();
  });
  return input;
}

/**
 * A list of which the screen holds one page, and paper all.
 * @template Item
 */
class PagedList {
  /** @type {Item[]} */
  #items = [];
  #total = 0;
  #first = 0;
  #onScreen = element("div", { class: "screen-only", tabindex: "-1" });
  #status = element("span", { role: "status" });
  #previous = button("Previous", () => this.#turn(-1));
  #next = button("Next", () => this.#turn(1));
  #pager = element("p", { class: "pager screen-only" }, this.#status, this.#previous, this.#next);
  #onPaper = element("div", { class: "print-only" });
  node = element("div", {}, this.#onScreen, this.#pager, this.#onPaper);

  /**
   * @param {string} noun
   * @param {number} pageSize
   * @param {(items: Item[], isPaper: boolean) => Child | Child[]} draw
   */
  constructor(noun, pageSize, draw) {
    this.noun = noun;
    this.pageSize = pageSize;
    this.draw = draw;
    addEventListener("beforeprint", () => this.#print());
    addEventListener("afterprint", () => this.#onPaper.replaceChildren());
  }

  /**
   * @param {Item[]} items
   * @param {number} total How many there are without a filter.
   */
  show(items, total = items.length) {
    this.#items = items;
    this.#total = total;
    this.#first = 0;
    this.#drawPage();
    return this.node;
  }

  #extent() {
    const all = counted(this.#total, this.noun);
    return this.#items.length === this.#total ? all : `${figure(this.#items.length)} matching, of ${all}`;
  }

  #drawPage() {
    const page = this.#items.slice(this.#first, this.#first + this.pageSize);
    const [end, isWhole] = [this.#first + page.length, page.length === this.#items.length];
    this.#onScreen.replaceChildren(element("div", {}, page.length > 0 && this.draw(page, false)));
    this.#status.textContent = (isWhole ? "" : `${figure(this.#first + 1)} to ${figure(end)} of `) + this.#extent();
    this.#pager.hidden = page.length === this.#total;
    this.#previous.hidden = this.#next.hidden = isWhole;
    this.#previous.disabled = this.#first === 0;
    this.#next.disabled = end === this.#items.length;
  }

  /** @param {number} pages */
  #turn(pages) {
    this.#first += pages * this.pageSize;
    this.#drawPage();
    this.#onScreen.focus({ preventScroll: true });
    this.#onScreen.scrollIntoView();
  }

  #print() {
    const caveat = this.#items.length < this.#total && element("p", { class: "quiet" }, `Filtered: ${this.#extent()}.`);
    this.#onPaper.replaceChildren(element("div", {}, caveat, this.#items.length > 0 && this.draw(this.#items, true)));
  }
}
