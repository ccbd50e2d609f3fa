//! The type of a T-SQL computed column, which a script does not declare, by SQL Server's rules for expressions.

use super::Resolver;
use crate::dialect::tsql::base_name;
use crate::domain::Domain;
use crate::schema::{Column, ColumnType};
use crate::script::cursor::Cursor;
use crate::script::draft::DraftTable;
use crate::script::token::Kind;
use crate::script::types;

/// Deeper expressions are taken as text.
const MAX_DEPTH: usize = 60;

/// From the type that gives way to the one that wins. Any other type wins over all of them.
const PRECEDENCE: [&str; 16] = [
    "null",
    "binary",
    "varbinary",
    "char",
    "varchar",
    "nchar",
    "nvarchar",
    "bit",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "smallmoney",
    "money",
    "decimal",
    "real",
];

/// The functions and methods whose type does not depend on their arguments.
const RESULTS: [(&str, &str); 15] = [
    (
        "int",
        "ascii binary_checksum charindex checksum datalength datediff datepart day difference isdate isjson isnumeric len month patindex unicode year",
    ),
    ("bigint", "datediff_big"),
    (
        "float",
        "acos asin atan atn2 cos cot exp log log10 pi rand sin sqrt square tan starea stlength stdistance lat long stx sty",
    ),
    ("date", "datefromparts eomonth"),
    ("datetime", "current_timestamp datetimefromparts getdate getutcdate"),
    ("datetime2", "sysdatetime sysutcdatetime"),
    ("datetimeoffset", "switchoffset sysdatetimeoffset todatetimeoffset"),
    ("uniqueidentifier", "newid"),
    ("nvarchar(30)", "datename"),
    ("nvarchar(4000)", "format json_value quotename tostring"),
    ("nvarchar(max)", "json_array json_modify json_object json_query stastext"),
    ("varchar(8000)", "soundex space str"),
    ("varbinary(8000)", "hashbytes"),
    ("smallint", "getlevel"),
    ("hierarchyid", "getancestor getdescendant getreparentedvalue"),
];

fn fixed_result(function: &str) -> Option<&'static str> {
    RESULTS.iter().find(|(_, names)| names.split(' ').any(|name| name == function)).map(|(ty, _)| *ty)
}

/// A value's type.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Value {
    /// One of [`PRECEDENCE`], or any other type's whole name.
    base: String,
    /// The length of text or bytes, which is `None` for MAX; or a number's precision.
    size: Option<u32>,
    scale: u32,
}

impl Value {
    fn new(base: &str, size: Option<u32>, scale: u32) -> Self {
        Self { base: base.to_owned(), size, scale }
    }

    fn of(ty: &ColumnType) -> Self {
        let base = match base_name(ty) {
            "numeric" => "decimal",
            "text" | "sysname" | "longsysname" => "varchar",
            "ntext" | "unitext" | "univarchar" | "unichar" => "nvarchar",
            base if PRECEDENCE.contains(&base) => base,
            _ => &ty.name,
        };
        let length = |length: u64| u32::try_from(length).ok().filter(|length| *length <= 8000);
        match &ty.domain {
            Domain::Text(text) => Self::new(base, text.max_chars.and_then(length), 0),
            Domain::Binary(binary) => Self::new(base, length(binary.max_bytes), 0),
            Domain::Int(int) => Self::new(base, Some(int.digits()), 0),
            Domain::Decimal(number) => number
                .digits
                .map_or(Self::new(base, None, 0), |it| Self::new(base, Some(it.precision), it.scale.unsigned_abs())),
            _ => Self::new(base, Some(1), 0),
        }
    }

    fn rank(&self) -> usize {
        let other = PRECEDENCE.len() + usize::from(!self.base.starts_with("float"));
        PRECEDENCE.iter().position(|base| *base == self.base).unwrap_or(other)
    }

    fn is_string(&self) -> bool {
        self.base.ends_with("char") || self.base.ends_with("binary")
    }

    fn name(&self) -> String {
        match self.size {
            _ if self.base == "null" => "int".to_owned(),
            Some(precision) if self.base == "decimal" => format!("decimal({precision},{})", self.scale),
            Some(length) if self.is_string() => format!("{}({})", self.base, length.max(1)),
            None if self.is_string() => format!("{}(max)", self.base),
            _ => self.base.clone(),
        }
    }

    fn whole(&self) -> u32 {
        self.size.unwrap_or(0).saturating_sub(self.scale)
    }

    /// Text or bytes of another length, within the limit for one that is not MAX.
    fn with_length(&self, wide: bool, length: Option<u32>) -> Self {
        let base = if self.base.ends_with("binary") {
            "varbinary"
        } else if wide {
            "nvarchar"
        } else {
            "varchar"
        };
        Self::new(base, length.map(|length| length.min(if wide { 4000 } else { 8000 })), 0)
    }

    /// Past 38 digits the scale gives way, down to `least`.
    fn decimal(whole: u32, scale: u32, least: u32) -> Self {
        let scale = if whole + scale > 38 { 38u32.saturating_sub(whole).max(scale.min(least)) } else { scale };
        Self::new("decimal", Some((whole + scale).clamp(1, 38)), scale)
    }

    /// `operator` is `None` for two branches of one choice.
    fn combine(self, other: Self, operator: Option<&str>) -> Self {
        let (winner, loser) = if other.rank() > self.rank() { (&other, &self) } else { (&self, &other) };
        if loser.base == "null" {
            return winner.clone();
        }
        if winner.is_string() {
            let length = self.size.zip(other.size).map(|(a, b)| if operator.is_some() { a + b } else { a.max(b) });
            return winner.with_length(winner.base.starts_with('n'), length);
        }
        if winner.base != "decimal" || loser.is_string() {
            return Self {
                size: winner.size.max(loser.size).filter(|_| winner.base.ends_with("int")).or(winner.size),
                ..winner.clone()
            };
        }
        let (whole, scale) = (self.whole().max(other.whole()), self.scale.max(other.scale));
        match operator {
            Some("*") => Self::decimal(self.whole() + other.whole() + 1, self.scale + other.scale, 6),
            Some("/") => {
                Self::decimal(self.whole() + other.scale, (self.scale + other.size.unwrap_or(0) + 1).max(6), 6)
            }
            Some("%") => Self::decimal(self.whole().min(other.whole()), scale, 0),
            Some(_) if whole + scale < 38 => Self::decimal(whole + 1, scale, 0),
            _ => Self::decimal(whole, scale, 0),
        }
    }
}

pub(super) struct Inference<'r, 'a> {
    resolver: &'r Resolver<'a>,
    table: &'r DraftTable,
    columns: &'r [Option<Column>],
    depth: usize,
}

impl<'r, 'a> Inference<'r, 'a> {
    /// The type's name; `None` if the expression has something that is not known here.
    pub fn run(
        resolver: &'r Resolver<'a>,
        table: &'r DraftTable,
        columns: &'r [Option<Column>],
        cursor: &mut Cursor<'_>,
    ) -> Option<String> {
        let value = Self { resolver, table, columns, depth: 0 }.expression(cursor);
        value.filter(|_| cursor.peek().is_none()).map(|value| value.name())
    }

    fn expression(&mut self, cursor: &mut Cursor<'_>) -> Option<Value> {
        self.depth = Some(self.depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
        let mut sum = self.product(cursor)?;
        while cursor.eat_any("+ - & | ^") {
            cursor.eat("|");
            sum = sum.combine(self.product(cursor)?, Some("+"));
        }
        self.depth -= 1;
        Some(sum)
    }

    fn product(&mut self, cursor: &mut Cursor<'_>) -> Option<Value> {
        let mut product = self.factor(cursor)?;
        while cursor.is_any("* / %") {
            let operator = cursor.advance()?.text;
            product = product.combine(self.factor(cursor)?, Some(operator));
        }
        Some(product)
    }

    fn factor(&mut self, cursor: &mut Cursor<'_>) -> Option<Value> {
        while cursor.eat_any("+ - ~") {}
        let mut value = self.operand(cursor)?;
        loop {
            if cursor.eat(".") {
                let method = cursor.name().ok()?.to_lowercase();
                cursor.group().ok()?;
                value = self.named(fixed_result(&method)?)?;
            } else if cursor.eat("collate") {
                cursor.name().ok()?;
            } else if cursor.eat("at time zone") {
                cursor.skip().ok()?;
                value = self.named("datetimeoffset")?;
            } else {
                return Some(value);
            }
        }
    }

    fn named(&self, name: &str) -> Option<Value> {
        crate::dialect::tsql::TSql::widest().resolve(name, None).as_ref().map(Value::of)
    }

    fn operand(&mut self, cursor: &mut Cursor<'_>) -> Option<Value> {
        if let Some(mut inner) = cursor.group().ok()? {
            return self.expression(&mut inner).filter(|_| inner.peek().is_none());
        }
        if cursor.eat("case") {
            return self.case(cursor);
        }
        let (start, token) = (*cursor, cursor.advance()?);
        let count = |text: &str| u32::try_from(text.chars().count()).ok();
        match token.kind {
            Kind::String => {
                let base = if token.text.starts_with('\'') { "varchar" } else { "nvarchar" };
                Some(Value::new(base, count(&token.value(cursor.engine)).filter(|length| *length <= 4000), 0))
            }
            Kind::Number if token.text.contains(['x', 'X']) => {
                Some(Value::new("varbinary", Some(count(token.text)? / 2), 0))
            }
            Kind::Number if token.text.contains(['e', 'E']) => self.named("float"),
            Kind::Number if token.text.parse::<i32>().is_ok() => Some(Value::new("int", count(token.text), 0)),
            Kind::Number => {
                let (whole, fraction) = token.text.split_once('.').unwrap_or((token.text, ""));
                Some(Value::decimal(count(whole.trim_start_matches('0'))?.min(38), count(fraction)?.min(38), 0))
            }
            _ if token.is("null") => Some(Value::new("null", None, 0)),
            _ => {
                let column =
                    self.table.position(&token.value(cursor.engine), cursor.engine).filter(|_| !cursor.is("("));
                match column {
                    Some(position) => self.columns[position].as_ref().map(|column| Value::of(&column.ty)),
                    None => {
                        *cursor = start;
                        self.call(cursor)
                    }
                }
            }
        }
    }

    /// Only what follows `THEN` and `ELSE` counts.
    fn case(&mut self, cursor: &mut Cursor<'_>) -> Option<Value> {
        let (mut result, mut inner) = (Value::new("null", None, 0), 0usize);
        while inner > 0 || !cursor.eat("end") {
            if inner == 0 && cursor.eat_any("then else") {
                result = result.combine(self.expression(cursor)?, None);
            } else {
                inner = inner + usize::from(cursor.is("case")) - usize::from(cursor.peek()?.is("end"));
                cursor.skip().ok()?;
            }
        }
        Some(result)
    }

    fn cast_to(&self, cursor: &mut Cursor<'_>) -> Option<Value> {
        let ty = types::read(cursor).ok()?;
        let mut value = Value::of(&self.resolver.tsql_type(&ty, None).ok()?);
        // A cast that gives no length has 30.
        if value.is_string() && value.size == Some(1) && !ty.spelled.text.contains('(') {
            value.size = Some(30);
        }
        Some(value)
    }

    fn call(&mut self, cursor: &mut Cursor<'_>) -> Option<Value> {
        let (name, catalog) = (cursor.qualified().ok()?, self.resolver.catalog);
        let list = cursor.group().ok()?;
        if name.schema.is_some() {
            let returns = catalog.functions.items[catalog.find(&catalog.functions, &name)?].1.as_ref()?;
            return self.resolver.tsql_type(returns, None).ok().as_ref().map(Value::of);
        }
        let name = name.name.to_lowercase();
        if let Some(ty) = fixed_result(&name) {
            return self.named(ty);
        }
        let mut list = list?;
        if ["cast", "try_cast", "parse", "try_parse"].contains(&name.as_str()) {
            while !list.eat("as") {
                list.peek().and(list.skip().ok())?;
            }
        }
        if name.ends_with("cast") || name.ends_with("parse") || name.ends_with("convert") {
            return self.cast_to(&mut list);
        }
        let mut arguments = Vec::new();
        while list.peek().is_some() {
            let (mut argument, depth) = (list, self.depth);
            arguments.push(self.expression(&mut argument));
            self.depth = depth;
            while list.peek().is_some() && !list.eat(",") {
                list.skip().ok()?;
            }
        }
        self.result(&name, &arguments)
    }

    /// The type of a built-in function that depends on its arguments.
    fn result(&self, name: &str, arguments: &[Option<Value>]) -> Option<Value> {
        let all = |from: usize| arguments.get(from..)?.iter().cloned().collect::<Option<Vec<Value>>>();
        let widest = |from| all(from)?.into_iter().reduce(|a, b| a.combine(b, None));
        // A number or a date becomes text of no more than this.
        let as_text = |value: Value| if value.is_string() { value } else { Value::new("varchar", Some(41), 0) };
        let first = || arguments.first()?.clone();
        let is_wide = arguments.iter().flatten().any(|value| value.base.starts_with('n') && value.is_string());
        match name {
            "isnull" => first().filter(|value| value.base != "null").or_else(|| widest(1)),
            "nullif" | "abs" | "round" | "sign" | "radians" | "degrees" => first(),
            "ceiling" | "floor" => {
                first().map(|value| if value.base == "decimal" { Value { scale: 0, ..value } } else { value })
            }
            "power" => {
                first().map(|value| if value.base == "decimal" { Value { size: Some(38), ..value } } else { value })
            }
            "coalesce" | "greatest" | "least" => widest(0),
            "iif" | "choose" => widest(1),
            "dateadd" | "datetrunc" => arguments
                .last()?
                .clone()
                .filter(|value| value.rank() > PRECEDENCE.len())
                .or_else(|| self.named("datetime")),
            "char" | "nchar" => Some(Value::new(name, Some(1), 0)),
            "upper" | "lower" | "ltrim" | "rtrim" | "trim" | "reverse" | "left" | "right" | "substring"
            | "translate" => first().map(as_text).map(|text| text.with_length(text.base.starts_with('n'), text.size)),
            "replace" | "replicate" | "stuff" => {
                first().map(as_text).map(|text| text.with_length(is_wide, text.size.map(|_| 8000)))
            }
            "concat" | "concat_ws" => {
                let joined = all(0)?.into_iter().map(as_text).reduce(|a, b| a.combine(b, Some("+")))?;
                Some(
                    joined.with_length(is_wide, if name == "concat" { joined.size } else { joined.size.map(|_| 8000) }),
                )
            }
            _ => None,
        }
    }
}
