//! A user other than `admin`.

use percent_encoding::utf8_percent_encode;

use super::node::PATH;
use super::{Node, Outcome, Request, Running};

#[derive(Clone)]
pub(crate) struct Account {
    pub(crate) name: String,
    pub(crate) password: String,
}

impl Account {
    /// Runs `covey user add WORDS` on `node`.
    #[track_caller]
    pub(crate) fn add(node: &Node, words: &str) -> Self {
        let args: Vec<_> = ["--json", "user", "add"].into_iter().chain(words.split(' ')).collect();
        let made = node.cli(&args).objects().remove(0);
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        Self { name: text(&made["user"]["name"]), password: text(&made["password"]) }
    }

    pub(crate) fn with_password(&self, password: &str) -> Self {
        Self { name: self.name.clone(), password: password.trim().to_owned() }
    }

    pub(crate) fn request(&self, node: &Node, method: &str, target: &str) -> Request {
        Request::new(node.port(), method, target).login(&self.name, &self.password)
    }

    /// `path` is below `/webdav`, and not yet encoded.
    pub(crate) fn dav(&self, node: &Node, method: &str, path: &str) -> Request {
        self.request(node, method, &format!("/webdav{}", utf8_percent_encode(path, PATH)))
    }

    /// The status that `node` gives these credentials.
    pub(crate) fn status_on(&self, node: &Node) -> u16 {
        self.request(node, "GET", "/api/v1/me").send().status
    }

    /// Logs in, and gives the session's cookie.
    pub(crate) fn session(&self, node: &Node) -> Option<String> {
        let form = serde_urlencoded::to_string([("username", &self.name), ("password", &self.password)]);
        let answer = Request::new(node.port(), "POST", "/system/auth/login").body(form.unwrap()).send();
        Some(answer.header("Set-Cookie")?.split(';').next()?.to_owned())
    }

    /// Runs `covey --server NODE WORDS` with this login, and `input` on its standard input.
    #[track_caller]
    pub(crate) fn cli_with(&self, node: &Node, words: &str, input: &str) -> Outcome {
        let mut command = node.command(&["--server", &format!("http://127.0.0.1:{}", node.port())]);
        command.args(words.split(' ')).env("COVEY_USER", &self.name).env("COVEY_PASSWORD", &self.password);
        Running::start(&mut command).feed(input).wait()
    }

    #[track_caller]
    pub(crate) fn cli(&self, node: &Node, words: &str) -> Outcome {
        self.cli_with(node, words, "")
    }
}
