// The pipeline file: reading a remedy's lines, and merging them into the command's own.
/* exported tomlString, readSettings, pipelineText */

/**
 * One line of the file. Its header, key and value are spelled as TOML.
 * @typedef {object} Setting
 * @property {number | null} target The target whose part of the file it goes in.
 * @property {string} header
 * @property {string} key
 * @property {string} value
 * @property {string | null} column The source's name for the column that it is about.
 */

const TARGET_HEADER = "[[targets]]";
const COLUMN_HEADER = /^\[(?:targets\.)?tables\."(?:[^"\\]|\\.)*"\.columns\.(".*")\]$/s;

/**
 * JSON's escapes are all valid in TOML, and the file would read a bare `${` as a variable.
 * @param {string} text
 */
function tomlString(text) {
  return JSON.stringify(text)
    .replaceAll("\x7f", "\\u007f")
    .replaceAll("${", () => "$${");
}

/** @param {string} header */
function columnOfHeader(header) {
  const key = COLUMN_HEADER.exec(header)?.[1];
  if (!key) return null;
  const selector = String(JSON.parse(key));
  return selector.startsWith('"') ? selector.slice(1, -1).replaceAll('""', '"') : selector;
}

/**
 * @param {string} toml A remedy's lines.
 * @param {number | null} target The target whose finding it is.
 * @param {FileSection[]} sections
 * @returns {Setting[]}
 */
function readSettings(toml, target, sections) {
  const lines = toml.split("\n");
  const header = (toml.startsWith("[") && lines.shift()) || "";
  return lines.map((line) => {
    const [key] = line.split(" = ", 1);
    const entry = { key, value: line.slice(`${key} = `.length), column: columnOfHeader(header) };
    // A target's own setting would win over one at the top, so that is the one to replace.
    const wouldWin = (/** @type {FileSection} */ own) =>
      own.header === TARGET_HEADER && own.target === target && own.entries.some(([name]) => name === key);
    if (header === "" && sections.some(wouldWin)) return { ...entry, target, header: TARGET_HEADER };
    return { ...entry, target: header.startsWith("[targets.") ? target : null, header };
  });
}

/** @param {string[]} values Each a rule, or a list of rules. */
function joinRules(values) {
  const rules = [...new Set(values.flatMap((value) => value.match(/"\w+"/g) ?? []))];
  return rules.length === 1 ? rules[0] : `[${rules.join(", ")}]`;
}

/** @param {FileSection[]} sections @param {Setting[]} settings */
function pipelineText(sections, settings) {
  /** @type {Map<string, {target: number | null, header: string, values: Map<string, string>}>} */
  const merged = new Map();
  const valuesUnder = (/** @type {FileSection | Setting} */ { target, header }) => {
    const own = merged.get(target + header) ?? { target, header, values: new Map() };
    merged.set(target + header, own);
    return own.values;
  };
  for (const own of sections) {
    const values = valuesUnder(own);
    for (const [key, value] of own.entries) values.set(key, value);
  }
  for (const setting of settings) {
    const { key, value } = setting;
    const values = valuesUnder(setting);
    values.set(key, key === "accept" ? joinRules([values.get(key) ?? "", value]) : value);
  }
  return [...merged.values()]
    .sort((one, other) => (one.target ?? -1) - (other.target ?? -1))
    .map(({ header, values }) => [header, ...[...values].map((entry) => entry.join(" = "))].filter(Boolean).join("\n"))
    .map((block) => `${block}\n`)
    .join("\n");
}
