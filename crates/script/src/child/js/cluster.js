/**
 * `cluster`. The node does all of its work.
 *
 * @param {Core} core
 */
({ call }) => {
  /** @type {(prefix: string, names: string) => Record<string, Function>} */
  const functions = (prefix, names) =>
    Object.fromEntries(names.split(" ").map((name) => [name, (...args) => call(prefix + name, args)]));
  return {
    ...functions("cluster.", "inCluster self nodes status stat list setReplicas policy on off hooks emit"),
    jobs: functions("cluster.jobs.", "submit mapreduce status list cancel wait"),
  };
};
