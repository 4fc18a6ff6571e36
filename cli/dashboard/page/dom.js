// Making elements. Text only ever becomes a text node, so no key, value or name is read as markup.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
        if (name.startsWith("--")) {
            element.style.setProperty(name, value);
        } else if (value !== null) {
            element.setAttribute(name, value);
        }
    }
    element.append(...children.flat().filter((child) => child !== null));
    return element;
}

export function html(tag, attributes, ...children) {
    return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
    return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Replaces only the children that differ, so that tooltips and selected text outlast a redraw.
export function show(id, ...children) {
    const parent = byId(id);
    const wanted = children.flat(Infinity).filter((child) => child !== null);
    wanted.forEach((child, index) => {
        const present = parent.childNodes[index];
        if (present === undefined) {
            parent.append(child);
        } else if (!present.isEqualNode(child)) {
            present.replaceWith(child);
        }
    });
    while (parent.childNodes.length > wanted.length) {
        parent.lastChild.remove();
    }
}
