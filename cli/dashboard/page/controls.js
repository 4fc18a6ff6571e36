// The buttons. Each runs a command of the command line, and shows it.
import { byId, html, show } from "./dom.js";
import { ask } from "./server.js";
import { formatNodes, parseNodes, shellWord } from "./words.js";

const membersOf = (state) => state.status.nodes.map((node) => node.id);

export function chosenNodes(state) {
    return parseNodes(byId("chosen").value.trim(), membersOf(state));
}

function tell(command, text, isGood) {
    show("outcome", command && html("code", {}, command), html("span", { class: isGood ? "" : "bad" }, text));
}

let commandsRun = 0;

async function run(state, words) {
    const command = `$ ${[state.program, ...words].map(shellWord).join(" ")}`;
    const number = ++commandsRun;
    tell(command, "…", true);
    const { ok, text } = await ask("command", { words }).catch((error) => ({ ok: false, text: error.message }));
    if (number === commandsRun || !ok) {
        tell(command, text || "done", ok);
    }
}

// The leader's id stays in the field, so that the next button acts on the same node.
function runOnNodes(state, name) {
    const field = byId("chosen");
    field.value = field.value.trim() || (state.status.leader ?? "");
    return run(state, [name, field.value || "leader"]);
}

function split(state) {
    const members = membersOf(state);
    const half = Math.ceil(members.length / 2);
    return run(state, ["partition", ...[members.slice(0, half), members.slice(half)].map(formatNodes).filter(Boolean)]);
}

function write(state) {
    const [key, value, via] = [byId("key").value, byId("value").value, byId("via").value.trim()];
    const guard = key.startsWith("-") || value.startsWith("-") ? ["--"] : [];
    return key === ""
        ? tell(null, "Type a key first.", false)
        : run(state, ["put", ...(via ? ["--via", via] : []), ...guard, key, value]);
}

function setLoad(isOn) {
    return ask("load", { rate: isOn ? Number(byId("rate").value) : 0, reads_only: byId("reads-only").checked })
        .catch((error) => tell(null, error.message, false));
}

function choose(state, id, event) {
    const chosen = chosenNodes(state);
    const kept = event.shiftKey || event.ctrlKey || event.metaKey ? chosen : chosen.length === 1 && chosen[0] === id ? chosen : [];
    byId("chosen").value = formatNodes(kept.includes(id) ? kept.filter((other) => other !== id) : [...kept, id]);
}

let loadShown;

// The load may have been set before a reload, or from another tab.
export function drawControls({ load }) {
    byId("load").textContent = load.rate > 0 ? "Stop" : "Start";
    if (load.rate > 0 && loadShown !== JSON.stringify(load)) {
        if (![...byId("rate").options].some((option) => Number(option.value) === load.rate)) {
            byId("rate").append(html("option", { value: load.rate }, `${load.rate}/s`));
        }
        byId("rate").value = load.rate;
        byId("reads-only").checked = load.reads_only;
    }
    loadShown = JSON.stringify(load);
}

export function wireControls(latest, redraw) {
    const on = (element, type, act) => element.addEventListener(type, (event) => {
        act(latest(), event);
        redraw();
    });
    for (const button of document.querySelectorAll("[data-on-nodes]")) {
        on(button, "click", (state) => runOnNodes(state, button.dataset.onNodes));
    }
    for (const button of document.querySelectorAll("[data-command]")) {
        on(button, "click", (state) => run(state, [button.dataset.command]));
    }
    on(byId("split"), "click", split);
    on(byId("load"), "click", (state) => setLoad(state.load.rate === 0));
    for (const id of ["rate", "reads-only"]) {
        on(byId(id), "change", (state) => state.load.rate > 0 && setLoad(true));
    }
    on(byId("chosen"), "input", () => {});
    on(byId("key-form"), "submit", (state, event) => {
        event.preventDefault();
        // Enter after a key asks to see it, not to overwrite it with nothing.
        if (document.activeElement !== byId("key")) {
            write(state);
        }
    });
    // Not "click": a redraw between press and release would swallow it.
    for (const id of ["blocks", "nodes"]) {
        on(byId(id), "pointerup", (state, event) => {
            const node = event.target.closest("[data-node]");
            if (node && event.button === 0) {
                choose(state, Number(node.dataset.node), event);
            }
        });
    }
}
