/**
 * `ffmpeg`, or null on a node that lacks the program.
 *
 * @param {Core} core
 */
({ call, attempt }) => {
  if (!call("ffmpeg.present")) return null;
  /** @type {(how: string, from: unknown, to: unknown, progress: unknown, ...settings: unknown[]) => boolean} */
  const convert = (how, from, to, progress, ...settings) =>
    attempt(lib, () => call("ffmpeg.run", [String(from), String(to), String(progress ?? ""), how, ...settings]));
  const lib = {
    lastError: "",
    convert: (from, to, amount) => convert("convert", from, to, "", Number(amount)),
    audioConvert: (from, to, hertz, progress) => convert("audioConvert", from, to, progress, Number(hertz)),
    imageConvert: (from, to, scale, rate, progress) =>
      convert("imageConvert", from, to, progress, Number(scale), Number(rate)),
    videoConvert: (from, to, resolution, rate, progress) =>
      convert("videoConvert", from, to, progress, String(resolution ?? ""), Number(rate)),
    convertWithProgress: (from, to, progress) => convert("convert", from, to, progress),
    cancel: (progress) => attempt(lib, () => call("ffmpeg.cancel", [String(progress)])),
  };
  return lib;
};
