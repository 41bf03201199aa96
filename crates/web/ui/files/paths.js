// Paths with their drive, such as cluster:/photos/a.jpg, and what their names say.

import { address } from "../api.js";
import { t } from "../words.js";

/** @type {(path: string) => string} */
export const driveOf = (path) => (path.startsWith("user:") ? "user:" : "cluster:");

/** @type {(path: string) => string[]} */
export const namesOf = (path) =>
  path
    .replace(/^(user|cluster):/, "")
    .split("/")
    .filter(Boolean);

/** @type {(drive: string, names: string[]) => string} */
export const pathOf = (drive, names) => `${drive}/${names.join("/")}`;

/** @type {(path: string) => string} */
export const driveName = (path) => (driveOf(path) === "user:" ? t("My files") : t("Shared drive"));

/** @type {(path: string) => string} */
export const nameOf = (path) => namesOf(path).at(-1) ?? driveName(path);

/** @type {(path: string) => string} */
export const parentOf = (path) => pathOf(driveOf(path), namesOf(path).slice(0, -1));

/** @type {(folder: string, name: string) => string} */
export const join = (folder, name) => (folder.endsWith("/") ? folder + name : `${folder}/${name}`);

/** @type {(path: string) => string} */
export const pageOf = (path) => address("files", { path });

/** @type {(path: string, version?: string) => string} */
export const contentOf = (path, version) => address("api/v1/files/content", { path, version });

const KINDS = Object.entries({
  image: /\.(jpe?g|png|gif|webp|bmp|avif|svg|tiff?)$/i,
  video: /\.(mp4|m4v|webm|mov|mkv|ogv)$/i,
  audio: /\.(mp3|m4a|aac|wav|flac|ogg|oga|opus)$/i,
  text: /(\.(txt|md|csv|tsv|log|json|xml|ya?ml|toml|ini|conf|html?|css|js|agi|ts|py|rs|go|c|h|cpp|java|sh|sql|tex|srt)|^readme|^license)$/i,
});

/** Also the name of its icon. @type {(item: {name: string, folder: boolean}) => string} */
export const kindOf = ({ name, folder }) =>
  folder ? "folder" : (KINDS.find(([, pattern]) => pattern.test(name))?.[0] ?? "file");

/** @type {(item: Item) => string | undefined} */
export function thumbnailOf({ name, path, folder, modified, size }) {
  const isDecodable = !folder && /\.(jpe?g|png|gif|webp|bmp|tiff?)$/i.test(name);
  // The last value only tells the browser that a file has changed.
  return isDecodable ? address("api/v1/files/thumbnail", { path, seen: `${modified}-${size}` }) : undefined;
}
