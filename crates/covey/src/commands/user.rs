//! `covey user` and `covey group`.

use clap::{ArgGroup, Args, Subcommand};
use covey_api::wire;
use serde_json::json;

use super::password::Chosen;
use crate::client::{Call, Client};
use crate::error::Error;
use crate::output::Output;

#[derive(Debug, Args)]
pub(crate) struct User {
    #[command(subcommand)]
    action: Option<UserAction>,
}

#[derive(Debug, Subcommand)]
enum UserAction {
    /// List the accounts (the default)
    #[command(alias = "ls")]
    List,
    /// Make an account that works on every node, and print its password
    Add {
        /// Its name
        name: String,
        /// Put it in this group (repeatable)
        #[arg(long = "group", value_name = "GROUP")]
        groups: Vec<String>,
        /// Let it manage the cluster and see every shared folder
        #[arg(long)]
        admin: bool,
        /// Make it on this node only
        #[arg(long)]
        local: bool,
        #[command(flatten)]
        password: Chosen,
    },
    /// Change an account's groups and rights
    #[command(group = ArgGroup::new("change").required(true).multiple(true))]
    Set {
        /// Its name or id
        user: String,
        /// Put it in this group (repeatable)
        #[arg(long, value_name = "GROUP", group = "change")]
        join: Vec<String>,
        /// Take it out of this group (repeatable)
        #[arg(long, value_name = "GROUP", group = "change")]
        leave: Vec<String>,
        /// Make it an administrator's, or with =false an ordinary one
        #[arg(long, group = "change", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        admin: Option<bool>,
    },
    /// Give an account a new password and revoke its app passwords. On a node itself this needs no password
    ResetPassword {
        /// Its name or id
        #[arg(default_value = "admin")]
        user: String,
        #[command(flatten)]
        password: Chosen,
    },
    /// Remove an account for good. Its files stay
    #[command(alias = "rm")]
    Remove {
        /// Its name or id
        user: String,
    },
}

impl User {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        match self.action.unwrap_or(UserAction::List) {
            UserAction::List => print(&client.ask::<Vec<_>>(Call::get("/users")).await?, out),
            UserAction::Add { name, groups, admin, local, password } => {
                let request = wire::AddUser { name, password: password.read().await?, admin, groups, local };
                let made: wire::Credentials = client.ask(Call::post("/users").json(&request)).await?;
                tell_password(&made, out)?;
                if !admin && made.user.groups.is_empty() {
                    let name = &made.user.name;
                    out.text(format_args!(
                        "To share a folder: covey permission set FOLDER write --user {name}"
                    ))?;
                }
                Ok(())
            }
            UserAction::Set { user, join, leave, admin } => {
                let call = Call::patch("/users").segment(user).json(&wire::ChangeUser { admin, join, leave });
                print(&[client.ask(call).await?], out)
            }
            UserAction::ResetPassword { user, password } => {
                let request = wire::ResetPassword { password: password.read().await? };
                let call = Call::post("/users").segment(user).segment("password").json(&request);
                tell_password(&client.ask(call).await?, out)
            }
            UserAction::Remove { user } => {
                client.tell(Call::delete("/users").segment(&user)).await?;
                out.result(&json!({ "removed": user }), format_args!("Removed {user}. Their files stay."))
            }
        }
    }
}

fn tell_password(credentials: &wire::Credentials, out: Output) -> Result<(), Error> {
    let name = &credentials.user.name;
    match &credentials.password {
        Some(password) => {
            out.result(credentials, format_args!("The password of {name}, shown once: {password}"))
        }
        None => out.result(credentials, format_args!("The password of {name} is set.")),
    }
}

fn print(users: &[wire::User], out: Output) -> Result<(), Error> {
    out.list(users, ["USER", "ID", "GROUPS", "NOTES"], |user| {
        let notes = [
            (user.admin, "admin"),
            (user.local, "this node only"),
            (user.shadowed, "name taken on this node"),
            (!user.admitted, "not admitted on this node"),
        ];
        let notes: Vec<_> = notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect();
        [user.name.clone(), user.id.clone(), user.groups.join(", "), notes.join(", ")]
    })
}

#[derive(Debug, Args)]
pub(crate) struct Group {
    #[command(subcommand)]
    action: Option<GroupAction>,
}

#[derive(Debug, Subcommand)]
enum GroupAction {
    /// List the groups (the default)
    #[command(alias = "ls")]
    List,
    /// Make a group. `covey user set NAME --join GROUP` fills it
    Add {
        /// Its name
        name: String,
        /// Let its members run scripts and jobs
        #[arg(long)]
        scripts: bool,
    },
    /// Change what a group's members may do
    Set {
        /// Its name or id
        group: String,
        /// Let them run scripts and jobs, or with =false no longer
        #[arg(long, required = true, action = clap::ArgAction::Set)]
        #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        scripts: bool,
    },
    /// Remove a group for good
    #[command(alias = "rm")]
    Remove {
        /// Its name or id
        group: String,
    },
}

impl Group {
    pub(super) async fn run(self, client: &Client, out: Output) -> Result<(), Error> {
        match self.action.unwrap_or(GroupAction::List) {
            GroupAction::List => {
                let groups: Vec<wire::Group> = client.ask(Call::get("/groups")).await?;
                out.list(&groups, ["GROUP", "ID", "SCRIPTS", "MEMBERS"], |group| {
                    let scripts = if group.scripts { "yes" } else { "no" };
                    [group.name.clone(), group.id.clone(), scripts.to_owned(), group.members.join(", ")]
                })
            }
            GroupAction::Add { name, scripts } => {
                let group: wire::Group =
                    client.ask(Call::post("/groups").json(&wire::AddGroup { name, scripts })).await?;
                out.result(&group, format_args!("Made the group {}.", group.name))
            }
            GroupAction::Set { group, scripts } => {
                let call = Call::patch("/groups").segment(group).json(&wire::ChangeGroup { scripts });
                let (group, may): (wire::Group, _) =
                    (client.ask(call).await?, if scripts { "may" } else { "may not" });
                out.result(&group, format_args!("The group {} {may} run scripts.", group.name))
            }
            GroupAction::Remove { group } => {
                client.tell(Call::delete("/groups").segment(&group)).await?;
                out.result(&json!({ "removed": group }), format_args!("Removed the group {group}."))
            }
        }
    }
}
