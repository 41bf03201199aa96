// The machines on a ring, with the route from this one to each, and the tunnels between the others.

import { h, svg } from "../dom.js";
import { NODE_STATES } from "../states.js";
import { t } from "../words.js";

const [WIDTH, HEIGHT, RADIUS] = [440, 290, 21];

const ROUTES = { direct: t("Direct"), tunnel: t("Tunnel"), relay: t("Relayed"), cut: t("No answer") };

/** @type {(node: Member) => keyof typeof ROUTES} */
function routeOf({ route, state }) {
  if (state === "offline" || state === "unknown" || route === "none") return "cut";
  return route === "direct" || route === "tunnel" ? route : "relay";
}

/** @type {(node: Member) => string} */
export const routeName = (node) => (node.local ? t("This machine") : ROUTES[routeOf(node)]);

/** @type {(nodes: Member[], details: Machine[]) => Child} */
export function map(nodes, details) {
  const places = new Map(
    nodes.map(({ id }, at) => {
      const [turn, reach] = [Math.PI * (1 + (2 * at) / nodes.length), Math.sign(nodes.length - 1)];
      const shift = nodes.length === 3 ? 35 : 0;
      return [
        id,
        { x: WIDTH / 2 + shift + reach * 145 * Math.cos(turn), y: HEIGHT / 2 - 18 + reach * 98 * Math.sin(turn) },
      ];
    }),
  );
  /** @type {(from: string, to: string, kind: string) => Child} */
  const line = (from, to, kind) => {
    const [one, other] = [places.get(from), places.get(to)];
    return one && other && svg("line", { x1: one.x, y1: one.y, x2: other.x, y2: other.y, class: kind });
  };
  const [own, ...peers] = nodes;
  const tunnels = details.filter((it) => it.id !== own.id && it.tunnelVia !== own.id);
  const mark = (/** @type {Member} */ node) => {
    const [{ x, y } = { x: 0, y: 0 }, [state, tone]] = [
      places.get(node.id),
      NODE_STATES[node.state] ?? [node.state, ""],
    ];
    const label = [...node.name].length > 18 ? `${[...node.name].slice(0, 17).join("")}…` : node.name;
    return svg(
      "g",
      { class: tone, transform: `translate(${x} ${y})` },
      svg("circle", { r: RADIUS }),
      svg("use", { href: "#icon-machine", x: -11, y: -11, width: 22, height: 22 }),
      svg("text", { y: RADIUS + 17 }, label),
      svg("text", { y: RADIUS + 32, class: "state" }, node.local ? t("This machine") : state),
    );
  };
  const sample = (/** @type {string} */ kind) =>
    svg(
      "svg",
      { width: 28, height: 6, "aria-hidden": "true" },
      svg("line", { x1: 2, y1: 3, x2: 26, y2: 3, class: kind }),
    );
  return [
    svg(
      "svg",
      { class: "map", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": t("Machines and routes") },
      peers.map((peer) => line(own.id, peer.id, routeOf(peer))),
      tunnels.map((it) => line(it.id, it.tunnelVia, "tunnel")),
      nodes.map(mark),
    ),
    h(
      "p",
      { class: "row legend hint" },
      Object.entries(ROUTES).map(([kind, label]) => h("span", {}, sample(kind), label)),
    ),
  ];
}
