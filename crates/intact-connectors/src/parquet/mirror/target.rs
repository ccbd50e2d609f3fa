//! A copy to a landing zone. Each table becomes one file without markers, which Fabric loads by its fast path.

use intact_core::dialect::Dialect;
use intact_core::dialect::mirror::FabricMirror;
use intact_core::plan::{Load, Mode};
use intact_core::schema::{Existing, TableName};
use intact_core::{Error, Result};

use super::super::parts;
use super::super::stage::{Stage, Stages};
use super::Zone;
use super::changes::Files;
use super::folder::{TableFolder, relative};
use crate::Cancel;
use crate::files::{Place, Shelf, at, overtaken};
use crate::follow::Replica;
use crate::follow::outbox::Desk;
use crate::journal::{Head, Record, Sight, Standing, Store, Tally, boundary};
use crate::target::{Inlet, Session, Staged, Target, TargetOptions, WriteError};

/// Fabric passes over names that start with an underscore.
const OWN_FOLDER: &str = "_intact";
const PARTNER: &str = "_partnerEvents.json";

pub(super) struct MirrorTarget {
    zone: TableFolder,
    dialect: FabricMirror,
    schema: Option<String>,
    shelf: Shelf,
    desk: Desk,
    stages: Stages,
    cancel: Cancel,
}

/// A delete has only its key, and a column can be left out later only if it takes NULL.
pub(super) fn as_stored(load: &Load) -> Load {
    let mut load = load.clone();
    load.columns.iter_mut().for_each(|column| column.nullable = true);
    load
}

fn look(zone: &TableFolder, shelf: &Shelf, record: &Record) -> Sight {
    match record.is_placed {
        false => parts::look(shelf, record),
        true if zone.within(&record.head.key).exists() => Sight::Intact,
        true => Sight::Changed("its folder is gone".to_owned()),
    }
}

impl MirrorTarget {
    pub fn new(Zone { path, dialect }: &Zone, options: &TargetOptions, cancel: &Cancel) -> Result<Self> {
        let place = Place::reach(path, cancel)?;
        let desk = place.desk()?;
        let zone = TableFolder::zone(place, desk.as_deref());
        let (own, seen) = (desk.unwrap_or_else(|| path.join(OWN_FOLDER)), zone.clone());
        Ok(Self {
            zone,
            dialect: *dialect,
            schema: options.schema.clone(),
            shelf: Shelf::handing_over(&own, Box::new(move |shelf, record| look(&seen, shelf, record)), cancel),
            desk: Desk::new(&own),
            stages: Stages::default(),
            cancel: cancel.clone(),
        })
    }

    fn folder(&self, table: &TableName) -> TableFolder {
        self.zone.within(relative(table))
    }

    /// It also shows, before any row is read, that this user may write.
    fn introduce(&self, source: &str) -> Result<()> {
        let (zone, kind) = (&self.zone.place, source.split_once(':').map_or("script", |(scheme, _)| scheme));
        let partner = serde_json::json!({"partnerName": "Intact", "sourceInfo": {"sourceType": kind}});
        zone.locked(|| match zone.join(PARTNER).stamp_anew()? {
            Some(_) => zone.make_folder(),
            None => self.zone.write(PARTNER, &partner),
        })
    }

    fn publish(&self, Staged { load, .. }: Staged<'_>) -> Result<()> {
        let (stage, folder) = (self.stages.get(load)?, self.folder(&load.name));
        if load.mode != Mode::Append && folder.has_rows()? {
            return Err(overtaken(&folder.place));
        }
        folder.declare(load)?;
        self.shelf.seal(&stage.file)?;
        boundary(if load.mode == Mode::Create { "table-renamed" } else { "rows-moved" });
        self.stages.remove(load);
        match folder.publish(Some(&self.shelf.hidden(&stage.file.piece)))? {
            true => Ok(()),
            false => Err(Error::failed(format!("the folder of {} was removed during the copy", load.name))),
        }
    }
}

impl Target for MirrorTarget {
    fn dialect(&self) -> &dyn Dialect {
        &self.dialect
    }

    fn default_schema(&self) -> Option<String> {
        self.dialect().schemas().offline(self.schema.as_deref()).map(str::to_owned)
    }

    fn place(&self, table: &TableName) -> String {
        self.folder(table).place.canonical()
    }

    fn describe(&self, names: &[TableName]) -> Result<Vec<Option<Existing>>> {
        names.iter().map(|name| self.folder(name).describe(name)).collect()
    }

    fn key(&self, table: &TableName) -> String {
        relative(table).display().to_string()
    }

    fn store(&self) -> Result<Option<Box<dyn Store + '_>>> {
        Ok(self.shelf.store())
    }

    fn has_sync(&self) -> bool {
        true
    }

    fn replica(&self, source: &str, creates: bool) -> Result<Option<Box<dyn Replica + '_>>> {
        self.desk.replica(source, creates, Files::new(self.zone.clone()), &self.cancel)
    }

    fn begin(&self, loads: &[Load], heads: Vec<Head>) -> Result<Vec<Standing>> {
        let source = heads.first().map(|head| head.source.clone()).unwrap_or_default();
        let standings = self.shelf.begin(heads, |table| self.folder(table).place.to_path_buf())?;
        self.introduce(&source)?;
        // A file counts as in place once it has its number.
        loads.iter().try_for_each(|load| self.folder(&load.name).publish(None).map(drop))?;
        Ok(standings)
    }

    fn session(&self, memory: usize) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(MirrorSession { target: self, memory }))
    }

    fn commit(&self, loads: &[Staged<'_>]) -> Result<()> {
        loads.iter().try_for_each(|staged| self.publish(*staged))
    }

    fn end(&self, keep: &dyn Fn(&Record) -> bool) -> Result<Vec<Record>> {
        self.stages.clear();
        self.shelf.end(keep)
    }
}

struct MirrorSession<'a> {
    target: &'a MirrorTarget,
    memory: usize,
}

impl Session for MirrorSession<'_> {
    fn stage(&mut self, load: &Load) -> Result<()> {
        // The file goes up only once it has its number, so here the name is just for messages.
        let (path, load) = (Place::local(&*self.target.folder(&load.name).place), as_stored(load));
        let schema = super::super::schema::of_load(&load).map_err(at(&path))?;
        let stage = Stage::create(&self.target.shelf, load, path, (schema, Vec::new()), self.memory)?;
        self.target.stages.insert(stage);
        Ok(())
    }

    fn write(&mut self, load: &Load, part: usize, inlet: &mut dyn Inlet) -> Result<Tally, WriteError> {
        self.target.stages.get(load)?.write(&self.target.shelf, load, part, inlet, self.memory)
    }

    fn finish(&mut self, staged: Staged<'_>) -> Result<()> {
        self.target.stages.get(staged.load)?.finish(&self.target.shelf, staged)?;
        if staged.load.mode == Mode::Create { self.target.publish(staged) } else { Ok(()) }
    }
}
