//! Completions and man pages, made from the commands' own help.

use std::path::Path;

use intact::{Error, Result};

use crate::commands;
use crate::output::print_bytes;

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut commands::tree(), "intact", &mut script);
    print_bytes(&script)
}

pub fn man(folder: Option<&Path>) -> Result<()> {
    let tree = commands::tree().disable_help_subcommand(true);
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(tree).render(&mut page).map_err(Error::failed)?;
        return print_bytes(&page);
    };
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(tree, folder))
        .map_err(|error| Error::failed(format!("cannot write to {}: {error}", folder.display())))
}
