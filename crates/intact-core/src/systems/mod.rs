//! One type on other systems: on engines by the planner, and in other tools by their tables.

mod tools;

use serde::Serialize;

use crate::dialect::{self, Dialect, Engine};
use crate::plan::{Choices, Fidelity, Mapping, Planned, Run, Selection, SourceTables, TargetPlanner};
use crate::schema::{Column, Entry, EntryKind, Role, Table, TableName};
use crate::script::{DIALECTS, File, ScriptReader};
use crate::{Error, Result, nearest};
pub use tools::Provider;
use tools::{TOOLS, Tool};

/// A type to look up.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TypeQuery {
    /// As its system spells it.
    pub ty: String,
    /// An engine, or a tool such as `ssis-buffer`.
    pub from: String,
    /// The same; every other system if it is `None`.
    pub to: Option<String>,
    /// How an engine's type is chosen.
    pub mapping: Mapping,
    /// Whether the column is in a primary key.
    pub key: bool,
    /// How SSIS connects.
    pub provider: Provider,
}

/// What a type is on one system.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Translation {
    /// As it was asked for.
    pub system: String,
    /// Every match. There is none if the system has no such type, or the column is refused.
    pub types: Vec<String>,
    /// How values arrive; only between engines.
    pub fidelity: Option<Fidelity>,
    /// What is lost or checked, and the system's caveats.
    pub notes: Vec<String>,
}

enum System {
    Engine(Box<dyn Dialect>),
    Tool(Tool),
}

impl System {
    fn names() -> impl Iterator<Item = &'static str> + Clone {
        Engine::all().map(Engine::name).chain(TOOLS.map(|(name, _)| name))
    }

    fn parse(text: &str) -> Result<Self> {
        if let Some(dialect) = dialect::offline(text) {
            return dialect.map(Self::Engine);
        }
        let lower = text.to_ascii_lowercase();
        let year = lower.strip_prefix("ssis-variable@").and_then(|year| year.get(..4)?.parse::<u32>().ok());
        let versioned = year.map(|year| Tool::SsisVariable { before_2012: year < 2012 });
        let tool = versioned.or_else(|| TOOLS.iter().find(|(name, _)| *name == lower).map(|(_, tool)| *tool));
        tool.map(Self::Tool).ok_or_else(|| {
            let all = || format!("the systems are {}", Self::names().collect::<Vec<_>>().join(", "));
            let help = nearest(&lower, Self::names()).map_or_else(all, |name| format!("did you mean `{name}`?"));
            Error::usage(format!("`{text}` is not a system that Intact knows")).with_help(help)
        })
    }
}

impl Translation {
    fn add(&mut self, types: impl IntoIterator<Item = String>, notes: impl IntoIterator<Item = String>) {
        for (list, more) in [(&mut self.types, Vec::from_iter(types)), (&mut self.notes, Vec::from_iter(notes))] {
            for item in more {
                if !list.contains(&item) {
                    list.push(item);
                }
            }
        }
    }
}

impl TypeQuery {
    /// Asks for a type on every other system.
    pub fn new(ty: impl Into<String>, from: impl Into<String>) -> Self {
        Self { ty: ty.into(), from: from.into(), ..Self::default() }
    }

    /// One translation for each system that is asked for.
    ///
    /// # Errors
    /// If a system is unknown, or the type is not one of its own system's.
    pub fn translate(&self) -> Result<Vec<Translation>> {
        let from = System::parse(&self.from)?;
        let own = self.from.split(['@', '?']).next().unwrap_or_default();
        let others = || {
            System::names()
                .filter(|name| !name.eq_ignore_ascii_case(own) && !name.parse().is_ok_and(Engine::is_text_file))
                .collect()
        };
        let names: Vec<&str> = self.to.as_deref().map_or_else(others, |to| vec![to]);
        let translate = |name: &str| {
            let (to, mut translation) =
                (System::parse(name)?, Translation { system: name.to_owned(), ..Translation::default() });
            match &from {
                System::Engine(from) => self.of_engine(self.ty.trim(), from.engine(), &to, &mut translation)?,
                System::Tool(from) => self.of_tool(*from, &to, &mut translation)?,
            }
            Ok(translation)
        };
        names.into_iter().map(translate).collect()
    }

    fn of_tool(&self, from: Tool, to: &System, out: &mut Translation) -> Result<()> {
        let (pairs, hub) = (from.hub_types(self.ty.trim(), self.provider), from.hub());
        if pairs.is_empty() || self.ty.trim().is_empty() {
            let known = from.hub_types("", self.provider);
            let error = Error::usage(format!("`{}` is not a type of {}", self.ty, self.from));
            return Err(nearest(&self.ty, known.iter().map(|(_, own)| *own))
                .into_iter()
                .fold(error, |error, near| error.with_help(format!("did you mean `{near}`?"))));
        }
        for (hub_type, own) in &pairs {
            match to {
                System::Engine(to) if to.engine().family() == hub => out.add([(*hub_type).to_owned()], []),
                _ => {
                    let mut each = Translation::default();
                    self.of_engine(&widest(hub_type), hub, to, &mut each)?;
                    out.add(each.types, each.notes.into_iter().filter(|_| pairs.len() == 1));
                }
            }
            out.add([], from.notes(hub_type, own).map(str::to_owned));
        }
        if !matches!(to, System::Engine(to) if to.engine().family() == hub) {
            let through: Vec<String> = pairs.iter().map(|(hub_type, _)| widest(hub_type)).collect();
            out.add([], [format!("by way of {hub}: {}", through.join(", "))]);
        }
        Ok(())
    }

    fn of_engine(&self, ty: &str, from: Engine, to: &System, out: &mut Translation) -> Result<()> {
        // Only a parameter or a variable can have this type.
        let is_table = from.family() == Engine::SqlServer && ty.eq_ignore_ascii_case("table");
        let tool = match to {
            System::Engine(_) if is_table => return Ok(()),
            System::Engine(to) => return self.planned(declare(ty, from, self.key)?, from, &**to, out),
            System::Tool(tool) => *tool,
        };
        let mut on_hub = Translation::default();
        match from.family() == tool.hub() {
            _ if is_table => on_hub.types.extend((from.family() == tool.hub()).then(|| "table".to_owned())),
            true => on_hub.types.extend(declare(ty, from, false)?.columns.into_iter().map(|column| column.ty.name)),
            false => {
                self.planned(declare(ty, from, self.key)?, from, &*dialect::newest(tool.hub()), &mut on_hub)?;
                on_hub.notes.extend(
                    (!on_hub.types.is_empty())
                        .then(|| format!("by way of {}: {}", tool.hub(), on_hub.types.join(", "))),
                );
            }
        }
        for listed in on_hub.types.iter().map(|name| tool.listed_as(name)) {
            for own in tool.types_for(&listed, from, self.provider) {
                out.add((own != tools::NONE).then(|| own.to_owned()), tool.notes(&listed, own).map(str::to_owned));
            }
        }
        out.add([], on_hub.notes);
        Ok(())
    }

    fn planned(&self, table: Table, from: Engine, to: &dyn Dialect, out: &mut Translation) -> Result<()> {
        let (entries, selection) =
            (vec![Entry { name: table.name.clone(), kind: EntryKind::Table }], Selection::default());
        let source = SourceTables::new(from, None, entries, vec![table], &selection)?;
        let (choices, run) = (
            Choices { mapping: self.mapping, ..Choices::default() },
            Run { targets: vec![to.engine()], ..Run::default() },
        );
        let mut planned = Planned::new(source.report(String::new(), String::new(), &selection));
        TargetPlanner::new(&source, to, None, &choices, &run)?.finish(String::new(), None, &mut planned)?;
        for table in planned.plan().tables() {
            let flattened = table.findings.iter().filter(|finding| finding.code == "flattened");
            out.add([], flattened.map(|_| "it becomes a column for each attribute".to_owned()));
            for column in &table.columns {
                let notes = column.findings.iter().map(|finding| format!("{}: {}", finding.fidelity, finding.reason));
                out.add(column.target_type.clone(), notes);
                out.fidelity = out.fidelity.max(Some(column.fidelity));
            }
        }
        Ok(())
    }
}

/// A tool's type has no size, so it must hold the most that its hub's type can.
fn widest(hub_type: &str) -> String {
    match hub_type {
        "char" | "varchar" | "binary" | "varbinary" => format!("{hub_type}(8000)"),
        "nchar" | "nvarchar" => format!("{hub_type}(4000)"),
        "decimal" | "numeric" => format!("{hub_type}(38,18)"),
        other => other.to_owned(),
    }
}

/// A table with one column of the type. A script knows more spellings than a cast does.
fn declare(ty: &str, engine: Engine, key: bool) -> Result<Table> {
    let by_script = || {
        let mut reader = ScriptReader::new(engine).ok()?;
        let file = File { name: String::new(), text: format!("CREATE TABLE t (c {ty}\n)").into() };
        reader.read(file, &mut |_, _| Ok(None)).ok()?;
        let script = reader.finish();
        let table = script.table(&script.entries.first()?.name).ok()?;
        let declared = table.columns.iter().filter(|column| !matches!(column.traits.role, Role::Attribute(_)));
        (declared.count() == 1).then_some(table)
    };
    let mut table = match DIALECTS.contains(&engine.family()).then(by_script).flatten() {
        Some(table) => table,
        None => {
            let column = Column::new("c", dialect::widest(engine).parse_type(ty)?, true);
            Table { columns: vec![column], ..Table::new(TableName::new(None, "t")) }
        }
    };
    for column in table.columns.iter_mut().take(usize::from(key)) {
        (table.key, column.nullable) = (vec![column.name.clone()], false);
    }
    Ok(table)
}
