//! What the globals, `filelib` and `imagelib` return.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

#[test]
fn tables_hold_strings_across_a_restart_and_nothing_else_is_shared_between_runs() {
    let mut node = Node::new("a").started();
    check(
        &node,
        &[
            (
                "[writeDBItem('t', 'k', 1), listDBTable('t'), newDBTableIfNotExists('auth')]",
                json!([false, false, false]),
            ),
            (
                "[newDBTableIfNotExists('t'), writeDBItem('t', 'k', 1), writeDBItem('t', '__proto__')]",
                json!([true, true, true]),
            ),
            ("thrown(() => writeDBItem('t', 'big', 'x'.repeat(2 << 20)))", json!("RangeError")),
            ("Object.prototype.left = leftOver = 1; requirelib('nonsense')", json!(false)),
            ("[typeof leftOver, typeof {}.left, typeof std, typeof os]", json!(vec!["undefined"; 4])),
            ("['\\ud800', '\\\\ud800']", json!(["\u{fffd}", "\\ud800"])),
        ],
    );
    node.restart();
    check(
        &node,
        &[
            (
                "[readDBItem('t', 'no'), listDBTable('t')]",
                json!(["", { "k": "1", "__proto__": "undefined" }]),
            ),
            (
                "thrown(() => { for (let n = 0; n < 20; n++) writeDBItem('t', n, 'x'.repeat(1e6)) })",
                json!("RangeError"),
            ),
            ("[deleteDBItem('t', 0), writeDBItem('t', 'a', 'x'.repeat(1e6))]", json!([true, true])),
            (
                "[dropDBTable('t'), DBTableExists('t'), newDBTableIfNotExists('t'), listDBTable('t')]",
                json!([true, false, true, {}]),
            ),
        ],
    );
}

#[test]
fn filelib_gives_the_shapes_that_arozos_scripts_expect() {
    let node = Node::new("a").started();
    let on_drive = |names: &str| names.split(' ').map(|name| format!("cluster:/d{name}")).collect::<Value>();
    value(
        &node,
        "for (const n of ['a/z.txt', 'a.txt', 'B10.md', 'b9.txt', '.dot']) filelib.writeFile('/d/' + n, n)",
    );
    check(
        &node,
        &[
            ("filelib.walk('cluster:/d')", on_drive(" /.dot /B10.md /a /a/z.txt /a.txt /b9.txt")),
            ("filelib.walk('/d', 'folder')", on_drive(" /a")),
            ("filelib.glob('cluster:/d/*.*')", on_drive("/a.txt /B10.md /b9.txt")),
            ("filelib.aglob('/d/[a-bB]?*.*', 'smart')", on_drive("/b9.txt /B10.md")),
            ("filelib.glob('/d/*/?.txt')", on_drive("/a/z.txt")),
            (
                "[filelib.glob('/'), filelib.walk('/no'), filelib.glob('/d/[z-a](')]",
                json!([["user:/", "cluster:/"], [], []]),
            ),
            (
                "({ ...filelib.readdir('/d/a')[0], Modtime: 0 })",
                json!({
                    "Filename": "z.txt", "Filepath": "cluster:/d/a/z.txt", "Ext": ".txt", "Filesize": 7, "Modtime": 0, "IsDir": false,
                }),
            ),
            (
                "[filelib.readFile('/no'), filelib.readBinaryFile('/no'), filelib.filesize('/no')]",
                json!([false, null, 0]),
            ),
            (
                "[filelib.deleteFile('/no'), filelib.readFile('relative'), filelib.readFile('etc:/passwd')]",
                json!([false, false, false]),
            ),
            (
                "[thrown(() => filelib.isDir('/no')), filelib.isDir('/d'), filelib.rootName('/d')]",
                json!(["File Not Exists", true, "Cluster"]),
            ),
            ("filelib.writeFile('/e', ''); filelib.md5('/e')", json!("d41d8cd98f00b204e9800998ecf8427e")),
            (
                "/^\\d{4}-\\d\\d-\\d\\d \\d\\d:\\d\\d:\\d\\d$/.test(filelib.mtime('/e')) && filelib.mtime('/e', true) > 1e9",
                json!(true),
            ),
            (
                "[filelib.writeBinaryFile('/b', '00ff10'), filelib.readBinaryRange('/b', 1, 9), filelib.writeBinaryFile('/b', 'x')]",
                json!([true, "ff10", false]),
            ),
            (
                "[filelib.copy('/b', 'user:/b'), filelib.rename('/e', '/b'), filelib.rename('/e', '/b', true)]",
                json!([true, false, true]),
            ),
            (
                "[filelib.readBinaryFile('user:/b'), filelib.deleteFile('/b'), filelib.fileExists('/b')]",
                json!(["00ff10", true, false]),
            ),
        ],
    );
}

#[test]
fn a_file_bigger_than_the_memory_limit_is_read_by_lines_and_by_ranges() {
    let node = Node::new("a").arg("--script-memory=32M").started();
    // An odd length, so that pieces end inside characters.
    node.put("/big", format!("{}\r\n", "€".repeat(333)).repeat(36_000) + "last");
    check(
        &node,
        &[
            ("thrown(() => filelib.readFile('/big'))", json!("RangeError")),
            (
                "var odd = [], line = '€'.repeat(333); [filelib.readLines('/big', (it) => { if (it !== line) odd.push(it) }), odd]",
                json!([36_001, ["last"]]),
            ),
            ("filelib.readLines('/big', (_, number) => number < 3)", json!(3)),
            ("filelib.readRange('/big', filelib.filesize('/big') - 4, 99)", json!("last")),
            ("thrown(() => filelib.readLines('/no', () => {}))", json!("FileError")),
            (
                "filelib.writeFile('/w', 'ab'.repeat(15e5)); filelib.readFile('/w') === 'ab'.repeat(15e5)",
                json!(true),
            ),
        ],
    );
}

/// The header of a 24-bit bitmap, and room for a small one's pixels.
fn bitmap(width: u32, height: u32) -> Vec<u8> {
    let fields = [0, 0, 54, 40, width, height, 1 | 24 << 16, 0, 0, 0, 0, 0, 0].map(u32::to_le_bytes);
    [b"BM", fields.as_flattened(), &[0x80; 4096]].concat()
}

#[test]
fn imagelib_resizes_and_refuses_what_is_no_picture_or_too_big() {
    let node = Node::new("a").started();
    node.put("/a.bmp", bitmap(40, 20));
    node.put("/bomb.bmp", bitmap(30_000, 30_000));
    node.put("/text.png", "no picture");
    check(
        &node,
        &[
            (
                "[imagelib.resizeImage('/a.bmp', '/b.jpg', 20, 0), imagelib.getImageDimension('/b.jpg')]",
                json!([true, [20, 10]]),
            ),
            (
                "[imagelib.cropImage('/a.bmp', '/c.png', 30, 0, 99, 5), imagelib.getImageDimension('/c.png')]",
                json!([true, [10, 5]]),
            ),
            (
                "imagelib.resizeImageBase64('/a.bmp', 4, 4, 'png').slice(0, 26)",
                json!("data:image/png;base64,iVBO"),
            ),
            ("[imagelib.hasExif('/b.jpg'), imagelib.getImageDimension('/text.png')]", json!([false, false])),
            (
                "[imagelib.resizeImage('/a.bmp', '/d.png', 1e9, 1e9), imagelib.loadThumbString('/bomb.bmp')]",
                json!([false, false]),
            ),
        ],
    );

    // One EXIF field: the picture lies on its side.
    let exif = b"\xff\xe1\0\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let jpeg = node.get("/b.jpg").unwrap();
    node.put("/turned.jpg", [&jpeg[..2], exif, &jpeg[2..]].concat());
    node.put("/camera.raw", [&b"sensor\xff\xd8\xff"[..], &jpeg, b"more"].concat());
    node.put(
        "/thumb.jpg",
        BASE64_STANDARD
            .decode(value(&node, "imagelib.loadThumbString('/turned.jpg')").as_str().unwrap())
            .unwrap(),
    );
    check(
        &node,
        &[
            ("JSON.parse(imagelib.getExif('/turned.jpg'))", json!({ "Orientation": "6" })),
            ("imagelib.getImageDimension('/thumb.jpg')", json!([10, 20])),
            (
                "imagelib.makeThumbnail('/a.bmp', '/t.jpg', 8); imagelib.getImageDimension('/t.jpg')",
                json!([8, 4]),
            ),
            ("imagelib.rawToJPEG('/camera.raw', '/preview.jpg')", json!(true)),
        ],
    );
    assert_eq!(node.get("/preview.jpg"), Some(jpeg));
}
