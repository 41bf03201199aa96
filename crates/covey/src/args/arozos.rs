//! Command lines as ArozOS spells them: one dash, underscores, and no command word.

use std::ffi::OsString;

use clap::{Arg, Command};

/// Rewrites a command line that starts a node to Covey's spelling. Any other is left alone.
pub(super) fn respell(covey: &Command, words: Vec<OsString>) -> Vec<OsString> {
    let serve = covey.find_subcommand("serve");
    let flags: Vec<&Arg> =
        covey.get_arguments().chain(serve.into_iter().flat_map(Command::get_arguments)).collect();
    let mut respelt: Vec<OsString> = words.iter().take(1).cloned().collect();
    let (mut says_serve, mut implies_serve) = (false, false);
    let mut rest = words.iter().skip(1);
    while let Some(word) = rest.next() {
        let Some((name, value)) = word.to_str().and_then(long_flag) else {
            says_serve |= word == "serve";
            if !says_serve && covey.find_subcommand(word).is_some() {
                return words;
            }
            respelt.push(word.clone());
            continue;
        };
        let flag = flags.iter().find(|flag| flag.get_long() == Some(&name));
        implies_serve |= flag.is_some_and(|flag| !flag.is_global_set());
        respelt.push(format!("--{name}{value}").into());
        if value.is_empty() && flag.is_some_and(|flag| takes_next_word(flag)) {
            respelt.extend(rest.next().cloned());
        }
    }
    if implies_serve && !says_serve {
        respelt.insert(1, "serve".into());
    }
    respelt
}

/// Splits `-allow_mdns=false` into `allow-mdns` and `=false`.
fn long_flag(word: &str) -> Option<(String, &str)> {
    let bare = word.strip_prefix("--").or_else(|| word.strip_prefix('-'))?;
    let (name, value) = bare.split_at(bare.find('=').unwrap_or(bare.len()));
    (name.len() > 1).then(|| (name.replace('_', "-"), value))
}

fn takes_next_word(flag: &Arg) -> bool {
    flag.get_action().takes_values() && !flag.is_require_equals_set()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use crate::args::Args;

    fn respell(line: &str) -> String {
        let words = super::respell(&Args::command(), line.split(' ').map(Into::into).collect());
        words.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn arozos_flags_start_a_node() {
        assert_eq!(respell("covey -port 81 -disable_cluster"), "covey serve --port 81 --disable-cluster");
        assert_eq!(respell("covey serve -allow_mdns=false"), "covey serve --allow-mdns=false");
        assert_eq!(respell("covey --data=a_b -hostname ls"), "covey serve --data=a_b --hostname ls");
        assert_eq!(respell("covey -root a -port 81"), "covey serve --root a --port 81");
        assert_eq!(respell("covey -version"), "covey --version");
    }

    #[test]
    fn other_commands_are_left_alone() {
        for line in
            ["covey", "covey -h", "covey --data serve rm -rf a_b", "covey --json ls serve", "covey --json"]
        {
            assert_eq!(respell(line), line);
        }
    }
}
