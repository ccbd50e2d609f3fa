//! Compares two domains, and lists the steps and risks between them.

use std::mem::discriminant;

use super::check::{self, Check};
use super::transform::Transform;
use super::{Conversion, Risk, ServerRisk};
use crate::domain::{
    BinaryDomain, Charset, DecimalDomain, Domain, FloatDomain, GIGABYTE, IntDomain, IntForm, JsonForm, Scaled,
    TextDomain, TextForm, VERBATIM_XML,
};
use crate::value::hierarchy;

pub(super) fn between(source: &Domain, target: &Domain) -> Option<Conversion> {
    let mut route = Conversion::none(target.layout());
    let keeps_half_pairs =
        |domain: &Domain| matches!(domain, Domain::Text(text) if text.max_utf16.is_some() && text.ill_formed);
    match source {
        _ if keeps_half_pairs(source) && keeps_half_pairs(target) => route.keeps_flawed = true,
        Domain::Text(text) if text.ill_formed => route.add_risk(Risk::IllFormed),
        Domain::Json(JsonForm::Rendered | JsonForm::Numbers) => route.textual = true,
        _ => {}
    }
    match target {
        // Even its own text may not read back as the same number.
        Domain::Json(JsonForm::Floats) => route.add_risk(Risk::Server(ServerRisk::JsonNumber)),
        Domain::Dynamic(None) if matches!(source, Domain::Text(_)) => {
            route.transform(Transform::StoreLiteral, &[Risk::Syntax]);
            return Some(route);
        }
        Domain::Dynamic(None) => return matches!(source, Domain::Dynamic(_)).then_some(route),
        _ => {}
    }
    if source == target && !matches!(source, Domain::Dynamic(_)) {
        return Some(route);
    }
    match (source, target) {
        (Domain::Dynamic(claimed), _) => route.out_of_dynamic(claimed.as_deref(), target)?,
        (Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) | Domain::Text(_), Domain::Dynamic(_)) => {
            route.format(source);
            route.transform(Transform::StoreNumber, &[]);
            let (text, exact) = (matches!(source, Domain::Text(_)), matches!(source, Domain::Float(_)));
            route.add_risks(&[(text, Risk::Syntax), (!exact, Risk::FloatDigits), (specials(source).0, Risk::Nan)]);
        }
        (_, Domain::Text(text)) => route.text(source, text)?,
        (_, Domain::Bool | Domain::Int(_) | Domain::Decimal(_)) => route.exact_number(source, target)?,
        (_, Domain::Float(float)) => route.float(source, float)?,
        (_, Domain::Binary(binary)) => route.binary(source, binary)?,
        (_, Domain::Temporal(temporal)) => route.temporal(source, temporal)?,
        (_, Domain::Zoned(zoned)) => route.zoned(source, zoned)?,
        (_, Domain::Span(span)) => route.span(source, span)?,
        (_, &Domain::Interval { grain, infinity }) => route.interval(source, grain, infinity)?,
        (_, Domain::Json(form)) => route.json(source, *form)?,
        (Domain::Text(_), Domain::Uuid) => route.transform(Transform::Read(Domain::Uuid), &[Risk::Syntax]),
        (Domain::Binary(_), Domain::Uuid) => route.binary(source, &BinaryDomain::new(16, true))?,
        (Domain::Text(_), Domain::Hierarchy) => route.check(Check::Path, &[(true, Risk::Syntax)]),
        (_, Domain::Opaque(name)) if source.is_xml() && name == VERBATIM_XML => {}
        (Domain::Binary(_) | Domain::Spatial(_), Domain::Spatial(_)) => route.on_server(ServerRisk::Constraint),
        (Domain::Array(from), Domain::List(to)) => route.elements(from, to, true, false)?,
        (Domain::List(from), Domain::List(to)) => route.elements(from, to, false, false)?,
        (Domain::List(from), Domain::Array(to)) => route.elements(from, to, false, true)?,
        (Domain::Array(from), Domain::Array(to))
            if discriminant(&**from) == discriminant(&**to)
                && between(from, to).is_some_and(|each| each.risks.is_empty() && each.is_identity()) => {}
        (Domain::Array(from), Domain::Array(to)) if between(from, to).is_some() => {
            route.elements(from, to, true, true)?
        }
        (Domain::Text(_) | Domain::Opaque(_) | Domain::Array(_), Domain::Array(_) | Domain::Opaque(_)) => {
            route.fit_text(&source.as_text(), &target.as_text());
            route.on_server(ServerRisk::Respelled);
        }
        _ => return None,
    }
    Some(route)
}

fn size(limit: u64) -> usize {
    usize::try_from(limit).unwrap_or(usize::MAX)
}

/// Whether a number's domain has NaN, and whether it has the infinities.
fn specials(domain: &Domain) -> (bool, bool) {
    match domain {
        Domain::Decimal(decimal) => (decimal.nan, decimal.infinity),
        Domain::Float(float) => (float.nan, float.infinity),
        _ => (false, false),
    }
}

impl Conversion {
    pub(super) fn transform(&mut self, transform: Transform, risks: &[Risk]) {
        self.transforms.push(transform);
        risks.iter().for_each(|risk| self.add_risk(*risk));
    }

    /// Adds the check if any of its risks is real.
    pub(super) fn check(&mut self, check: Check, risks: &[(bool, Risk)]) {
        if self.add_risks(risks) {
            self.checks.push(check);
        }
    }

    pub(super) fn add_risks(&mut self, risks: &[(bool, Risk)]) -> bool {
        risks.iter().filter(|(real, _)| *real).map(|(_, risk)| self.add_risk(*risk)).count() > 0
    }

    fn on_server(&mut self, risk: ServerRisk) {
        self.add_risk(Risk::Server(risk));
    }

    /// Makes the value its canonical text, if it is not held so already.
    pub(super) fn format(&mut self, source: &Domain) {
        if source.layout() != crate::batch::Layout::Bytes
            || matches!(source, Domain::Uuid | Domain::List(_) | Domain::Variant)
        {
            self.transform(Transform::Format(source.clone()), &[]);
        }
    }

    fn text(&mut self, source: &Domain, target: &TextDomain) -> Option<()> {
        match (source, &target.form) {
            (Domain::Text(text), _) => {
                self.textual = matches!(text.form, TextForm::Bits { .. }) && target.form == TextForm::Free;
                self.fit_text(text, target);
            }
            (Domain::Bool | Domain::Int(_), TextForm::Bits { .. }) => {
                let (width, int) = (u32::try_from(target.max_chars?).ok()?, source.scaled()?);
                self.transform(Transform::IntToBits(width), &[]);
                self.add_risks(&[(
                    int.min < 0 || int.max.checked_shr(width).is_some_and(|rest| rest > 0),
                    Risk::Range,
                )]);
            }
            (Domain::Binary(binary), _) => {
                self.check(Check::Utf8, &[(true, Risk::IllFormed)]);
                self.fit_text(&TextDomain::unbounded(binary.max_bytes), target);
            }
            (Domain::Spatial(_), _) => return None,
            (Domain::Float(float), _) if float.single => {
                self.textual = true;
                self.transform(Transform::FormatSingle, &[]);
                self.fit_text(&source.as_text(), target);
            }
            _ => {
                self.textual = true;
                self.format(source);
                // These never start as a formula does.
                let is_plain = matches!(source, Domain::Uuid | Domain::List(_) | Domain::Array(_))
                    && target.form == TextForm::NoFormula;
                let free = is_plain.then(|| TextDomain { form: TextForm::Free, ..target.clone() });
                self.fit_text(&source.as_text(), free.as_ref().unwrap_or(target));
            }
        }
        Some(())
    }

    fn fit_text(&mut self, source: &TextDomain, target: &TextDomain) {
        let replacement = check::replacement(&target.charset);
        self.check(Check::Nul { replacement }, &[(source.nul && !target.nul, Risk::Nul)]);
        let foreign = !target.charset.holds_all(&source.charset);
        match (&target.form, &source.form) {
            (TextForm::Labels(labels), TextForm::Labels(own)) if own.iter().all(|label| labels.contains(label)) => {
                return;
            }
            (TextForm::Labels(labels), _) => return self.check(Check::Labels(labels.clone()), &[(true, Risk::Label)]),
            (TextForm::Members(members), own) => {
                return self.check(Check::Members(members.clone()), &[(*own != target.form, Risk::Label)]);
            }
            (TextForm::Bits { fixed }, own) => {
                self.check(Check::BitDigits, &[(!matches!(own, TextForm::Bits { .. }), Risk::Syntax)]);
                if *fixed {
                    return self.check(Check::Width(size(target.longest())), &[(true, Risk::Width)]);
                }
            }
            _ if foreign && matches!(target.charset, Charset::Other(_)) => self.on_server(ServerRisk::Character),
            _ => self.check(Check::Charset(target.charset.clone()), &[(foreign, Risk::Character)]),
        }
        if let Some(max) = target.max_utf16 {
            let units = Check::Utf16 { max: size(max), padded: source.padded };
            self.check(units, &[(max < source.longest_utf16(), Risk::Length)]);
        } else if let Some(max) = target.max_chars {
            let chars = Check::Chars { max: size(max), padded: source.padded };
            self.check(chars, &[(max < source.longest(), Risk::Length)]);
        }
        let room = TextDomain { max_bytes: u64::MAX, ..target.clone() }.longest_utf8();
        let too_many_bytes = target.max_bytes < source.longest_utf8().min(room);
        self.check(Check::Bytes { max: size(target.max_bytes), text: true }, &[(too_many_bytes, Risk::Length)]);
        let blanks = source.has_trailing_blanks() && !target.has_trailing_blanks() && target.form == TextForm::Free;
        self.check(Check::TrailingBlank, &[(blanks, Risk::TrailingBlank)]);
        self.check(Check::NotEmpty, &[(source.empty && !target.empty, Risk::Empty)]);
        // A value of blanks alone is empty once its padding is cut to fit.
        let cuts_padding =
            |check: &Check| matches!(check, Check::Chars { padded: true, .. } | Check::Utf16 { padded: true, .. });
        if !source.empty && !target.empty && self.checks.iter().any(cuts_padding) {
            self.checks.push(Check::NotEmpty);
            self.rare_risks.push(Risk::Empty);
        }
        self.check(Check::NoFormula, &[(target.form == TextForm::NoFormula, Risk::Formula)]);
        self.check(Check::NotNumeric, &[(target.form == TextForm::NotNumeric, Risk::LooksNumeric)]);
    }

    fn exact_number(&mut self, source: &Domain, target: &Domain) -> Option<()> {
        let ((source_nan, source_infinity), (nan, infinity)) = (specials(source), specials(target));
        let special_risks = [(source_nan && !nan, Risk::Nan), (source_infinity && !infinity, Risk::Infinity)];
        let range = |to: Scaled| Check::Range { min: to.min, max: to.max, nan, infinity, irregular: false };
        match (source, source.scaled(), target.scaled()) {
            (_, Some(from), Some(to)) => {
                let fits = self.rescale(from, to);
                self.check(range(to), &[(!fits, Risk::Range), special_risks[0], special_risks[1]]);
            }
            (Domain::Text(TextDomain { form: TextForm::Bits { .. }, .. }), _, to) => {
                let to = to.filter(|to| to.scale == 0)?;
                self.transform(Transform::BitsToInt, &[]);
                self.check(range(to), &[(true, Risk::Range)]);
            }
            (Domain::Text(_), ..) if *target == Domain::Bool => {
                self.transform(Transform::Read(Domain::Bool), &[Risk::Syntax])
            }
            (Domain::Bool, ..) => return self.exact_number(&Domain::unsigned(1), target),
            (Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) | Domain::Text(_), _, to) => {
                let decimal = match target {
                    Domain::Decimal(decimal) => *decimal,
                    _ => DecimalDomain::new(38, 0),
                };
                match source {
                    Domain::Float(float) if float.negative_zero => {
                        self.transform(Transform::UnsignedZero, &[Risk::NegativeZero])
                    }
                    Domain::Text(_) if !matches!(target, Domain::Decimal(_)) => {
                        self.transform(Transform::NoExponent, &[])
                    }
                    _ => {}
                }
                self.format(source);
                self.transform(Transform::FitDecimal(decimal), &[]);
                self.digit_risks(source, &decimal);
                self.add_risks(&special_risks);
                if let Some(to) = to {
                    self.transform(Transform::Scale(to.scale), &[]);
                    self.check(range(to), &[(decimal.money || !matches!(target, Domain::Decimal(_)), Risk::Range)]);
                }
            }
            _ => return None,
        }
        self.check(Check::Year, &[(matches!(target, Domain::Int(IntDomain { form: IntForm::Year, .. })), Risk::Range)]);
        Some(())
    }

    /// Moves the decimal point, and says whether every result is in range.
    fn rescale(&mut self, from: Scaled, to: Scaled) -> bool {
        let factor = 10i128.pow(from.scale.abs_diff(to.scale));
        if to.scale < from.scale {
            self.transform(Transform::Divide(factor), &[Risk::Digits]);
            // Rounding can carry one further.
            return from.min / factor > to.min && from.max / factor < to.max;
        }
        if factor > 1 {
            self.transform(Transform::Multiply(factor), &[]);
        }
        from.min.saturating_mul(factor) >= to.min && from.max.saturating_mul(factor) <= to.max
    }

    fn digit_risks(&mut self, source: &Domain, target: &DecimalDomain) {
        let (whole, scale) = match source {
            Domain::Int(int) => (int.digits().into(), 0),
            Domain::Decimal(decimal) => decimal.reach(),
            Domain::Float(_) => (309, 340),
            _ => (i64::MAX, i64::MAX),
        };
        let (max_whole, max_scale) = target.reach();
        let (significant, least) = match source {
            Domain::Decimal(DecimalDomain { floating: Some(own), .. }) => (own.digits.into(), own.least.into()),
            _ => (whole.saturating_add(scale), -scale),
        };
        let floating = target.floating;
        self.add_risks(&[
            (matches!(source, Domain::Text(_)), Risk::Syntax),
            (whole > max_whole || target.unsigned || floating.is_some_and(|to| least < to.least.into()), Risk::Range),
            (scale > max_scale || floating.is_some_and(|to| significant > to.digits.into()), Risk::Digits),
        ]);
    }

    fn float(&mut self, source: &Domain, target: &FloatDomain) -> Option<()> {
        let (nan, infinity) = specials(source);
        let from = match source {
            Domain::Float(float) => *float,
            Domain::Bool => return self.float(&Domain::unsigned(1), target),
            Domain::Int(_) | Domain::Decimal(_) | Domain::Text(_) => {
                let text = matches!(source, Domain::Text(_));
                let small = matches!(source, Domain::Int(int) if int.fits_signed(if target.single { 25 } else { 54 }));
                self.format(source);
                self.transform(Transform::ParseFloat { single: target.single }, &[]);
                self.add_risks(&[(text, Risk::Syntax), (!small, Risk::FloatDigits)]);
                let (nan, infinity) = (nan || text, infinity || text);
                FloatDomain { nan, infinity, negative_zero: text, unsigned: false, digits: None, single: target.single }
            }
            _ => return None,
        };
        let narrower = target.single && !from.single;
        let risks = [
            (narrower || (target.unsigned && !from.unsigned) || target.digits.is_some(), Risk::Range),
            (narrower, Risk::FloatDigits),
            (from.nan && !target.nan, Risk::Nan),
            (from.infinity && !target.infinity, Risk::Infinity),
            (from.negative_zero && !target.negative_zero, Risk::NegativeZero),
        ];
        self.check(Check::Float(*target), &risks);
        if let (Domain::Float(_), Some(digits), false) = (source, target.digits, target.single) {
            self.check(Check::RoundedInBinary(digits.scale), &[(true, Risk::Range)]);
        }
        Some(())
    }

    fn binary(&mut self, source: &Domain, target: &BinaryDomain) -> Option<()> {
        let from = match source {
            Domain::Binary(binary) => *binary,
            Domain::Uuid => BinaryDomain::new(16, true),
            Domain::Spatial(_) => BinaryDomain { empty: false, ..BinaryDomain::new(GIGABYTE, false) },
            Domain::Text(_) | Domain::Json(_) => BinaryDomain::new(source.as_text().longest_utf8(), false),
            Domain::Hierarchy => {
                self.transform(Transform::PathToBytes, &[]);
                BinaryDomain::new(hierarchy::MAX_BYTES as u64, false)
            }
            _ => return None,
        };
        let max = size(target.max_bytes);
        self.check(Check::Bytes { max, text: false }, &[(from.max_bytes > target.max_bytes, Risk::Length)]);
        self.check(Check::Width(max), &[(target.fixed && from != *target, Risk::Width)]);
        self.check(Check::TrailingZero, &[(target.trimmed && !from.trimmed, Risk::TrailingZero)]);
        self.check(Check::NotEmpty, &[(from.empty && !target.empty && !target.fixed, Risk::Empty)]);
        Some(())
    }

    fn json(&mut self, source: &Domain, form: JsonForm) -> Option<()> {
        let from = match source {
            Domain::Json(from) => Some(*from),
            Domain::Text(_) => None,
            Domain::Array(element) => {
                self.elements(element, element, true, false)?;
                return self.json(&Domain::List(element.clone()), form);
            }
            Domain::List(_) | Domain::Bool | Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) => {
                self.textual = true;
                self.format(source);
                (specials(source) == (false, false)).then_some(JsonForm::Rendered)
            }
            _ => return None,
        };
        let parsed = |form| matches!(form, JsonForm::Decimals | JsonForm::Floats);
        let risks = [
            (from.is_none(), Risk::Syntax),
            (parsed(form) && !from.is_some_and(parsed), Risk::RepeatedName),
            (form == JsonForm::Decimals, Risk::JsonNul),
        ];
        self.check(Check::Json(form), &risks);
        Some(())
    }

    fn elements(&mut self, from: &Domain, to: &Domain, from_literal: bool, to_literal: bool) -> Option<()> {
        let mut each = between(from, to)?;
        if from_literal {
            each.transforms.insert(0, Transform::Read(from.clone()));
            self.add_risk(Risk::Dimensions);
        }
        self.textual = each.textual;
        let risks = each.risks.clone();
        let literal = to_literal.then(|| to.clone());
        self.transform(Transform::Elements { from_literal, each: Box::new(each), literal }, &risks);
        Some(())
    }

    /// A value is let through if it is stored as the column claims, or as the target's type would be.
    fn out_of_dynamic(&mut self, claimed: Option<&Domain>, target: &Domain) -> Option<()> {
        if let (None, Domain::Text(text)) = (claimed, target) {
            let any = Domain::Dynamic(None);
            self.textual = true;
            self.transform(Transform::Format(any.clone()), &[]);
            self.check(Check::Utf8, &[(true, Risk::IllFormed)]);
            self.fit_text(&any.as_text(), text);
            return Some(());
        }
        let classes = [
            Domain::signed(64),
            Domain::Float(FloatDomain { nan: false, ..FloatDomain::DOUBLE }),
            Domain::Text(TextDomain::unbounded(GIGABYTE)),
            Domain::binary(GIGABYTE),
        ];
        let stored_as = |domain: &Domain| match domain.claimed() {
            Domain::Bool | Domain::Int(_) | Domain::Decimal(_) | Domain::Float(_) => [true, true, false, false],
            Domain::Binary(_) | Domain::Spatial(_) => [false, false, false, true],
            Domain::Text(_) | Domain::Json(_) if !matches!(claimed, Some(Domain::Binary(_))) => {
                [true, true, true, false]
            }
            _ => [false, false, true, false],
        };
        let (as_claimed, as_target) = (claimed.map_or([false; 4], stored_as), stored_as(target));
        let mut by_class: [Option<Conversion>; 4] = std::array::from_fn(|class| {
            between(&classes[class], target).filter(|_| as_claimed[class] || as_target[class])
        });
        if let Some(text) = by_class[2].as_mut().filter(|_| !matches!(target, Domain::Binary(_))) {
            text.checks.splice(0..0, text.transforms.is_empty().then_some(Check::Utf8));
            self.rare_risks.extend(text.transforms.is_empty().then_some(Risk::IllFormed));
        }
        self.add_risk(Risk::StorageClass);
        self.textual = matches!(target, Domain::Text(_)) && !matches!(claimed, Some(Domain::Text(_)));
        // The plan lists the risks of the classes that the column is meant to hold.
        let usual = match claimed {
            Some(Domain::Bool | Domain::Int(_)) => [true, false, false, false],
            Some(Domain::Float(_)) => [false, true, false, false],
            Some(Domain::Text(_) | Domain::Json(_)) => [false, false, true, false],

            Some(_) => as_claimed,
            None => as_target,
        };
        let listed = by_class.iter().zip(usual).filter_map(|(each, usual)| each.as_ref().filter(|_| usual));
        let risks: Vec<Risk> = listed.flat_map(|each| each.risks.clone()).collect();
        for risk in by_class.iter().flatten().flat_map(|each| &each.risks) {
            if !risks.contains(risk) && !self.rare_risks.contains(risk) {
                self.rare_risks.push(*risk);
            }
        }
        by_class.iter().any(Option::is_some).then(|| self.transform(Transform::Dynamic(Box::new(by_class)), &risks))
    }
}
