//! A column's way to a target's domain when formats, declared types or a text file are part of it.

use super::check::Check;
use super::transform::Transform;
use super::{Conversion, Risk};
use crate::dialect::text_file::TextFile;
use crate::dialect::{Dialect, Engine};
use crate::domain::{DecimalDomain, Domain, Grain, IntDomain, IntForm, TemporalDomain, TemporalKind, TextDomain};
use crate::notation::{Culture, Notation, Spelling};
use crate::schema::{Column, Written};
use crate::value::calendar::SECOND;

/// More than any format makes of a date.
const SPELLED_DATE_BYTES: u64 = 1000;

pub struct Passage<'a> {
    pub column: &'a Column,
    /// What the user says of this column.
    pub own: &'a Notation,
    /// What holds for all of the target's columns.
    pub shared: &'a Notation,
    pub is_cast: bool,
}

fn is_number(domain: &Domain) -> bool {
    matches!(domain.claimed(), Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_))
}

fn is_time(domain: &Domain) -> bool {
    matches!(domain.claimed(), Domain::Temporal(_) | Domain::Zoned(_))
}

fn is_text(domain: &Domain) -> bool {
    matches!(domain, Domain::Text(_))
}

/// Whether a type that was declared without a size says nothing new of these values.
fn already_is(values: &Domain, declared: &Domain) -> bool {
    use TemporalKind::{Date, Instant, Time, Timestamp};
    match (values, declared) {
        (Domain::Temporal(own), Domain::Temporal(it)) => {
            own.kind == it.kind || (own.kind, it.kind) == (Date, Timestamp)
        }
        (Domain::Temporal(own), Domain::Zoned(_)) => own.kind == Instant,
        (Domain::Interval { .. } | Domain::Span(_), Domain::Temporal(it)) => it.kind == Time,
        (Domain::Int(_) | Domain::Float(_), _) => values == declared,
        _ => std::mem::discriminant(values) == std::mem::discriminant(declared),
    }
}

impl Passage<'_> {
    fn written(&self) -> Option<&Written> {
        self.column.traits.written.as_deref()
    }

    /// The declared types that the values pass through.
    fn stops(&self) -> Vec<Domain> {
        let (mut stops, source) = (Vec::<Domain>::new(), self.column.ty.domain.claimed());
        let inferred = self
            .written()
            .map(Written::roomy)
            .filter(|_| self.column.traits.declared.as_ref().is_none_or(|it| it.read.format.is_none()));
        for declared in self.column.traits.declared.iter().flat_map(|declared| &declared.types) {
            match inferred
                .clone()
                .filter(|inferred| stops.is_empty() && !is_text(inferred) && already_is(inferred, declared))
            {
                Some(inferred) => stops.push(inferred),
                None if already_is(stops.last().unwrap_or(source), declared) => {}
                None => stops.push(declared.clone()),
            }
        }
        stops
    }

    /// What the values stand for, which is what a new column is chosen by. `None` if that is their own type.
    pub fn meant(&self) -> Option<Domain> {
        let is_complex = self.written().is_some_and(|written| matches!(written.roomy(), Domain::Json(_)));
        let is_declared = self
            .column
            .traits
            .declared
            .as_ref()
            .is_some_and(|it| !it.types.is_empty() || (it.complex_as_text && is_complex));
        self.stops()
            .pop()
            .or_else(|| self.written().map(|written| if is_declared { Written::any_text() } else { written.roomy() }))
    }

    /// How text is read as values of this domain.
    fn reading(&self, to: &Domain) -> Notation {
        let declared = self.column.traits.declared.as_deref().cloned().unwrap_or_default();
        let is_canonical = |written: &Written| {
            !written.is_spelled
                && written
                    .holds
                    .first()
                    .is_some_and(|held| (is_number(held) && is_number(to)) || (is_time(held) && is_time(to)))
        };
        let others = self.written().map_or(self.shared.clone(), |written| {
            if is_canonical(written) { Notation::default() } else { written.notation.clone() }
        });
        let assumed = Notation { culture: declared.has_default_culture.then(Culture::default), ..Notation::default() };
        declared.read.or(&others).or(&assumed)
    }

    /// How values would be written as text.
    pub fn writing(&self) -> Notation {
        // To Data Factory a file's column is a string unless its mapping says otherwise.
        let declared =
            self.column.traits.declared.as_ref().filter(|it| self.written().is_none() || !it.types.is_empty());
        let declared = declared.map(|declared| declared.write.clone()).unwrap_or_default();
        self.own.or(&declared).or(self.shared)
    }

    /// Whether a time becomes a number there, or a number a time.
    pub fn is_unix_time(&self, target: &Domain) -> bool {
        let from = self.meant().unwrap_or_else(|| self.column.ty.domain.clone());
        // A file's 20250102 is no count if it has a date format, and is no time if it is cast to a number.
        let is_as_written = |written: &Written| {
            if is_time(target) { !written.notation.dates.is_empty() } else { written.holds.iter().any(is_number) }
        };
        let asked = self.own.unit().is_some()
            || (self.is_cast && self.own.format.is_none() && !self.written().is_some_and(is_as_written));
        asked && ((is_time(&from) && is_number(target)) || (is_number(&from) && is_time(target)))
    }

    /// `is_home` says that the target keeps such values in this type of itself, so that its text is canonical.
    pub fn to(&self, target: &Domain, is_home: bool) -> Result<Conversion, String> {
        let writing = if is_home && self.own.is_empty() { Notation::default() } else { self.writing() };
        let mut stops = self.stops();
        if let Some(written) = self.written().filter(|_| stops.is_empty()) {
            let inferred = written.loose();
            let is_respelled =
                (written.is_spelled && is_home) || writing.spelling(&inferred, false).is_ok_and(|it| it.is_some());
            let counts = match (&inferred, target) {
                (Domain::Text(_) | Domain::Json(_), _) => false,
                (_, Domain::Text(_)) => is_respelled && self.meant().is_some_and(|meant| !is_text(&meant)),
                (Domain::Uuid, Domain::Binary(_)) => true,
                (Domain::Bool | Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_), Domain::Json(_)) => {
                    !written.is_json
                }
                (Domain::Bool, _) => is_number(target),
                _ => self.is_unix_time(target),
            };
            stops.extend(counts.then_some(inferred));
        }
        let source = &self.column.ty.domain;
        // A value of no fixed class must be of the one that its column claims before a format can apply.
        let has_notation = !(self.own.is_empty() && stops.is_empty()) || self.is_unix_time(target);
        if let Domain::Dynamic(Some(claimed)) = source
            && (has_notation || (is_text(target) && !writing.is_empty()))
        {
            stops.insert(0, (**claimed).clone());
        }
        stops.push(target.clone());

        let (mut whole, mut from) = (None::<Conversion>, source);
        for (index, to) in stops.iter().enumerate() {
            let link = match (is_text(from), is_text(to)) {
                _ if index == 0 && stops.len() > 1 && source.claimed() == to && source != to => {
                    Conversion::between(from, to)
                }
                (true, false) if is_text(target) => self.read(from, to, &self.reading(to), index == 0)?,
                (true, false) => self.read(from, to, &self.own.or(&self.reading(to)), index == 0)?,
                (false, true) if index + 1 == stops.len() => self.write(from, to, &writing)?,
                (false, true) => self.write(from, to, &self.writing())?,
                _ if is_time(from) != is_time(to) && self.is_unix_time(to) => {
                    unix_time(from, to, self.own.unit().unwrap_or(9))
                }
                _ if self.own.format.is_some() && stops.len() == 1 => {
                    return Err(
                        "its format has no use, since no value turns into text or out of it; cast the column too"
                            .to_owned(),
                    );
                }
                _ => Conversion::between(from, to),
            };
            let link = link.ok_or_else(String::new)?;
            (whole, from) = (
                Some(match whole {
                    Some(before) => before.then(link),
                    None => link,
                }),
                to,
            );
        }
        let mut whole = whole.ok_or_else(String::new)?;
        if let Some(written) = self.written() {
            self.start_from_file(written, &stops, is_home, &mut whole);
        }
        Ok(whole)
    }

    /// How the values become members of a JSON object, and their domain then.
    pub fn member(column: &Column) -> Result<(Domain, Conversion), String> {
        let plain = &Notation::default();
        Passage { column, own: plain, shared: plain, is_cast: false }.to_member()
    }

    /// How a column's values are read back as the domain in which they were written to it.
    pub fn back(column: &Column, written_as: &Domain) -> Option<Conversion> {
        let plain = &Notation::default();
        let is_own = column.traits.written.is_none()
            && std::mem::discriminant(&column.ty.domain) == std::mem::discriminant(written_as);
        match (column.ty.domain.scaled().map(|own| own.scale), written_as.scaled().map(|own| own.scale)) {
            (own, given) if is_own && own == given && !matches!(written_as, Domain::List(_)) => {
                Some(Conversion::none(written_as.layout()))
            }
            _ => Passage { column, own: plain, shared: plain, is_cast: false }
                .to(written_as, matches!(written_as, Domain::Json(_)))
                .ok(),
        }
    }

    fn to_member(&self) -> Result<(Domain, Conversion), String> {
        let (json, values) =
            (TextFile::new(Engine::Json), self.meant().unwrap_or_else(|| self.column.ty.domain.clone()));
        let is_spelled = is_time(&values) && self.writing().spelling(&values, false)?.is_some();
        let ty = json.exact(&if is_spelled { Written::any_text() } else { values.claimed().clone() }, false);
        let domain = json.receiving(
            &ty,
            &self
                .written()
                .map(Written::loose)
                .filter(|own| matches!((own, &values), (Domain::Decimal(_), Domain::Decimal(_))))
                .unwrap_or(values),
        )?;
        self.to(&domain, !is_spelled).map(|conversion| (domain, conversion))
    }

    /// Takes a JSON string's quotes off, and drops the risks that the whole file has been seen to be free of.
    fn start_from_file(&self, written: &Written, stops: &[Domain], is_home: bool, whole: &mut Conversion) {
        let is_json = |domain: &Domain| matches!(domain, Domain::Json(_));
        let is_whole = stops.first().is_some_and(is_json) || (is_home && self.meant().as_ref().is_some_and(is_json));
        if written.is_json && !is_whole {
            whole.transforms.insert(0, Transform::Unquote);
        }
        if written.holds.iter().any(is_number) {
            whole.transforms.retain(|transform| !matches!(transform, Transform::NoExponent));
        }
        // A file has a padded type's values with their padding.
        if let Some(Domain::Text(TextDomain { padded: true, max_chars: Some(width), .. })) = stops.last() {
            let blanks = whole.checks.iter_mut().filter(|check| matches!(check, Check::TrailingBlank));
            blanks.for_each(|check| *check = Check::Padding(usize::try_from(*width).unwrap_or(usize::MAX)));
        }
        let declared = self.column.traits.declared.as_ref();
        let is_read_as_seen = self.own.is_empty()
            && declared
                .is_none_or(|it| it.read.format.is_none() && it.read.dates.is_empty() && it.read.offset_date.is_none());
        let left = |held: &Domain| {
            let mut risks = Vec::new();
            for stop in stops {
                risks.extend(Conversion::between(held, stop).filter(|_| !is_text(stop) && !is_text(held))?.risks);
            }
            Some(risks)
        };
        let fewest = written.holds.iter().filter_map(left).min_by_key(Vec::len).filter(|_| is_read_as_seen);
        let has_culture = declared.is_some_and(|it| {
            it.read.culture.is_some_and(|culture| culture != written.notation.culture.unwrap_or_default())
        }) && stops.first().is_some_and(is_number);
        if let Some(left) = fewest.filter(|_| !has_culture).or(written.holds.is_empty().then(Vec::new)) {
            whole.risks.clear();
            left.into_iter().for_each(|risk| whole.add_risk(risk));
        }
        if written.is_json && stops.first().is_some_and(is_json) {
            whole.risks.retain(|risk| *risk != Risk::Syntax);
        }
    }

    /// `None` if text has no meaning as such a value.
    fn read(
        &self,
        from: &Domain,
        to: &Domain,
        notation: &Notation,
        is_first: bool,
    ) -> Result<Option<Conversion>, String> {
        let file = self.written().filter(|_| is_first);
        let is_bytes = matches!(to, Domain::Binary(_) | Domain::Spatial(_));
        if let Some(decimals) = notation.unit().filter(|_| is_time(to)) {
            let count = Domain::Decimal(DecimalDomain::default());
            return Ok(Conversion::between(from, &count)
                .zip(unix_time(&count, to, decimals))
                .map(|(read, time)| read.then(time)));
        }
        let marked =
            file.filter(|_| is_bytes && notation.format.is_none()).map(|file| Spelling::of_bytes_in_file(file.is_json));
        let spelling = notation.spelling(to.claimed(), true)?.or(marked);
        let interval = Domain::Interval { grain: Grain::Nanos(1), infinity: false };
        let mut link = match (&spelling, to) {
            (Some(_), _) if is_bytes => Conversion::between(&Domain::binary(from.as_text().max_bytes), to),
            (Some(_), Domain::Span(_)) => {
                Conversion::between(from, &interval).zip(Conversion::between(&interval, to)).map(|(a, b)| a.then(b))
            }
            _ => Conversion::between(from, to),
        };
        if let Some((link, spelling)) = link.as_mut().zip(spelling) {
            link.transforms.insert(0, Transform::Respell(spelling));
            link.add_risk(Risk::Syntax);
            link.quick = None;
        }
        if let (Some(link), Some(_), Domain::Int(IntDomain { form: IntForm::Bits(width), .. })) =
            (link.as_mut(), file, to)
        {
            link.transforms.insert(0, Transform::BitsOrNumber(*width));
        }
        if let Some(link) =
            link.as_mut().filter(|_| file.is_some() && (is_number(to) || is_time(to) || *to == Domain::Bool))
        {
            link.transforms.insert(0, Transform::Trim);
        }
        Ok(link)
    }

    fn write(&self, from: &Domain, to: &Domain, notation: &Notation) -> Result<Option<Conversion>, String> {
        let chain = |a: Option<Conversion>, b: Option<Conversion>| a.zip(b).map(|(a, b)| a.then(b));
        if let Some(decimals) = notation.unit().filter(|_| is_time(from)) {
            let count = Domain::Decimal(DecimalDomain::default());
            return Ok(chain(unix_time(from, &count, decimals), Conversion::between(&count, to)));
        }
        // A rowversion is a counter, and never text.
        let hex =
            Notation { format: (self.column.ty.name == "rowversion").then(|| "hex".to_owned()), ..Notation::default() };
        let Some(spelling) = notation.or(&hex).spelling(from, false)? else { return Ok(Conversion::between(from, to)) };
        let (shaped, longest) = match (from, spelling.decimals()) {
            (_, Some(decimals)) => {
                let sized = DecimalDomain { nan: true, infinity: true, ..DecimalDomain::new(1000, decimals.into()) };
                (Domain::Decimal(sized), from.as_text().longest().saturating_mul(2).saturating_add(500))
            }
            (Domain::Span(_), _) => (Domain::Interval { grain: Grain::Nanos(1), infinity: false }, SPELLED_DATE_BYTES),
            (Domain::Binary(binary), _) => (
                from.clone(),
                binary.max_bytes.saturating_mul(2).saturating_add(if binary.max_bytes < 2 { 4 } else { 0 }),
            ),
            _ => (from.clone(), SPELLED_DATE_BYTES.max(from.as_text().longest())),
        };
        let text = Domain::Text(TextDomain { nul: false, ..TextDomain::unbounded(longest) });
        let mut spell = Conversion::none(text.layout());
        spell.format(&shaped);
        spell.add_risks(&[(!spelling.keeps(from), Risk::Format), (is_time(from), Risk::Range)]);
        spell.transform(Transform::Spell(spelling), &[]);
        spell.textual = true;
        Ok(chain(chain(Conversion::between(from, &shaped), Some(spell)), Conversion::between(&text, to)))
    }
}

/// Between a time and a count of units since 1970, where so many `decimals` of a unit are nanoseconds.
fn unix_time(from: &Domain, to: &Domain, decimals: u32) -> Option<Conversion> {
    const FAR: i128 = 10i128.pow(22) * SECOND;
    let clock = |domain: &Domain| match domain.claimed() {
        Domain::Temporal(time) => Some(*time),
        Domain::Zoned(zoned) => Some(zoned.instant),
        _ => None,
    };
    let Some(own) = clock(from) else {
        let nanos = TemporalDomain::new(clock(to)?.kind, 9, -FAR, FAR);
        let nanos = TemporalDomain {
            kind: if nanos.kind == TemporalKind::Date { TemporalKind::Timestamp } else { nanos.kind },
            ..nanos
        };
        let count = Conversion::between(from, &Domain::decimal(31, decimals.cast_signed()))?;
        return Some(count.then(Conversion::between(&Domain::Temporal(nanos), to)?));
    };
    let mut count =
        Conversion::between(from, &Domain::Temporal(TemporalDomain { irregular: false, infinity: false, ..own }))?;
    let scale = own.precision.saturating_sub(9 - decimals);
    let divisor = 10i128.pow(decimals - scale);
    let mut divide = Conversion::none(count.layout);
    divide.transform(Transform::Divide(divisor), &[]);
    count = count.then(divide);
    let digits = (own.max.max(own.min.saturating_neg()) / divisor).checked_ilog10().unwrap_or(0) + 1;
    Some(count.then(Conversion::between(&Domain::decimal(digits.min(38), scale.cast_signed()), to)?))
}
