//! The steps and risks between dates, times, offsets and spans.

use super::check::Check;
use super::transform::Transform;
use super::{Conversion, Risk};
use crate::batch::Layout;
use crate::domain::{Domain, Gaps, Grain, SpanDomain, TemporalDomain, TemporalKind, ZonedDomain};
use crate::value::calendar::{DAY, MILLISECOND, SECOND, midnight};

/// What text can spell.
fn anything(kind: TemporalKind) -> TemporalDomain {
    let irregular = kind != TemporalKind::Time;
    TemporalDomain { kind, precision: 9, min: i128::MIN, max: i128::MAX, infinity: false, irregular, gaps: Gaps::None }
}

fn any_time(grain: Grain) -> TemporalDomain {
    let precision = if let Grain::Nanos(unit) = grain { 9u32.saturating_sub(unit.ilog10()) } else { 0 };
    TemporalDomain { precision, ..anything(TemporalKind::Time) }
}

impl Conversion {
    pub(super) fn temporal(&mut self, source: &Domain, target: &TemporalDomain) -> Option<()> {
        let span = target.kind == TemporalKind::Time;
        let from = match source {
            Domain::Temporal(from) if (from.kind == TemporalKind::Time) == span => *from,
            Domain::Span(from) if span => from.as_time()?,
            Domain::Zoned(from) if !span => {
                self.transform(Transform::ParseTemporal(TemporalKind::Instant), &[Risk::Offset]);
                from.instant
            }
            Domain::Interval { grain, .. } if span => {
                self.transform(Transform::IntervalToTime, &[Risk::CalendarSpan]);
                any_time(*grain)
            }
            Domain::Text(_) | Domain::Opaque(_) => {
                self.transform(Transform::ParseTemporal(target.kind), &[Risk::Syntax, Risk::Offset]);
                anything(if span { TemporalKind::Time } else { TemporalKind::Timestamp })
            }
            _ => return None,
        };
        self.fit_temporal(&from, target);
        Some(())
    }

    fn fit_temporal(&mut self, from: &TemporalDomain, target: &TemporalDomain) {
        let TemporalDomain { kind, min, max, infinity, irregular, gaps, .. } = *target;
        let unit = target.unit();
        if let Gaps::BetweenTicks(digit) = gaps {
            self.check(Check::Tick(digit), &[(from.gaps != gaps && from.unit() < 10 * MILLISECOND, Risk::Fraction)]);
        } else {
            let risk = if unit == DAY { Risk::TimeOfDay } else { Risk::Fraction };
            self.check(Check::Unit { unit, span: kind == TemporalKind::Time }, &[(unit > from.unit(), risk)]);
        }
        let risks = [
            (from.min < min || from.max > max, Risk::Range),
            (from.infinity && !infinity, Risk::Infinity),
            (from.irregular && !irregular, Risk::ZeroDate),
        ];
        if risks[2].0 {
            self.checks.push(Check::RegularDate);
        }
        self.check(Check::Range { min, max, nan: false, infinity, irregular }, &risks);
        let lacks_days = gaps == Gaps::Reform && from.gaps != gaps && from.min < midnight(1583, 1, 1);
        self.check(Check::OutsideReform, &[(lacks_days, Risk::ZeroDate)]);
    }

    pub(super) fn zoned(&mut self, source: &Domain, target: &ZonedDomain) -> Option<()> {
        let from = match source {
            Domain::Zoned(from) => {
                let wider = from.max_offset > target.max_offset;
                self.add_risks(&[(wider, Risk::Offset), (from.regions && !target.regions, Risk::Region)]);
                from.instant
            }
            Domain::Temporal(from) if from.kind != TemporalKind::Time => {
                self.fit_temporal(from, &target.instant);
                self.transforms.extend(self.checks.drain(..).map(Transform::Check));
                self.format(&Domain::Temporal(target.instant));
                return Some(());
            }
            Domain::Text(_) => {
                self.add_risk(Risk::Syntax);
                anything(TemporalKind::Instant)
            }
            _ => return None,
        };
        let mut clock = Self::none(Layout::Int);
        clock.fit_temporal(&from, &target.instant);
        let risks = clock.risks.clone();
        self.transform(Transform::FitZoned { domain: *target, clock: Box::new(clock) }, &risks);
        Some(())
    }

    pub(super) fn span(&mut self, source: &Domain, target: &SpanDomain) -> Option<()> {
        let months = target.precision.is_none();
        let (time, most) = match source {
            Domain::Span(from) if from.precision.is_none() == months => (from.as_time(), from.max()),
            Domain::Temporal(from) if from.kind == TemporalKind::Time && !months => (Some(*from), from.max),
            Domain::Interval { grain, infinity } => {
                self.transform(Transform::IntervalToSpan { months }, &[]);
                self.add_risks(&[(*infinity || !months || matches!(grain, Grain::Nanos(_)), Risk::IntervalPart)]);
                (Some(any_time(*grain)), i32::MAX.into())
            }
            Domain::Text(_) => {
                self.transform(Transform::Read(Domain::Span(*target)), &[Risk::Syntax]);
                (Some(anything(TemporalKind::Time)), i128::MAX)
            }
            _ => return None,
        };
        if let Some((from, to)) = time.zip(target.as_time()) {
            self.fit_temporal(&from, &to);
        } else {
            let max = target.max();
            let range = Check::Range { min: -max, max, nan: false, infinity: false, irregular: false };
            self.check(range, &[(most > max, Risk::Range)]);
        }
        Some(())
    }

    pub(super) fn interval(&mut self, source: &Domain, grain: Grain, infinity: bool) -> Option<()> {
        let mut from = match source {
            Domain::Interval { grain, .. } => *grain,
            Domain::Temporal(time) if time.kind == TemporalKind::Time => Grain::Nanos(time.unit()),
            Domain::Span(span) => span.as_time().map_or(Grain::Months(1), |time| Grain::Nanos(time.unit())),
            Domain::Text(_) => {
                self.add_risk(Risk::Syntax);
                Grain::Nanos(1)
            }
            _ => return None,
        };
        // A count of nanoseconds can be rounded, which an interval's text cannot.
        if let (Layout::Int, Grain::Nanos(own), Grain::Nanos(unit)) = (source.layout(), from, grain)
            && (own + 1..=SECOND).contains(&unit)
        {
            self.transform(Transform::Check(Check::Unit { unit, span: true }), &[Risk::Fraction]);
            from = grain;
        }
        if let Domain::Span(span) = source {
            let months = span.precision.is_none();
            self.transform(Transform::SpanToInterval { months }, &[]);
            self.add_risks(&[(months && span.max() > i32::MAX.into(), Risk::Range)]);
        } else {
            self.format(source);
        }
        let infinite = matches!(source, Domain::Text(_) | Domain::Interval { infinity: true, .. });
        self.check(
            Check::Interval { grain, infinity },
            &[(from < grain, Risk::IntervalPart), (infinite && !infinity, Risk::Infinity)],
        );
        Some(())
    }
}
