// Pages that were left stay alive for a while, so that Back finds them as they were.
import { discardCharts } from './chart.js'
import { rest, wake } from './live.js'

/**
 * @typedef {{ element: HTMLElement, choose?: (seq: ?number) => void }} Page
 * @typedef {{ id: string, page: Page, leaving: AbortController, scroll: number, lasts: boolean }} Visit
 */

const KEPT = 8
const main = /** @type {HTMLElement} */ (document.querySelector('main'))
/** @type {Map<string, Visit>} */
const visits = new Map()
/** @type {?Visit} */
let current = null

history.scrollRestoration = 'manual'

/**
 * Shows the page of this history entry. One that `lasts` is kept when it is left.
 * @param {(signal: AbortSignal) => Page} make
 * @param {{ isSamePlace: boolean, lasts: boolean, afresh: boolean }} how
 */
export function visit(make, { isSamePlace, lasts, afresh }) {
  const known = afresh ? null : (visits.get(history.state?.visit) ?? (isSamePlace ? current : null))
  const isAnother = !known || known !== current
  if (isAnother) {
    if (current) leave(current, afresh)
    current = known ?? begin(make, lasts)
    show(current, Boolean(known))
  }
  history.replaceState({ visit: current?.id }, '')
  return /** @type {Visit} */ (current).page
}

/**
 * @param {(signal: AbortSignal) => Page} make
 * @param {boolean} lasts
 */
function begin(make, lasts) {
  const leaving = new AbortController()
  return { id: `${Math.random()}`, page: make(leaving.signal), leaving, scroll: 0, lasts }
}

/**
 * @param {Visit} shown
 * @param {boolean} isReturn
 */
function show(shown, isReturn) {
  visits.delete(shown.id)
  visits.set(shown.id, shown)
  for (const oldest of [...visits.values()].slice(0, -KEPT)) end(oldest)
  const hadFocus = main.contains(document.activeElement)
  main.style.minHeight = ''
  main.replaceChildren(shown.page.element)
  scrollTo(0, shown.scroll)
  /** @type {HTMLElement} */
  const start = main.querySelector('[aria-current]') ?? Object.assign(main, { tabIndex: -1 })
  if (hadFocus) start.focus({ preventScroll: true })
  if (isReturn) wake(shown.leaving.signal)
}

/**
 * @param {Visit} left
 * @param {boolean} forGood
 */
function leave(left, forGood) {
  left.scroll = scrollY
  if (left.lasts && !forGood) rest(left.leaving.signal)
  else end(left)
}

/** @param {Visit} over */
function end(over) {
  over.leaving.abort()
  discardCharts(over.page.element)
  visits.delete(over.id)
}
