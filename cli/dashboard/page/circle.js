// Shapes around the origin. A turn runs clockwise from 0 at the top to 1.

const round = (number) => Math.round(number * 10) / 10;

export function point(turn, radius) {
    const angle = 2 * Math.PI * turn;
    return { x: round(radius * Math.sin(angle)), y: round(-radius * Math.cos(angle)) };
}

function at(turn, radius) {
    const { x, y } = point(turn, radius);
    return `${x} ${y}`;
}

// In two halves, as one SVG arc cannot be a whole circle.
function sweep(from, to, radius) {
    const arcTo = (turn) => `A${radius} ${radius} 0 0 ${to > from ? 1 : 0} ${at(turn, radius)}`;
    return arcTo((from + to) / 2) + arcTo(to);
}

export const arc = (from, to, radius) => `M${at(from, radius)}${sweep(from, to, radius)}`;

export function sector(from, to, { inner, outer }) {
    return `${arc(from, to, outer)}L${at(to, inner)}${sweep(to, from, inner)}z`;
}

// Bowed towards the centre.
export function chord(from, to, radius) {
    const [a, b] = [point(from, radius), point(to, radius)];
    return `M${a.x} ${a.y}Q${round((a.x + b.x) / 5)} ${round((a.y + b.y) / 5)} ${b.x} ${b.y}`;
}
