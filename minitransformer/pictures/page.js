"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const KINDS = {
  cross: {
    title: "Cross-attention",
    about: "As the decoder writes each piece of the translation (below), it looks at the source (above).",
  },
  encoder: {
    title: "Encoder self-attention",
    about: "Each piece of the source (below) looks at the whole source (above), to learn its context.",
  },
  decoder: {
    title: "Decoder self-attention",
    about: "As the decoder reads each piece (below), it looks at that piece and the earlier ones (above), and never ahead.",
  },
};
const FAINTEST_LINE = 0.02;
const layers = data.kinds.decoder.thousandths.length;
const heads = data.kinds.decoder.thousandths[0].length;

// Layers and heads count from 1, and head 0 is the mean of the heads. Row and column are null until one is pointed at.
// `held` is the row that was clicked, which is followed whenever the mouse points at no other.
const state = { ...data.first, row: null, column: null, held: null };
let weights; // [queries][keys], of the view that is open

const count = (from, to) => Array.from({ length: to - from + 1 }, (_, i) => from + i);
const label = (piece) => piece.trim() || "\u2423";
const percent = (weight) => `${Math.round(100 * weight)}%`;
const shade = (weight, blue = "var(--weight)") => `rgb(${blue} / ${0.04 + 0.96 * weight})`;
const isMasked = (row, column) => state.kind === "decoder" && column > row;
const cellAt = (row, column) => byId("grid").rows[row + 1].cells[column + 1];

// Strings among the children become text nodes, so no piece is ever read as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function weightsOf(layer, head) {
  const all = data.kinds[state.kind].thousandths[layer - 1];
  const chosen = head ? [all[head - 1]] : all;
  const mean = (i, j) => chosen.reduce((sum, table) => sum + table[i][j], 0) / chosen.length / 1000;
  return all[0].map((row, i) => row.map((_, j) => mean(i, j)));
}

function buildControls() {
  const choices = {
    kind: Object.keys(data.kinds).map((kind) => [kind, kind[0].toUpperCase() + kind.slice(1)]),
    layer: count(1, layers).map((layer) => [layer, layer]),
    head: count(0, heads).map((head) => [head, head || "Mean"]),
  };
  for (const [name, options] of Object.entries(choices)) {
    for (const [value, text] of options) {
      const input = element("input", { type: "radio", name, value, onchange: () => openView({ [name]: value }) });
      byId(name).append(element("label", {}, input, element("span", {}, text)));
    }
  }
}

function buildPieces() {
  const { queries, keys } = data.kinds[state.kind];
  const span = (piece) => element("span", { className: /^( |<end>)/.test(piece) ? "word" : "" }, label(piece));
  byId("threads").style.setProperty("--pieces", Math.max(queries.length, keys.length));
  byId("keys").replaceChildren(...keys.map(span));
  byId("queries").replaceChildren(...queries.map(span));
  [...byId("queries").children].forEach((piece, row) => {
    piece.onpointermove = () => follow(row);
    piece.onclick = () => hold(row === state.held ? null : row);
  });
}

function buildGrid() {
  const { queries, keys } = data.kinds[state.kind];
  const top = keys.map((key) => element("th", { scope: "col" }, element("span", {}, label(key))));
  const rows = queries.map((query, row) => {
    const cells = keys.map((_, column) => {
      const onpointermove = () => point(row, column);
      const keep = () => hold(row, column);
      const className = isMasked(row, column) ? "masked" : "";
      return element("td", { className, tabIndex: row || column ? -1 : 0, onpointermove, onfocus: keep, onclick: keep });
    });
    return element("tr", {}, element("th", { scope: "row" }, label(query)), ...cells);
  });
  byId("grid").replaceChildren(element("tr", {}, element("th"), ...top), ...rows);
}

function buildThumbnails() {
  const blue = getComputedStyle(document.body).getPropertyValue("--weight");
  const thumbnail = (layer, head) => {
    const table = weightsOf(layer, head);
    const size = { width: table[0].length, height: table.length };
    const onclick = () => {
      openView({ layer, head });
      byId("controls").scrollIntoView();
    };
    const canvas = element("canvas", { id: `view-${layer}-${head}`, ...size, onclick });
    const pen = canvas.getContext("2d");
    pen.fillStyle = shade(1, blue);
    table.forEach((row, i) => row.forEach((weight, j) => {
      pen.globalAlpha = weight;
      pen.fillRect(j, i, 1, 1);
    }));
    return element("td", {}, canvas);
  };
  const top = count(0, heads).map((head) => element("th", { scope: "col" }, head ? `Head ${head}` : "Mean"));
  const rows = count(1, layers).map((layer) => {
    const cells = count(0, heads).map((head) => thumbnail(layer, head));
    return element("tr", {}, element("th", { scope: "row" }, `Layer ${layer}`), ...cells);
  });
  byId("thumbnails").replaceChildren(element("tr", {}, element("th"), ...top), ...rows);
}

function openView(change) {
  Object.assign(state, change);
  if (change.kind) {
    state.row = state.column = state.held = null;
    buildPieces();
    buildGrid();
    buildThumbnails();
  }
  for (const name of ["kind", "layer", "head"]) {
    byId(name).querySelector(`[value="${state[name]}"]`).checked = true;
  }
  const which = state.head ? `head ${state.head}` : "mean of the heads";
  byId("title").textContent = `${KINDS[state.kind].title}, layer ${state.layer}, ${which}`;
  byId("about").textContent = KINDS[state.kind].about;
  weights = weightsOf(state.layer, state.head);
  [...byId("grid").rows].slice(1).forEach((row, i) => [...row.cells].slice(1).forEach((cell, j) => {
    cell.ariaLabel = isMasked(i, j) ? "masked" : percent(weights[i][j]);
    cell.style.backgroundColor = isMasked(i, j) ? "" : shade(weights[i][j]);
  }));
  if (state.held !== null) follow(state.held);
  showChoice();
}

function point(row, column) {
  if (row === state.row && column === state.column) return;
  Object.assign(state, { row, column });
  showChoice();
}

function follow(row) {
  point(row, row === null ? null : weights[row].indexOf(Math.max(...weights[row])));
}

function hold(row, column) {
  state.held = row;
  if (column === undefined) follow(row);
  else point(row, column);
}

function showChoice() {
  const { row, column } = state;
  const chosen = [byId(`view-${state.layer}-${state.head}`)];
  if (row !== null) {
    const table = byId("grid").rows;
    chosen.push(cellAt(row, column), table[row + 1].cells[0], table[0].cells[column + 1], byId("queries").children[row]);
  }
  document.querySelectorAll(".chosen").forEach((old) => old.classList.remove("chosen"));
  chosen.forEach((part) => part.classList.add("chosen"));
  [...byId("keys").children].forEach((key, j) => {
    key.style.backgroundColor = row === null ? "" : shade(0.55 * weights[row][j]);
  });
  byId("readout").textContent = row === null ? "Point at a piece in the lower row, or at a square. Click to keep it." : inWords(row, column);
  drawLines();
}

// A piece that occurs more than once says which it is: "the" (2 of 3).
function quoted(pieces, at) {
  const same = count(0, pieces.length - 1).filter((i) => label(pieces[i]) === label(pieces[at]));
  const which = same.length > 1 ? ` (${same.indexOf(at) + 1} of ${same.length})` : "";
  return `\u201c\u2068${label(pieces[at])}\u2069\u201d${which}`; // isolated, in case it reads right to left
}

function inWords(row, column) {
  const { queries, keys } = data.kinds[state.kind];
  const [query, key] = [quoted(queries, row), quoted(keys, column)];
  const order = count(0, keys.length - 1).filter((j) => weights[row][j] >= 0.005);
  order.sort((a, b) => weights[row][b] - weights[row][a]);
  const most = order.slice(0, 3).map((j) => `${quoted(keys, j)} ${percent(weights[row][j])}`);
  if (column === order[0]) return `${query} looks most at ${most.join(", ")}.`;
  const here = isMasked(row, column) ? `may not see ${key}` : `gives ${key} ${percent(weights[row][column])}`;
  return `${query} ${here}. It looks most at ${most.join(", ")}.`;
}

function drawLines() {
  const [svg, threads] = [byId("lines"), byId("threads")];
  const scrolled = threads.parentElement.scrollLeft; // measuring the other layout may move it
  threads.classList.remove("upright");
  threads.classList.toggle("upright", threads.offsetWidth > threads.parentElement.clientWidth);
  if (threads.parentElement.scrollLeft !== scrolled) threads.parentElement.scrollLeft = scrolled;
  const { left, height } = svg.getBoundingClientRect();
  const middle = (box) => box.left + box.width / 2 - left;
  const places = (id) => [...byId(id).children].map((piece) => middle(piece.getBoundingClientRect()));
  const [above, below] = [places("keys"), places("queries")];
  svg.replaceChildren();
  weights.forEach((row, i) => row.forEach((weight, j) => {
    if (weight < FAINTEST_LINE) return;
    const line = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    line.setAttribute("d", `M${below[i]},${height - 5} C${below[i]},${height / 2} ${above[j]},${height / 2} ${above[j]},5`);
    line.setAttribute("stroke-width", 1 + 5 * weight);
    line.setAttribute("opacity", state.row === null ? weight : state.row === i ? 0.15 + 0.85 * weight : 0.12 * weight);
  }));
}

function moveInGrid(event) {
  const row = event.target.parentElement.rowIndex - 1;
  const column = event.target.cellIndex - 1;
  const next = {
    ArrowUp: [row - 1, column], ArrowDown: [row + 1, column], ArrowLeft: [row, column - 1], ArrowRight: [row, column + 1],
    Home: [row, 0], End: [row, weights[0].length - 1],
  }[event.key];
  if (!next || event.altKey || event.metaKey) return;
  event.preventDefault();
  if (weights[next[0]]?.[next[1]] !== undefined) cellAt(...next).focus({ preventScroll: true });
}

// The browser would leave a square under the labels or the readout, which stay in place as the rest scrolls.
function reveal(cell) {
  const corner = byId("grid").rows[0].cells[0];
  cell.style.scrollMargin = `${corner.offsetHeight + 8}px 8px 8px ${corner.offsetWidth + 8}px`;
  document.documentElement.style.scrollPaddingBottom = `${byId("readout").offsetHeight}px`;
  cell.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// The table is one stop for the Tab key: the square that last had the focus.
byId("grid").addEventListener("focusin", (event) => {
  byId("grid").querySelector("[tabindex='0']").tabIndex = -1;
  event.target.tabIndex = 0;
  if (event.target.matches(":focus-visible")) reveal(event.target);
});
byId("grid").onkeydown = moveInGrid;
byId("grid").onpointerleave = byId("threads").onpointerleave = (event) => {
  if (event.pointerType === "mouse") follow(state.held); // a finger leaves as soon as it has tapped
};
document.onkeydown = (event) => {
  if (event.key === "Escape") hold(null);
};
window.onresize = byId("threads").parentElement.onscroll = drawLines;
matchMedia("(prefers-color-scheme: dark)").onchange = () => openView({ kind: state.kind });

document.title = `Attention: ${data.sentence}`;
byId("sentence").textContent = data.sentence;
byId("translation").textContent = data.translation;
if (!data.translation) byId("translation").hidden = byId("translation").previousElementSibling.hidden = true;
buildControls();
openView(data.first);
if (data.row !== null) hold(data.row);
