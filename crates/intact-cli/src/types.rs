//! `intact types`.

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use intact::{Drift, Fidelity, Mapping, Provider, Translation, TypeQuery};

use crate::REFUSED;
use crate::output::{print, print_json, printable};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Args)]
pub struct Options {
    /// As its system spells it
    #[arg(value_name = "TYPE", required_unless_present = "conflict")]
    ty: Option<String>,
    /// In place of TYPE: show which of two types wins when a column drifts
    #[arg(long, num_args = 2, value_names = ["A", "B"], conflicts_with_all = ["ty", "from", "to"])]
    conflict: Vec<String>,
    /// The rule for that [default: rank]
    #[arg(long, value_name = "rank|widen", requires = "conflict")]
    drift: Option<Drift>,
    /// An engine, or ssis-variable, ssis-buffer, oledb, adonet, adf, langstack or boomi
    #[arg(long, value_name = "SYSTEM", required_unless_present = "conflict")]
    from: Option<String>,
    /// One of the same, with @VERSION if that matters [default: every other]
    #[arg(long, value_name = "SYSTEM")]
    to: Option<String>,
    /// How an engine's type is chosen [default: exact]
    #[arg(long, value_name = "exact|general|classic")]
    mapping: Option<Mapping>,
    /// For a column of a primary key
    #[arg(long)]
    key: bool,
    /// How SSIS connects [default: oledb]
    #[arg(long, value_name = "oledb|adonet")]
    provider: Option<Provider>,
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(serde::Serialize)]
struct Answer {
    version: u32,
    systems: Vec<Translation>,
}

impl Options {
    pub fn run(&self) -> intact::Result<ExitCode> {
        if let [a, b] = self.conflict.as_slice() {
            let winner = intact::conflict(a, b, self.drift.unwrap_or(Drift::Rank))?;
            self.show(&serde_json::json!({"version": 1, "winner": winner}), &format!("{winner}\n"))?;
            return Ok(ExitCode::SUCCESS);
        }
        let answer = self.answer()?;
        self.show(&answer, &answer.text())?;
        let refused = self.to.is_some() && answer.systems.iter().any(|it| it.fidelity == Some(Fidelity::Refused));
        Ok(if refused { REFUSED.into() } else { ExitCode::SUCCESS })
    }

    fn show(&self, json: &impl serde::Serialize, text: &str) -> intact::Result<()> {
        match self.format {
            Format::Text => print(&printable(text)),
            Format::Json => print_json(json),
        }
    }

    fn answer(&self) -> intact::Result<Answer> {
        let mut query = TypeQuery::new(self.ty.clone().unwrap_or_default(), self.from.clone().unwrap_or_default());
        query.to.clone_from(&self.to);
        (query.mapping, query.key) = (self.mapping.unwrap_or_default(), self.key);
        query.provider = self.provider.unwrap_or_default();
        Ok(Answer { version: 1, systems: query.translate()? })
    }
}

fn types(translation: &Translation) -> String {
    match (translation.fidelity, translation.types.as_slice()) {
        (Some(Fidelity::Refused), _) => "refused".to_owned(),
        (_, []) => "none".to_owned(),
        (_, types) => types.join(", "),
    }
}

impl Answer {
    /// For one system, the type alone and then its notes. For several, a table whose notes are numbered below it.
    fn text(&self) -> String {
        if let [only] = self.systems.as_slice() {
            return only.notes.iter().fold(types(only) + "\n", |text, note| text + note + "\n");
        }
        let width = self.systems.iter().map(|system| types(system).len()).max().unwrap_or(0).min(48);
        let (mut text, mut notes) = (String::new(), Vec::<&String>::new());
        for system in &self.systems {
            let mut number = |note| {
                let known = notes.iter().position(|known| *known == note);
                notes.extend(known.is_none().then_some(note));
                format!("[{}]", known.map_or(notes.len(), |index| index + 1))
            };
            let marks: Vec<String> = system.notes.iter().map(&mut number).collect();
            let fidelity =
                system.fidelity.filter(|it| *it != Fidelity::Refused).map(|it| it.to_string()).unwrap_or_default();
            text +=
                format!("{:14} {:width$}  {fidelity:7} {}", system.system, types(system), marks.concat()).trim_end();
            text.push('\n');
        }
        text.extend((!notes.is_empty()).then_some('\n'));
        notes.iter().zip(1..).fold(text, |text, (note, number)| format!("{text}[{number}] {note}\n"))
    }
}
