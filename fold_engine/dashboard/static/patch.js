// A live update changes only what differs, so that the reader keeps their place.
//
// A new node is matched to an old one by its `key`, or else by its kind and order. A node with a
// `version` holds state of its own: it is kept whole, or replaced whole if that has changed.

/** @typedef {ChildNode & { key?: unknown, version?: unknown }} Patched */

// The reader sets these, and not the update.
const THEIRS = ['open', 'tabindex']

/**
 * @param {HTMLElement} parent
 * @param {unknown[]} children
 */
export function patch(parent, ...children) {
  const wanted = children
    .flat(Number.POSITIVE_INFINITY)
    .filter(child => child || child === 0)
    .map(child => /** @type {Patched} */ (child instanceof Node ? child : new Text(`${child}`)))
  keepingPlace(() => patchChildren(parent, wanted))
  return parent
}

/**
 * @param {Element} parent
 * @param {Patched[]} wanted
 */
function patchChildren(parent, wanted) {
  const old = [...parent.childNodes]
  const staying = new Set(wanted)
  const spare = Map.groupBy(
    old.filter(node => !staying.has(node)),
    identity,
  )
  const next = wanted.map(node =>
    node.parentNode === parent ? node : patched(spare.get(identity(node))?.shift(), node),
  )
  const placed = new Set(next)
  const replaced = new Set(wanted.map(identity))
  for (const node of old) {
    const isKept = placed.has(node) || (isOpen(node) && !replaced.has(identity(node)))
    if (!isKept) node.remove()
  }
  let cursor = parent.firstChild
  for (const node of next) {
    while (cursor && !placed.has(cursor)) cursor = cursor.nextSibling
    // Moving a node would reset its scrolling and selection, so the others move around it.
    if (node === cursor || (cursor && comesAfter(node, cursor) && isInUse(node)))
      cursor = node.nextSibling
    else parent.insertBefore(node, cursor)
  }
}

/**
 * @param {Patched | undefined} old
 * @param {Patched} fresh
 */
function patched(old, fresh) {
  if (!old || old.version !== fresh.version) return fresh
  if (old.version !== undefined) return old
  if (old instanceof HTMLElement && fresh instanceof HTMLElement) {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name)
      if (THEIRS.includes(name) || value === old.getAttribute(name)) continue
      if (value === null) old.removeAttribute(name)
      else old.setAttribute(name, value)
    }
    old.onclick = fresh.onclick
    patchChildren(old, [...fresh.childNodes])
  } else if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue
  return old
}

/** @param {Patched} node */
function identity(node) {
  if (!(node instanceof HTMLElement)) return node.nodeName
  const row =
    node.tagName === 'TR' && (node.querySelector('a')?.href ?? node.firstChild?.textContent)
  return `${node.tagName} ${/** @type {Patched} */ (node).key ?? (row || node.classList[0])}`
}

/** @param {Node} node */
const isOpen = node =>
  node instanceof HTMLDetailsElement && node.open && node.matches('.item:not(.entry)')

/** @param {Node} node */
const isInUse = node =>
  isOpen(node) || node.contains(document.activeElement) || node.contains(selected())

/**
 * @param {Node} node
 * @param {Node} other
 */
const comesAfter = (node, other) =>
  node.parentNode === other.parentNode &&
  other.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING

function selected() {
  const selection = getSelection()
  return selection?.isCollapsed === false ? (selection.anchorNode?.parentElement ?? null) : null
}

/**
 * What the reader has selected or opened, or else the first item in sight, stays where it is.
 * @param {() => void} change
 */
export function keepingPlace(change) {
  const main = /** @type {HTMLElement} */ (document.querySelector('main'))
  const anchor = [
    selected(),
    ...main.querySelectorAll('.item[open]:not(.entry)'),
    ...(scrollY > 0 ? main.querySelectorAll('.item, .entry') : []),
  ].find(isInSight)
  const top = anchor?.getBoundingClientRect().top ?? 0
  change()
  const moved = anchor?.isConnected ? anchor.getBoundingClientRect().top - top : 0
  if (Math.abs(moved) < 1) return
  const missing = scrollY + moved + innerHeight - document.documentElement.scrollHeight
  if (missing > 0) main.style.minHeight = `${innerHeight + scrollY + moved - main.offsetTop}px`
  scrollBy(0, moved)
}

/** @param {?Element} element */
function isInSight(element) {
  const box = element?.getBoundingClientRect()
  return box && box.height > 0 && box.bottom > 0 && box.top < innerHeight
}
