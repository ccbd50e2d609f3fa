//! Between a file's schema and the dialect's types.

use std::ops::Range;
use std::sync::Arc;

use intact_core::dialect::parquet as types;
use intact_core::domain::{Domain, Grain, JsonForm, TemporalDomain, TemporalKind};
use intact_core::plan::Load;
use intact_core::schema::ColumnType;
use intact_core::value::calendar::DAY;
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

/// Far above real use; it bounds the recursion over a file's schema.
const MAX_DEPTH: usize = 100;

/// A column of the table, which is one leaf of the file or a tree of them.
pub(super) struct Field {
    pub name: String,
    pub ty: ColumnType,
    pub nullable: bool,
    pub node: Node,
}

pub(super) struct Node {
    /// The definition level from which it is not NULL.
    pub defined: i16,
    /// The file's leaves below it.
    pub leaves: Range<usize>,
    pub shape: Shape,
}

pub(super) enum Shape {
    Leaf(ColumnType),
    Struct(Vec<(String, Node)>),
    /// It has items from the definition level `filled`, and goes on at the repetition level `repeats`.
    List {
        filled: i16,
        repeats: i16,
        item: Box<Node>,
        map: bool,
    },
}

impl Node {
    /// The types of the leaves, in the file's order.
    pub fn leaf_types(&self) -> Vec<&ColumnType> {
        match &self.shape {
            Shape::Leaf(ty) => vec![ty],
            Shape::Struct(fields) => fields.iter().flat_map(|(_, node)| node.leaf_types()).collect(),
            Shape::List { item, .. } => item.leaf_types(),
        }
    }

    fn column_type(&self) -> ColumnType {
        let rendered = |name: String| ColumnType::new(name, Domain::Json(JsonForm::Rendered));
        match &self.shape {
            Shape::Leaf(ty) => ty.clone(),
            Shape::Struct(_) => rendered("STRUCT".to_owned()),
            Shape::List { map: true, .. } => rendered("MAP".to_owned()),
            Shape::List { item, .. } if matches!(item.shape, Shape::Leaf(_)) => types::list(item.column_type()),
            Shape::List { item, .. } => rendered(format!("LIST<{}>", item.column_type().name)),
        }
    }
}

pub(super) fn read(schema: &SchemaDescriptor) -> Result<Vec<Field>, String> {
    let mut walk = Walk { next_leaf: 0, depth: 0 };
    let fields = schema.root_schema().get_fields().iter().map(|field| {
        let node = walk.field(field, 0, 0).map_err(|cause| format!("column {}: {cause}", field.name()))?;
        Ok(Field { name: field.name().to_owned(), ty: node.column_type(), nullable: node.defined > 0, node })
    });
    fields.collect()
}

struct Walk {
    next_leaf: usize,
    depth: usize,
}

impl Walk {
    fn field(&mut self, field: &Type, defined: i16, repeats: i16) -> Result<Node, String> {
        match field.get_basic_info().repetition() {
            Repetition::REQUIRED => self.value(field, defined, repeats),
            Repetition::OPTIONAL => self.value(field, defined + 1, repeats),
            Repetition::REPEATED => Ok(list(self.value(field, defined + 1, repeats + 1)?, defined, repeats, false)),
        }
    }

    fn value(&mut self, field: &Type, defined: i16, repeats: i16) -> Result<Node, String> {
        let first = self.next_leaf;
        if field.is_primitive() {
            self.next_leaf += 1;
            return Ok(Node { defined, leaves: first..self.next_leaf, shape: Shape::Leaf(leaf_type(field)?) });
        }
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        let repeated = |child: &Type| child.get_basic_info().repetition() == Repetition::REPEATED;
        let node = match (field.get_basic_info().converted_type(), field.get_fields()) {
            (_, []) => return Err("it has a group with no fields".to_owned()),
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [pairs]) if repeated(pairs) && pairs.is_group() => {
                list(self.structure(pairs, defined + 1, repeats + 1)?, defined, repeats, true)
            }
            (ConvertedType::LIST, [child]) if repeated(child) => {
                // Older writers leave out the middle level, and the repeated field is then the item itself.
                let old = child.name() == "array" || child.name() == format!("{}_tuple", field.name());
                let item = match child.is_group().then(|| child.get_fields()) {
                    Some([item]) if !old && !repeated(item) => self.field(item, defined + 1, repeats + 1)?,
                    _ => self.value(child, defined + 1, repeats + 1)?,
                };
                list(item, defined, repeats, false)
            }
            _ => self.structure(field, defined, repeats)?,
        };
        self.depth -= 1;
        Ok(node)
    }

    fn structure(&mut self, group: &Type, defined: i16, repeats: i16) -> Result<Node, String> {
        let first = self.next_leaf;
        let fields =
            group.get_fields().iter().map(|field| Ok((field.name().to_owned(), self.field(field, defined, repeats)?)));
        let shape = Shape::Struct(fields.collect::<Result<_, String>>()?);
        Ok(Node { defined, leaves: first..self.next_leaf, shape })
    }
}

fn list(item: Node, defined: i16, repeats: i16, map: bool) -> Node {
    Node {
        defined,
        leaves: item.leaves.clone(),
        shape: Shape::List { filled: defined + 1, repeats: repeats + 1, item: Box::new(item), map },
    }
}

fn leaf_type(field: &Type) -> Result<ColumnType, String> {
    use ConvertedType as Old;
    let &Type::PrimitiveType { ref basic_info, physical_type, type_length, scale, precision } = field else {
        return Err("it is not a leaf".to_owned());
    };
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 3,
        TimeUnit::MICROS => 6,
        TimeUnit::NANOS => 9,
    };
    // The library fills in the older annotation wherever the newer has one.
    Ok(match (basic_info.logical_type_ref(), basic_info.converted_type(), physical_type) {
        (Some(LogicalType::Timestamp(timestamp)), ..) => {
            let kind = if timestamp.is_adjusted_to_u_t_c { TemporalKind::Instant } else { TemporalKind::Timestamp };
            types::temporal(kind, digits(&timestamp.unit))
        }
        (Some(LogicalType::Time(time)), ..) => types::temporal(TemporalKind::Time, digits(&time.unit)),
        (Some(LogicalType::Uuid), ..) => ColumnType::new("UUID", Domain::Uuid),
        (Some(LogicalType::Float16), ..) => ColumnType { name: "FLOAT16".to_owned(), ..types::float(true) },
        (Some(LogicalType::Unknown), ..) => ColumnType { name: "NULL".to_owned(), ..types::string() },
        (_, Old::UTF8 | Old::ENUM, _) => types::string(),
        (_, Old::JSON, _) => types::json(),
        (_, Old::DECIMAL, _) => types::decimal(precision.unsigned_abs(), scale),
        (_, Old::DATE, _) => types::temporal(TemporalKind::Date, 0),
        (_, Old::TIME_MILLIS, _) => types::temporal(TemporalKind::Time, 3),
        (_, Old::TIME_MICROS, _) => types::temporal(TemporalKind::Time, 6),
        (_, Old::TIMESTAMP_MILLIS, _) => types::temporal(TemporalKind::Instant, 3),
        (_, Old::TIMESTAMP_MICROS, _) => types::temporal(TemporalKind::Instant, 6),
        (_, Old::INTERVAL, _) => {
            ColumnType::new("INTERVAL", Domain::Interval { grain: Grain::Nanos(1_000_000), infinity: false })
        }
        (_, Old::INT_8, _) => types::int(8, true),
        (_, Old::INT_16, _) => types::int(16, true),
        (_, Old::UINT_8, _) => types::int(8, false),
        (_, Old::UINT_16, _) => types::int(16, false),
        (_, Old::UINT_32, _) => types::int(32, false),
        (_, Old::UINT_64, _) => types::int(64, false),
        (.., Physical::BOOLEAN) => ColumnType::new("BOOLEAN", Domain::Bool),
        (.., Physical::INT32) => types::int(32, true),
        (.., Physical::INT64) => types::int(64, true),
        (.., Physical::INT96) => ColumnType::new(
            "INT96",
            Domain::Temporal(TemporalDomain::new(TemporalKind::Timestamp, 9, -DAY << 32, DAY << 32)),
        ),
        (.., Physical::FLOAT) => types::float(true),
        (.., Physical::DOUBLE) => types::float(false),
        (.., Physical::BYTE_ARRAY) => types::binary(None),
        (.., Physical::FIXED_LEN_BYTE_ARRAY) => types::binary(Some(type_length.unsigned_abs().into())),
    })
}

/// The schema of a new file.
pub(super) fn of_load(load: &Load) -> Result<TypePtr, ParquetError> {
    let fields = load.columns.iter().map(|column| {
        let repetition = if column.nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        match column.ty.name.as_str() {
            "INT96" => Type::primitive_type_builder(&column.name, Physical::INT96)
                .with_repetition(repetition)
                .build()
                .map(Arc::new),
            _ => new_field(&column.name, &column.domain, repetition),
        }
    });
    Type::group_type_builder("schema").with_fields(fields.collect::<Result<_, _>>()?).build().map(Arc::new)
}

fn new_field(name: &str, domain: &Domain, repetition: Repetition) -> Result<TypePtr, ParquetError> {
    let leaf = |physical, logical| {
        Type::primitive_type_builder(name, physical).with_repetition(repetition).with_logical_type(logical)
    };
    let fixed = |length, logical| leaf(Physical::FIXED_LEN_BYTE_ARRAY, logical).with_length(length);
    let field = match domain {
        Domain::Bool => leaf(Physical::BOOLEAN, None),
        Domain::Int(int) => {
            let bits = i8::try_from((int.max - int.min + 1).ilog2())?;
            leaf(
                if bits > 32 { Physical::INT64 } else { Physical::INT32 },
                Some(LogicalType::integer(bits, int.min < 0)),
            )
        }
        Domain::Decimal(decimal) => {
            let digits =
                decimal.digits.ok_or_else(|| ParquetError::General("a decimal needs a precision".to_owned()))?;
            let precision = i32::try_from(digits.precision)?;
            let logical = Some(LogicalType::decimal(digits.scale, precision));
            let field = match precision {
                ..=9 => leaf(Physical::INT32, logical),
                10..=18 => leaf(Physical::INT64, logical),
                19..=38 => fixed(16, logical),
                _ => fixed(32, logical),
            };
            field.with_precision(precision).with_scale(digits.scale)
        }
        Domain::Float(float) => leaf(if float.single { Physical::FLOAT } else { Physical::DOUBLE }, None),
        Domain::Temporal(temporal) => match (temporal.kind, temporal.precision) {
            (TemporalKind::Date, _) => leaf(Physical::INT32, Some(LogicalType::Date)),
            (TemporalKind::Time, ..=3) => leaf(Physical::INT32, Some(LogicalType::time(false, TimeUnit::MILLIS))),
            (TemporalKind::Time, digits) => leaf(Physical::INT64, Some(LogicalType::time(false, unit(digits)))),
            (kind, digits) => {
                leaf(Physical::INT64, Some(LogicalType::timestamp(kind == TemporalKind::Instant, unit(digits))))
            }
        },
        Domain::Uuid => fixed(16, Some(LogicalType::Uuid)),
        Domain::Binary(binary) if binary.fixed => fixed(i32::try_from(binary.max_bytes)?, None),
        Domain::Binary(_) => leaf(Physical::BYTE_ARRAY, None),
        Domain::Json(_) => leaf(Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        Domain::List(element) => {
            let element = new_field("element", element, Repetition::OPTIONAL)?;
            let items = Type::group_type_builder("list")
                .with_repetition(Repetition::REPEATED)
                .with_fields(vec![element])
                .build()?;
            let list =
                Type::group_type_builder(name).with_repetition(repetition).with_logical_type(Some(LogicalType::List));
            return list.with_fields(vec![Arc::new(items)]).build().map(Arc::new);
        }
        _ => leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)),
    };
    field.build().map(Arc::new)
}

fn unit(digits: u32) -> TimeUnit {
    match digits {
        ..=3 => TimeUnit::MILLIS,
        4..=6 => TimeUnit::MICROS,
        _ => TimeUnit::NANOS,
    }
}
