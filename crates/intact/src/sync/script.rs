//! From changes to a script: their values in the target's domains, and what the target does for each.

use std::collections::{BTreeMap, HashMap};

use intact_connectors::follow::{Act, Change, Changes, Kind, Lot, Script, Slice, Step};
use intact_core::batch::{Batch, Vector};
use intact_core::convert::{Converter, Risk};
use intact_core::plan::Load;
use intact_core::value::Cell;

/// By table: for each of its load's columns, one for the old images and one for the new.
pub(super) struct Converters<'a> {
    loads: &'a [Load],
    tables: BTreeMap<usize, [Vec<Converter<'a>>; 2]>,
}

/// The old or the new images of one table.
struct Side<'a> {
    /// By the load's columns.
    columns: Vec<&'a Vector>,
    /// By row: each column whose value an accepted loss changes, or that does not fit.
    events: HashMap<usize, Vec<(usize, Option<Risk>)>>,
}

pub(super) struct Converted<'a> {
    pub loads: &'a [Load],
    tables: BTreeMap<usize, [Side<'a>; 2]>,
}

/// A row among a table's old or new images.
#[derive(Clone, Copy, Debug)]
pub(super) struct Image {
    is_new: bool,
    row: usize,
}

impl<'a> Converters<'a> {
    pub fn new(loads: &'a [Load], changes: &Changes) -> Self {
        let of =
            |table: usize| Vec::from_iter(loads[table].columns.iter().map(|column| Converter::new(&column.conversion)));
        Self { loads, tables: changes.images.keys().map(|table| (*table, [of(*table), of(*table)])).collect() }
    }

    pub fn run<'v>(&'v mut self, changes: &'v Changes) -> Converted<'v> {
        let loads = self.loads;
        let side = |load: &Load, converters: &'v mut Vec<Converter<'a>>, batch: &'v Batch| {
            let mut side = Side { columns: Vec::new(), events: HashMap::new() };
            for (index, (column, converter)) in load.columns.iter().zip(converters).enumerate() {
                let (values, events) = converter.try_all(&batch.columns[column.source]);
                events.iter().for_each(|&(row, risk)| side.events.entry(row).or_default().push((index, risk)));
                side.columns.push(values);
            }
            side
        };
        let tables = self.tables.iter_mut().zip(changes.images.values()).map(|((&table, [old, new]), images)| {
            (table, [side(&loads[table], old, &images.old), side(&loads[table], new, &images.new)])
        });
        Converted { loads, tables: tables.collect() }
    }
}

impl Converted<'_> {
    pub fn has_events(&self) -> bool {
        self.tables.values().flatten().any(|side| !side.events.is_empty())
    }

    fn events(&self, table: usize, image: Image) -> &[(usize, Option<Risk>)] {
        self.tables[&table][usize::from(image.is_new)].events.get(&image.row).map_or(&[], Vec::as_slice)
    }

    pub fn column(&self, table: usize, image: Image, column: usize) -> Option<Cell<'_>> {
        self.tables[&table][usize::from(image.is_new)].columns[column].get(image.row)
    }

    /// The values of a change that accepted losses change; or whether it is its old image that does not fit, and where.
    pub fn judge(&self, change: &Change) -> Result<u64, (bool, usize, Risk)> {
        let (load, mut changed) = (&self.loads[change.table], 0);
        for image in [Image::new(change), Image::old(change)].into_iter().flatten() {
            for &(column, risk) in self.events(change.table, image) {
                match risk {
                    _ if image.is_new && change.kept.contains(&load.columns[column].source) => {}
                    Some(risk) => return Err((!image.is_new, column, risk)),
                    None => changed += u64::from(image.is_new),
                }
            }
        }
        Ok(changed)
    }

    fn has_fit_key(&self, table: usize, image: Image) -> bool {
        let key = &self.loads[table].key;
        !self
            .events(table, image)
            .iter()
            .any(|(column, risk)| risk.is_some() && (key.is_empty() || key.contains(column)))
    }
}

impl Image {
    fn old(change: &Change) -> Option<Self> {
        change.old.map(|row| Self { is_new: false, row })
    }

    fn new(change: &Change) -> Option<Self> {
        change.new.map(|row| Self { is_new: true, row })
    }
}

/// How a table takes its changes.
#[derive(Clone, Copy)]
pub(super) struct Manner {
    /// It may lack a row that the source has, or have one that the source is only now said to get.
    pub is_loose: bool,
    pub has_key: bool,
    /// A row that gets another key is updated, and not removed and inserted.
    pub moves_keys: bool,
}

/// What the target does to one row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Op<'a> {
    pub table: usize,
    pub act: Act,
    /// What picks the row, unless its values do.
    pub key: Option<Image>,
    pub values: Option<Image>,
    /// The source's columns that it leaves as they are.
    pub kept: &'a [usize],
    /// It is to another row than the ops before it, back to one that is not free, and their order does not matter.
    pub is_free: bool,
}

impl<'a> Op<'a> {
    pub fn push_for(change: &'a Change, manner: Manner, ops: &mut Vec<Self>) {
        let (key, values) = (Image::old(change), Image::new(change));
        let op = |act, key, values| Self { table: change.table, act, key, values, kept: &change.kept, is_free: false };
        let removal = op(if manner.is_loose { Act::Discard } else { Act::Delete }, key, None);
        let insertion = op(if manner.is_loose && manner.has_key { Act::Upsert } else { Act::Insert }, None, values);
        match change.kind {
            Kind::Truncate => ops.push(op(Act::Clear, None, None)),
            Kind::Insert | Kind::Upsert => ops.push(insertion),
            Kind::Delete => ops.push(removal),
            Kind::Update if !change.kept.is_empty() => ops.push(op(Act::Update, key, values)),
            Kind::Update if key.is_none() => {
                ops.push(if manner.is_loose { insertion } else { op(Act::Update, None, values) })
            }
            Kind::Update if manner.moves_keys && manner.has_key && !manner.is_loose => {
                ops.push(op(Act::Update, key, values))
            }
            Kind::Update => ops.extend([removal, insertion]),
        }
    }

    /// For a change that is set aside: the row's older version goes, so that the table has no value that the source has not.
    pub fn instead_of(change: &Change, manner: Manner, converted: &Converted<'_>) -> Option<Self> {
        let key = Image::old(change).or(Image::new(change).filter(|_| change.kind != Kind::Insert && manner.has_key));
        let key = key.filter(|key| converted.has_fit_key(change.table, *key))?;
        Some(Self { table: change.table, act: Act::Discard, key: Some(key), values: None, kept: &[], is_free: false })
    }
}

/// A lot's table, whether its rows are keys, and the columns that they lack.
type Form<'a> = (usize, bool, &'a [usize]);

/// A script's lots, each with its images.
#[derive(Default)]
struct Lots<'a> {
    indexes: HashMap<Form<'a>, usize>,
    latest: Option<(Form<'a>, usize)>,
    images: Vec<Vec<Image>>,
}

impl<'a> Lots<'a> {
    fn add(&mut self, form: Form<'a>, image: Image) -> Slice {
        let count = self.images.len();
        let lot = self
            .latest
            .filter(|(latest, _)| *latest == form)
            .map_or_else(|| *self.indexes.entry(form).or_insert(count), |(_, lot)| lot);
        self.latest = Some((form, lot));
        self.images.extend((lot == count).then(Vec::new));
        self.images[lot].push(image);
        Slice { lot, first: self.images[lot].len() - 1 }
    }
}

pub(super) fn build(ops: &[Op<'_>], converted: &Converted<'_>) -> Script {
    let (mut lots, mut steps) = (Lots::default(), Vec::<Step>::new());
    for op in ops {
        let keys = op.key.map(|image| lots.add((op.table, true, &[]), image));
        let rows = op.values.map(|image| lots.add((op.table, false, op.kept), image));
        let step = Step { table: op.table, act: op.act, keys, rows, count: 1 };
        let lots_of = |step: &Step| (step.act, [step.keys, step.rows].map(|slice| slice.map(|slice| slice.lot)));
        match steps.last_mut() {
            // One statement inserts its rows in order.
            Some(last) if (op.is_free || op.act == Act::Insert) && lots_of(last) == lots_of(&step) => last.count += 1,
            _ => steps.push(step),
        }
    }
    let mut forms = Vec::from_iter(lots.indexes);
    forms.sort_unstable_by_key(|(_, lot)| *lot);
    let lot = |(((table, is_keys, kept), _), images): ((Form<'_>, usize), &Vec<Image>)| {
        let (load, sides) = (&converted.loads[table], &converted.tables[&table]);
        let columns = match is_keys && !load.key.is_empty() {
            true => load.key.clone(),
            false => (0..load.columns.len()).filter(|column| !kept.contains(&load.columns[*column].source)).collect(),
        };
        let gather = |column: &usize| {
            let mut values = Vector::new(sides[0].columns[*column].layout());
            images
                .iter()
                .for_each(|image| values.push_from(sides[usize::from(image.is_new)].columns[*column], image.row));
            values
        };
        Lot { table, is_keys, values: columns.iter().map(gather).collect(), columns, len: images.len() }
    };
    Script { lots: forms.into_iter().zip(&lots.images).map(lot).collect(), steps }
}
