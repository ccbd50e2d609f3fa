// The JSON that a page is given. Only the type checker reads this file.

type Fidelity = "exact" | "text" | "checked" | "lossy" | "refused";

interface TableName {
  schema: string | null;
  name: string;
}

interface PageData {
  intact: string;
  made: string;
  /** Whether the page may hold the values of rows. */
  values: boolean;
}

interface PlanData extends PageData {
  plan: Plan;
  ddl: (string | null)[];
  file: { sections: FileSection[]; variables: { name: string; holds: string }[] };
}

/** Its header, keys and values are spelled as TOML. */
interface FileSection {
  target: number | null;
  header: string;
  entries: [string, string][];
}

interface Plan {
  source: {
    engine: string;
    endpoint: string;
    consistency: string;
    views_left_out: TableName[];
    notes: string[];
    refusals: Finding[];
  };
  targets: TargetPlan[];
}

interface TargetPlan {
  engine: string;
  endpoint: string;
  strict: boolean;
  tables: TablePlan[];
}

interface TablePlan {
  source: TableName;
  target: TableName;
  state: "missing" | "matches" | "differs" | "unknown";
  occupied: boolean;
  differences: string[];
  changes: Change[];
  with: { kind: "defaults" | "identity" | "indexes" | "foreign-keys"; name: string; sql: string[] }[];
  remedies: Remedy[];
  findings: Finding[];
  columns: ColumnPlan[];
}

interface Change {
  column: string;
  kind: "add" | "retype" | "allow-null";
  from: string | null;
  to: string;
}

interface ColumnPlan {
  source: string;
  source_type: string;
  target: string;
  target_type: string | null;
  collation?: string;
  default?: string;
  derived?: string;
  sparse?: boolean;
  nullable: boolean;
  key: boolean;
  fidelity: Fidelity;
  findings: Finding[];
  scan?: Scan;
}

interface Scan {
  rows: number;
  unfit: number;
  changed: number;
  examples: { key: string; value: string; code: string | null }[];
  cast: Remedy | null;
  untried: string[];
}

interface Finding {
  code: string;
  fidelity: Fidelity;
  reason: string;
  remedies: Remedy[];
}

interface Remedy {
  summary: string;
  toml: string | null;
}

interface VerifyData extends PageData {
  source: string;
  verification: { seconds: number; targets: TargetVerification[] };
}

interface TargetVerification {
  engine: string;
  endpoint: string;
  tables: TableVerification[];
}

interface TableVerification {
  source: TableName;
  target: TableName;
  exists: boolean;
  rows: number;
  missing: number;
  extra: number;
  changed: number;
  accepted: number;
  lagging: number;
  repaired: number;
  differences: Difference[];
}

interface Difference {
  kind: "changed" | "missing" | "extra";
  key: { column: string; value: string }[];
  columns: { column: string; source: string; target: string }[];
}
