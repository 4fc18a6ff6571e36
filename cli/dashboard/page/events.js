// The list of events, and the short form in which the charts mark them.
import { html, show } from "./dom.js";
import { nameNodes } from "./words.js";

const LISTED_MAX = 200;
const NODE_TONES = { down: "down", paused: "paused", up: "mended" };

// Null for an event that is not worth a mark.
export function markOf(event) {
    switch (event.kind) {
    case "node":
        return { tone: NODE_TONES[event.state], state: event.state, nodes: [event.node] };
    case "leader":
        return { tone: "leader", text: `leader ${event.node}` };
    case "fault": {
        const kind = /^in force: (\w+)/.exec(event.text)?.[1];
        return kind ? { tone: "cut", text: kind } : { tone: "mended", text: "heal" };
    }
    case "notice":
        return /^(adding|removing) /.test(event.text) ? { tone: "changing", text: event.text } : null;
    default:
        return null;
    }
}

export const labelOf = (mark) => mark.text ?? `${nameNodes(mark.nodes)} ${mark.state}`;

export function drawEvents(events) {
    show("events", events.slice(-LISTED_MAX).reverse().map((event) => html("li", {},
        html("time", {}, new Date(event.time_us / 1000).toTimeString().slice(0, 8)),
        html("span", { class: markOf(event)?.tone ?? event.kind }, event.text))));
}
