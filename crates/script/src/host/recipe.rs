//! The arguments of one ffmpeg run. No I/O, and no text of a user's among them.

use covey_model::Vpath;

use crate::wire::{Args, Fault};

const VIDEO: [&str; 12] =
    ["mp4", "mkv", "avi", "mov", "flv", "webm", "m4v", "mpg", "mpeg", "ts", "wmv", "ogv"];
const AUDIO: [&str; 9] = ["mp3", "wav", "aac", "ogg", "flac", "m4a", "opus", "wma", "aiff"];
const IMAGE: [&str; 8] = ["jpg", "jpeg", "png", "gif", "bmp", "tiff", "tif", "webp"];

/// The formats that hold their own data. Playlists, concat lists, manifests and the like name other files,
/// and ffmpeg knows them by their content whatever they are called.
const DEMUXERS: &str = "mov,matroska,avi,flv,mpeg,mpegts,mpegvideo,asf,ogg,mp3,wav,aac,ac3,flac,aiff,amr,\
    gif,apng,image2,jpeg_pipe,png_pipe,bmp_pipe,tiff_pipe,webp_pipe";

/// The files have names of ours, in the folder that ffmpeg runs in.
pub(super) struct Recipe {
    pub(super) input: String,
    pub(super) output: String,
    pub(super) arguments: Vec<String>,
}

impl Recipe {
    /// `args` are the input, the output, the progress file, the function's name, and its own arguments.
    pub(super) fn new(from: &Vpath, to: &Vpath, args: &Args) -> Result<Self, Fault> {
        let Some(format) = extension(to) else {
            let known = [&VIDEO[..], &AUDIO, &IMAGE].concat().join(" ");
            return Err(Fault::file(format!(
                "cannot tell a format from {to}; end its name in one of: {known}"
            )));
        };
        let (amount, rate) = (args.count(4), args.count(5).min(100));
        let mut options = match args.text(3) {
            "convert" if amount > 0 && VIDEO.contains(&format) => format!("-vf scale=-2:{amount}"),
            "convert" if amount > 0 && AUDIO.contains(&format) => format!("-b:a {amount}k"),
            "convert" if amount > 0 => format!("-vf scale={amount}:-1"),
            "audioConvert" if amount > 0 => format!("-ar {amount}"),
            "imageConvert" => image_options(format, args.number(4), rate),
            "videoConvert" => video_options(args.text(4), rate)?,
            _ => String::new(),
        };
        if AUDIO.contains(&format) {
            options += " -vn";
        } else if IMAGE.contains(&format) && format != "gif" {
            options += " -frames:v 1";
        }
        let (input, output) = (format!("in.{}", extension(from).unwrap_or("bin")), format!("out.{format}"));
        let arguments = format!(
            "-nostdin -hide_banner -nostats -loglevel level+info -progress pipe:2 \
             -protocol_whitelist file -format_whitelist {DEMUXERS} -i {input} {options} {output}"
        );
        Ok(Self { arguments: arguments.split_whitespace().map(str::to_owned).collect(), input, output })
    }
}

fn extension(path: &Vpath) -> Option<&'static str> {
    let (_, given) = path.path.name().rsplit_once('.')?;
    VIDEO.into_iter().chain(AUDIO).chain(IMAGE).find(|known| known.eq_ignore_ascii_case(given))
}

fn image_options(format: &str, scale: f64, rate: u64) -> String {
    let resize = if scale > 0.0 { format!("-vf scale=iw*{scale}:ih*{scale}") } else { String::new() };
    match format {
        "jpg" | "jpeg" => format!("{resize} -q:v {}", 2 + 29 * rate / 100),
        "webp" => format!("{resize} -q:v {}", 100 - rate),
        _ => resize,
    }
}

fn video_options(resolution: &str, rate: u64) -> Result<String, Fault> {
    let quality = if rate > 0 { format!("-crf {}", 1 + rate / 2) } else { String::new() };
    let height = match &*resolution.to_ascii_lowercase() {
        "" => return Ok(quality),
        "4k" => Some(2160),
        "8k" => Some(4320),
        other => other.strip_suffix('p').and_then(|lines| lines.parse::<u16>().ok()),
    };
    let unknown = || Fault::file(format!("{resolution:?} is no resolution; give one such as 720p or 4k"));
    Ok(format!("{quality} -vf scale=-2:{}", height.ok_or_else(unknown)?))
}
