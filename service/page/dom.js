// Building the page, and changing it in place.

const byId = (id) => document.getElementById(id);

// Strings become text nodes, so nothing that a user sent is ever read as markup.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat().filter(Boolean);

function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

// Only what differs is touched, so the reader keeps their scroll, focus, selection and opened lists.
function patch(parent, ...children) {
  const wanted = el("div", ...children).childNodes;
  const keys = new Set([...wanted].map((node) => node.dataset?.key));
  for (const old of [...parent.children]) if (old.dataset.key && !keys.has(old.dataset.key)) old.remove();
  let old = parent.firstChild;
  for (const node of [...wanted]) {
    if (old?.nodeName !== node.nodeName || old.dataset?.key !== node.dataset?.key) {
      parent.insertBefore(node, old);
      continue;
    }
    if (node.nodeType === Node.TEXT_NODE) {
      if (old.data !== node.data) old.data = node.data;
    } else {
      if (old.className !== node.className) old.className = node.className;
      old.style.width = node.style.width;
      patch(old, ...node.childNodes);
    }
    old = old.nextSibling;
  }
  while (old?.nextSibling) old.nextSibling.remove();
  old?.remove();
}

function bar(share, tone = "busy") {
  const filled = el(`span.${tone}`);
  filled.style.width = `${100 * Math.min(1, Math.max(0, share || 0))}%`;
  return el("span.bar", filled);
}

function table(headings, rows) {
  const line = (tag, cells) => el("tr", cells.map((cell) => el(tag, cell)));
  return el("table", el("thead", line("th", headings)), el("tbody", rows.map((cells) => line("td", cells))));
}
