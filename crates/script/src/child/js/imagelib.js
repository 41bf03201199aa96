/**
 * `imagelib`. Every failure is `false`, also a denied path.
 *
 * @param {Core} core
 */
({ call }) => {
  const lib = { lastError: "" };
  /** @type {Record<string, Function[]>} */
  const parameters = {
    getImageDimension: [String],
    resizeImage: [String, String, Number, Number],
    resizeImageBase64: [String, Number, Number, String],
    cropImage: [String, String, Number, Number, Number, Number],
    loadThumbString: [String],
    makeThumbnail: [String, String, (edge) => Number(edge ?? 480)],
    hasExif: [String],
    getExif: [String],
    rawToJPEG: [String, String],
  };
  for (const [name, types] of Object.entries(parameters)) {
    lib[name] = (...args) => {
      try {
        return call(
          `local.${name}`,
          types.map((type, at) => type(args[at])),
        );
      } catch (error) {
        lib.lastError = error?.message;
        return false;
      }
    };
  }
  return lib;
};
