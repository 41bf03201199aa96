//! The real ffmpeg, which must be installed.

use std::io::ErrorKind;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use super::*;
use crate::harness::{until, until_some};

fn node_with_ffmpeg() -> Node {
    let mut node = Node::new("a");
    node.env.push(("PATH", std::env::var("PATH").unwrap()));
    node.started()
}

/// Makes a small video, in the node's scratch folder and on the drive.
fn clip(node: &Node, name: &str, seconds: u32) -> Vec<u8> {
    let words = format!("-v error -f lavfi -i testsrc=size=64x48:rate=10:d={seconds} -movflags faststart");
    let made = Command::new("ffmpeg").args(words.split(' ')).arg(node.path(name)).status();
    assert!(made.expect("these tests need ffmpeg").success());
    let bytes = fs::read(node.path(name)).unwrap();
    node.put(&format!("/{name}"), &bytes);
    bytes
}

fn has_no_scratch(node: &Node) -> bool {
    fs::read_dir(node.data.join("scratch/scripts")).map_or(0, Iterator::count) == 0
}

#[test]
fn a_conversion_publishes_a_whole_result_or_nothing() {
    assert_eq!(value(&Node::new("b").started(), "requirelib('ffmpeg')"), false);
    let node = node_with_ffmpeg();
    for name in ["a.mp4", "a.mkv"] {
        let whole = clip(&node, name, 10);
        node.put(&format!("/cut-{name}"), &whole[..whole.len() * 3 / 4]);
    }
    node.put("/kept.avi", "the old file");
    check(
        &node,
        &[
            (
                "ffmpeg.convert('/a.mp4', '/-y %d.png', 32) && imagelib.getImageDimension('/-y %d.png')",
                json!([32, 24]),
            ),
            (
                "ffmpeg.imageConvert('/-y %d.png', '/b.jpg', 0.5, 50) && imagelib.getImageDimension('/b.jpg')",
                json!([16, 12]),
            ),
            (
                "ffmpeg.convertWithProgress('/a.mkv', '/b.avi', '/p.json') && JSON.parse(filelib.readFile('/p.json')).completed",
                json!(true),
            ),
            (
                "['/cut-a.mp4', '/cut-a.mkv', '/p.json', '/no.mp4'].map((it) => ffmpeg.convert(it, '/kept.avi'))",
                json!(vec![false; 4]),
            ),
            (
                "[ffmpeg.videoConvert('/a.mp4', '/kept.avi', '1p -i x'), ffmpeg.convert('/a.mp4', '/b.m3u8')]",
                json!([false, false]),
            ),
        ],
    );
    assert_eq!(node.get("/kept.avi").unwrap(), b"the old file");
    until("the scratch files have gone", || has_no_scratch(&node));
}

#[test]
fn a_playlist_reaches_no_other_file_and_no_server() {
    let node = node_with_ffmpeg();
    clip(&node, "private.ts", 1);
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let (file, url) = (
        node.path("private.ts").display().to_string(),
        format!("http://{}/a.ts", server.local_addr().unwrap()),
    );
    for target in [file, url] {
        let playlist = format!("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{target}\n#EXT-X-ENDLIST\n");
        let list = format!("ffconcat version 1.0\nfile '{target}'\n");
        for (name, text) in [("/a.m3u8", &playlist), ("/a.mp4", &playlist), ("/a.avi", &list)] {
            node.put(name, text);
            assert_eq!(value(&node, &format!("ffmpeg.convert('{name}', '/out.avi')")), false, "{text}");
        }
    }
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(value(&node, "ffmpeg.convert('/private.ts', '/out.avi')"), true);
}

/// Starts a conversion that would take many minutes, and gives ffmpeg's process id.
fn begin(node: &Node) -> (TcpStream, u32) {
    let source = answering("ffmpeg.videoConvert('/long.mp4', '/out.webm', '1080p', 1, '/p.json')");
    let connection = with_source(node.request("POST", RUN), &source).open().unwrap();
    let is_ffmpeg = |pid: &u32| process(*pid).is_some_and(|(name, _)| name == "ffmpeg");
    (connection, until_some("ffmpeg runs", || descendants(node.pid()).into_iter().find(is_ffmpeg)))
}

#[test]
fn ffmpeg_ends_with_a_cancel_with_its_script_and_with_its_node() {
    let mut node = node_with_ffmpeg();
    clip(&node, "long.mp4", 600);

    let (_connection, ffmpeg) = begin(&node);
    assert_eq!(
        value(&node, "[ffmpeg.cancel('/other.json'), ffmpeg.cancel('/p.json')]"),
        json!([false, true])
    );
    until("the cancel has ended it", || process(ffmpeg).is_none() && has_no_scratch(&node));

    let (connection, ffmpeg) = begin(&node);
    drop(connection);
    until("the client's leaving has ended it", || process(ffmpeg).is_none() && has_no_scratch(&node));

    let (_connection, ffmpeg) = begin(&node);
    node.kill();
    until("the node's death has ended it", || process(ffmpeg).is_none());
    node.start();
    assert!(has_no_scratch(&node) && node.get("/out.webm").is_none());
}
