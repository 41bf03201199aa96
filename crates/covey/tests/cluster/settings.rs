//! Flags, variables and `covey.toml`, as they reach a real node.

use std::os::unix::fs::PermissionsExt;

use crate::harness::{Node, PASSWORD, Request, Running, covey, run, until_some, write};

/// The port in the start-up text, once all of that has been printed.
fn port(process: &mut Running) -> u16 {
    until_some("the node says where to mount it", || {
        let (has_ended, outcome) = (process.has_ended(), process.so_far());
        assert!(!has_ended, "{}", outcome.stderr);
        let text = Some(outcome.text()).filter(|text| text.contains("Ctrl-C"))?;
        text.split_once("://127.0.0.1:")?.1.split_once('/')?.0.parse().ok()
    })
}

#[test]
fn a_node_starts_from_an_arozos_command_line() {
    let node = Node::new("a");
    let line = "-host 127.0.0.1 -port=0 -hostname Attic -uuid attic-1 -tmp ./tmp -allow_mdns=false -allow_ssdp \
                -disable_cluster=false -stop_with_stdin";
    let mut process = Running::start(&mut node.command(&line.split(' ').collect::<Vec<_>>()));
    let port = port(&mut process);
    let own = &node.cli(&["--json", "node"]).objects()[0];
    assert_eq!(
        [&own["name"], &own["id"], &own["url"]],
        ["Attic", "attic-1", &format!("https://127.0.0.1:{port}")]
    );
    assert!(!node.path("tmp").exists());
    node.cli(&["-port", "0", "-max_upload_size", "1"]).fails(2, "max-upload-size");
}

#[test]
fn the_data_folder_defaults_to_a_private_one_in_the_home() {
    let home = tempfile::tempdir().unwrap();
    let mut serve = covey();
    serve.args(["serve", "--host=127.0.0.1", "--port=0", "--volume=~/Photos", "--stop-with-stdin"]);
    let mut process = Running::start(serve.env("HOME", home.path()).env("COVEY_ADMIN_PASSWORD", PASSWORD));
    Request::new(port(&mut process), "PUT", "/webdav/cluster/a").login("admin", PASSWORD).send().ok();
    assert!(home.path().join("Photos/a").is_file());
    assert_eq!(run(covey().arg("ls").env("HOME", home.path())).ok(), "a\n");

    let parent = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    let mode = |name| home.path().join(parent).join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("covey"), mode("covey/local.json")), (0o700, 0o600));
}

#[test]
fn the_file_fills_in_what_flags_and_variables_leave_out() {
    let mut node = Node::new("variable").without_volume();
    write(
        node.data.join("covey.toml"),
        "\u{feff}hostname = 'file'\r\nno_url = true\r\nvolumes = ['../disk']\r\n",
    );
    node.start();
    let status = node.status();
    assert_eq!((status.nodes[0].name.as_str(), &status.nodes[0].url), ("variable", &None));
    assert_eq!(status.volumes[0].folder, node.path("disk").to_str().unwrap());

    node.args = vec!["--hostname=flag".into(), "--url=https://127.0.0.1:1/covey".into()];
    node.restart();
    let own = &node.status().nodes[0];
    assert_eq!((own.name.as_str(), own.url.as_deref()), ("flag", Some("https://127.0.0.1:1/covey")));
}

#[test]
fn a_misspelt_setting_stops_the_start() {
    let mut node = Node::new("a").arg("--config=my.toml");
    write(node.path("my.toml"), "# Attic\n\n[timing]\nheartbeet = '1s'\n");
    node.refusal().fails(2, "my.toml, line 4");
    node.args = vec!["--timing=heartbeat=soon".into()];
    node.refusal().fails(2, "soon");
    assert!(!node.data.exists());
}
