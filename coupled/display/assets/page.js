"use strict";
// Lists and clickable figures. Text reaches the page only as text nodes, so a response is never markup.

const STEP = 15; // entries shown at first, and added by each "Show more"
const REACH = 14; // pixels within which the pointer picks a point

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

const count = (number) => number.toLocaleString("en-US");

function unpack({ texts, entries }) {
  const read = (numbers) => numbers.map((number) => texts[number]);
  return entries.map(([head, tags, panels, details]) => {
    const [key, text, gist] = read(head);
    return { key, text, gist, tags: new Map(tags.map(read)), panels: panels.map(read), details: details.map(read) };
  });
}

function holds(entry, words) {
  entry.haystack ??= [entry.key, entry.text, entry.gist, ...entry.tags.values(), ...entry.panels.flat(), ...entry.details.flat()]
    .join("\n")
    .toLowerCase();
  return words.every((word) => entry.haystack.includes(word));
}

function entryNode(entry) {
  const panels = entry.panels.map(([label, text, note, tone]) =>
    element("div", `panel ${tone}`, element("div", "label", label), element("div", "caption", note), element("div", "text", text)),
  );
  const details = entry.details.map(([label, text]) =>
    element("div", "detail", element("div", "label", label), element("div", "text", text)),
  );
  const facts = [...entry.tags].map(([name, value]) => `${name}: ${value}`).concat(`id: ${entry.key}`);
  return element(
    "details",
    "entry",
    element("summary", "", element("span", "line", (entry.text || entry.key).slice(0, 300)), element("span", "gist", entry.gist)),
    element("div", "body", element("div", "text", entry.text), element("div", "panels", ...panels), ...details, element("p", "caption", facts.join(" · "))),
  );
}

function filterMenus(entries) {
  const values = new Map();
  for (const entry of entries) {
    for (const [name, value] of entry.tags) values.set(name, (values.get(name) ?? new Set()).add(value));
  }
  return [...values]
    .filter(([, found]) => found.size > 1)
    .map(([name, found]) => {
      const options = [...found].sort().map((value) => new Option(value, value));
      const menu = element("select", "", new Option(`${name}: all`), ...options);
      menu.name = menu.ariaLabel = name;
      return menu;
    });
}

function makeList(root, packed) {
  const entries = unpack(packed);
  const [search, status, clear, rows, more] = ["input", ".count", ".clear", ".rows", ".more"].map((part) => root.querySelector(part));
  const menus = filterMenus(entries);
  const rest = packed.total > entries.length ? ` The page has no room for ${count(packed.total - entries.length)} more.` : "";
  let found = [];

  function extend() {
    rows.append(...found.slice(rows.childElementCount, rows.childElementCount + STEP).map(entryNode));
    more.hidden = rows.childElementCount >= found.length;
  }

  function show(chosen, narrowed) {
    found = chosen;
    status.textContent = `${narrowed ? `${count(found.length)} of ` : ""}${count(entries.length)} listed.${rest}`;
    clear.hidden = !narrowed;
    rows.replaceChildren();
    extend();
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const set = menus.filter((menu) => menu.selectedIndex > 0);
    const fits = (entry) => set.every((menu) => entry.tags.get(menu.name) === menu.value) && (!words.length || holds(entry, words));
    show(entries.filter(fits), words.length + set.length > 0);
  }

  function reset() {
    search.value = "";
    for (const menu of menus) menu.selectedIndex = 0;
    filter();
  }

  function open(places) {
    reset();
    show(places.map((place) => entries[place]), true);
    rows.firstChild.open = true;
    root.scrollIntoView();
  }

  search.after(...menus);
  root.querySelector(".controls").addEventListener("input", filter);
  more.addEventListener("click", extend);
  clear.addEventListener("click", reset);
  filter();
  return { entries, open };
}

function makeScatter(canvas, spots, list) {
  const ring = element("div", "ring");
  const tip = element("div", "tip");

  function nearest(event) {
    const box = canvas.getBoundingClientRect();
    let best = null;
    let least = REACH;
    for (const spot of spots) {
      const distance = Math.hypot(box.left + spot[0] * box.width - event.clientX, box.top + spot[1] * box.height - event.clientY);
      if (distance < least) [best, least] = [spot, distance];
    }
    return best;
  }

  function point(spot) {
    ring.hidden = tip.hidden = !spot;
    canvas.style.cursor = spot?.[3].length ? "pointer" : "";
    if (!spot) return;
    const [x, y, points, places] = spot;
    for (const node of [ring, tip]) Object.assign(node.style, { left: `${100 * x}%`, top: `${100 * y}%` });
    tip.style.transform = `translate(${x < 0.5 ? "14px" : "calc(-100% - 14px)"}, -50%)`;
    const first = places.length ? list.entries[places[0]].text.slice(0, 140) : "Not in this page's list.";
    tip.textContent = points > 1 ? `${count(points)} here. ${first}` : first;
  }

  canvas.append(ring, tip);
  canvas.addEventListener("mousemove", (event) => point(nearest(event)));
  canvas.addEventListener("mouseleave", () => point(null));
  canvas.addEventListener("click", (event) => {
    const places = nearest(event)?.[3];
    if (places?.length) list.open(places);
  });
  point(null);
}

const data = JSON.parse(document.getElementById("data").textContent);
const lists = [...document.querySelectorAll(".entries")].map((root, at) => makeList(root, data.lists[at]));
document.querySelectorAll(".scatter .canvas").forEach((canvas, at) => {
  makeScatter(canvas, data.scatters[at].spots, lists[data.scatters[at].list]);
});
