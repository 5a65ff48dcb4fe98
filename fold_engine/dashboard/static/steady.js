// A live update waits while someone is reading, selecting or clicking in what it would replace.
import { fill } from './dom.js'
import { t } from './language.js'

/** @type {Map<HTMLElement, unknown[]>} */
const waiting = new Map()
let isPressed = false

/**
 * @param {HTMLElement} parent
 * @param {unknown[]} children
 */
export function refill(parent, ...children) {
  waiting.set(parent, children)
  settle(parent)
  return parent
}

/** @param {HTMLElement} parent */
function settle(parent) {
  if (parent.isConnected && isInUse(parent)) {
    if (!isPressed) parent.dataset.paused = t('Paused while you read')
    return
  }
  const scrolled = [...parent.querySelectorAll('.scroll')].map(table => table.scrollLeft)
  fill(parent, waiting.get(parent))
  for (const [index, table] of parent.querySelectorAll('.scroll').entries()) {
    table.scrollLeft = scrolled[index] ?? 0
  }
  waiting.delete(parent)
  delete parent.dataset.paused
}

/** @param {HTMLElement} parent */
function isInUse(parent) {
  const selection = getSelection()
  const isSelected = selection?.isCollapsed === false && selection.containsNode(parent, true)
  return isPressed || isSelected || parent.querySelector('details[open], input:focus') !== null
}

// After the event, so that a click still lands on what was pressed.
const settleAll = () => setTimeout(() => [...waiting.keys()].forEach(settle))

addEventListener('pointerdown', () => {
  isPressed = true
})
for (const name of ['pointerup', 'pointercancel', 'contextmenu', 'blur', 'keydown']) {
  addEventListener(name, () => {
    isPressed = false
    settleAll()
  })
}
for (const name of ['toggle', 'selectionchange', 'focusout']) {
  document.addEventListener(name, settleAll, true)
}
